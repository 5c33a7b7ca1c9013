"""From ranks to the figures that are reported."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.errors import InputError
from mmkg.evaluation.ranks import ScoreAll, filtered_ranks
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import as_queries, as_relation_queries, with_unseen_entity


def summarise(ranks: Tensor, at: tuple[int, ...] = (1, 3, 10)) -> dict[str, float]:
    hits = {f"hits@{k}": (ranks <= k).double().mean().item() for k in at}
    mrr = ranks.reciprocal().mean().item()
    return {"mrr": mrr, "mr": ranks.mean().item(), **hits, "queries": len(ranks)}


def evaluate(
    score_all: ScoreAll, data: Dataset, split: str = "test", device: torch.device | str = "cpu"
) -> dict[str, float]:
    """Rank the head and the tail of each held-out fact, filtered by the facts of every split."""
    if reason := data.why_no_figure(split):
        raise InputError(reason)
    facts, splits = data.held_out(split), data.splits
    known = KnownAnswers(torch.cat(list(splits.values())), device)
    queries = as_queries(facts).to(device)
    return {
        **summarise(filtered_ranks(score_all, queries, known, len(data.graph.entities))),
        "facts_also_in_train": len(splits[split]) - len(facts),
        "facts_with_unseen_entity": int(with_unseen_entity(facts, splits["train"]).sum()),
    }


def evaluate_relations(
    score_all: ScoreAll, data: Dataset, split: str = "test", device: torch.device | str = "cpu"
) -> dict[str, float]:
    """Rank the relation of each held-out fact, filtered by the pair's others in every split.

    Relations without a training fact have no score, and tie for the last places.
    """
    if reason := data.why_no_figure(split):
        raise InputError(reason)
    known = KnownAnswers(torch.cat(list(data.splits.values())), device, as_relation_queries)
    queries = as_relation_queries(data.held_out(split)).to(device)
    count = len(data.graph.relations)

    def padded(head: Tensor, tail: Tensor) -> Tensor:
        scores = score_all(head, tail)
        return F.pad(scores, (0, count - scores.size(1)), value=-torch.inf)

    return summarise(filtered_ranks(padded, queries, known, count))
