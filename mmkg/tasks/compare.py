"""A paired test between two runs."""

import pandas as pd
import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.evaluation.significance import paired_test
from mmkg.runtime.working import working
from mmkg.tasks.run import PathLike, Run, load

HITS = (1, 3, 10)
QUERY = ["head", "relation", "tail", "asked"]


@working("Comparing")
def compare(
    first: Run | PathLike, second: Run | PathLike, split: str = "test", *, device: str | None = None
) -> pd.DataFrame:
    """Whether the `second` run ranks the held-out facts of a `split` better than the `first`.

    Both must have the same entities and the same such facts. A fact's two queries count as one
    measurement. The test is about which facts were held out, and says nothing of the seeds.
    `device` is as in `load`.

    Returns:
        A row for "mrr" and each "hits@k": the `first` and the `second` figure, their `difference`,
        the `low` and `high` ends of its 95% interval, a two-sided `p_value`, and the `facts`.
    """
    runs = [own if isinstance(own, Run) else load(own, device=device) for own in (first, second)]
    one, other = ({*run.stages.data.graph.entities.ids} for run in runs)
    if one != other:
        raise InputError(
            f"The runs rank among different entities ({len(one ^ other):,} are in one only), so "
            "their ranks cannot be compared. Train both on the same data."
        )
    tables = [run.ranks(split).set_index(QUERY)["rank"].sort_index() for run in runs]
    if not tables[0].index.equals(tables[1].index):
        raise InputError(
            f"The runs have different {split} facts, so their ranks cannot be paired. Train both "
            "on the same splits."
        )
    before, after = (_by_fact(torch.tensor(own.to_numpy())) for own in tables)
    names = pd.Index(["mrr", *(f"hits@{k}" for k in HITS)], name="measure")
    means = pd.DataFrame({"first": before.mean(0).numpy(), "second": after.mean(0).numpy()}, names)
    return means.join(pd.DataFrame(paired_test(after - before), names)).assign(facts=len(before))


def _by_fact(ranks: Tensor) -> Tensor:
    """[facts, measures], from ranks in which each fact's two stand together."""
    measures = ranks.reciprocal(), *((ranks <= k).double() for k in HITS)
    return torch.stack(measures, 1).unflatten(0, (-1, 2)).mean(1)
