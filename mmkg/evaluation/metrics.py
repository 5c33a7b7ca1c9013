"""From ranks to the figures that are reported."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.errors import InputError
from mmkg.evaluation.ranks import ScoreAll, filtered_ranks
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import as_queries, as_relation_queries, cell_counts, degrees
from mmkg.runtime.tensors import sampled


def summarise(ranks: Tensor, at: tuple[int, ...] = (1, 3, 10)) -> dict[str, float]:
    """The "mrr", "mr" and number of "queries" of `ranks` `[Q]`, and "hits@k" for each k in `at`."""
    hits = {f"hits@{k}": (ranks <= k).double().mean().item() for k in at}
    mrr = ranks.reciprocal().mean().item()
    return {"mrr": mrr, "mr": ranks.mean().item(), **hits, "queries": len(ranks)}


def popularity(data: Dataset) -> ScoreAll:
    """The baseline that ranks an entity by how often it answers the relation in training."""
    _, relation, answer = as_queries(data.train).T
    shape = 2 * len(data.graph.relations), len(data.graph.entities)
    counts = cell_counts(relation, answer, *shape)
    return lambda _, asked: counts.index_select(0, asked).to_dense()


def asked_facts(data: Dataset, split: str, most: int | None = None) -> Tensor:
    """The held-out facts of a split, or a fixed sample of `most` of them."""
    if reason := data.why_no_figure(split):
        raise InputError(reason)
    if most is not None and most < 1:
        raise InputError(f"A sample has at least 1 fact, not {most}.")
    facts = data.held_out(split)
    return facts if most is None or most >= len(facts) else sampled(facts, most)


def rank_facts(
    score_all: ScoreAll, data: Dataset, facts: Tensor, device: torch.device | str = "cpu"
) -> Tensor:
    """The ranks of all tails, then of all heads, filtered by the facts of every split."""
    known = KnownAnswers(torch.cat(list(data.splits.values())), device)
    return filtered_ranks(score_all, as_queries(facts).to(device), known, len(data.graph.entities))


def evaluate(
    score_all: ScoreAll,
    data: Dataset,
    split: str = "test",
    device: torch.device | str = "cpu",
    most: int | None = None,
    first_added: int | None = None,
) -> dict[str, Any]:
    """Rank each held-out fact's head and tail among all entities, filtered, and `summarise` that.

    The queries for "tails" and for "heads" are also reported apart, as are those with an entity
    that has no training fact.
    "facts_also_in_train" counts all facts that were left out as learned from, and
    "facts_also_in_valid" those of them that only the validation split has too.

    Args:
        score_all: Maps entities `[Q]` and query relations `[Q]` to `[Q, N]`, as a `Ranker` does.
        data: The data set. The facts of all its splits are the filter.
        split: "test" or "valid".
        device: Where `score_all` takes its queries.
        most: Rank a fixed sample of so many facts; by default all.
        first_added: Report apart the queries with an entity from this number on.
    """
    facts, train, size = asked_facts(data, split, most), data.train, len(data.graph.entities)
    ranks, ends = rank_facts(score_all, data, facts, device), as_queries(facts)[:, [0, 2]]
    unseen = degrees(train, size)[ends] == 0
    in_train, in_valid = data.left_out(split)
    for_tail = torch.arange(len(ranks)) < len(facts)
    parts = {
        "tails": for_tail,
        "heads": ~for_tail,
        "unseen_asks": unseen[:, 0],
        "unseen_answers": unseen[:, 1],
        "added": (ends >= (first_added or size)).any(1),
    }
    return {
        **summarise(ranks),
        "facts_also_in_train": in_train + in_valid,
        "facts_also_in_valid": in_valid,
        "facts_with_unseen_entity": int(unseen.any(1).sum()) // 2,
        **{name: summarise(ranks[own]) for name, own in parts.items() if own.any()},
    }


def evaluate_relations(
    score_all: ScoreAll,
    data: Dataset,
    split: str = "test",
    device: torch.device | str = "cpu",
    most: int | None = None,
) -> dict[str, float]:
    """Rank the relation of each held-out fact, filtered by the pair's others in every split.

    Relations without a training fact have no score, and tie for the last places.
    """
    queries = as_relation_queries(asked_facts(data, split, most)).to(device)
    known = KnownAnswers(torch.cat(list(data.splits.values())), device, as_relation_queries)
    count = len(data.graph.relations)

    def padded(head: Tensor, tail: Tensor) -> Tensor:
        scores = score_all(head, tail)
        return F.pad(scores, (0, count - scores.size(1)), value=-torch.inf)

    return summarise(filtered_ranks(padded, queries, known, count))
