"""Evidence from the other relations that a candidate has."""

import numpy as np
import torch
from torch import Tensor

from mmkg.paths.index import PathIndex, is_hidden
from mmkg.paths.rules import DOUBT
from mmkg.rerank.derived import Arrays
from mmkg.rerank.evidence import Evidence, stacked
from mmkg.rerank.queries import Queries
from mmkg.runtime.bounds import are_positions, are_starts
from mmkg.runtime.compiled import compiled, in_parts

MOST_RELATIONS = 512
PENALTY = 10.0
# A chance of this size is where the scale turns from linear to logarithmic.
SMALL_CHANCE = 0.03
LEAST_SHARE = 0.002
# An answer to a seventh of a relation's queries is proposed as by a rule that is always right.
SHARE_GAIN = 7.0


class ProfileEvidence(Evidence):
    """Should the candidate be an answer under this relation at all, and how often? A ridge
    regression tells that from its other relations, of the 512 commonest query relations.

    It also proposes a relation's common answers. A first stage misses those that came by `add`.
    """

    name = "profile"
    columns = ("chance", "log chance", "log answers")
    scores_relations = shows_columns = False

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        index, (_, *arrays) = self.context.index, queries.arrays(candidates)
        fitted = self._derived("place", "weights")
        parts = in_parts(
            lambda rows: _predict(index, *fitted, *(x[rows] for x in arrays)), len(queries)
        )
        chance, answers = np.concatenate(parts, 1)
        return stacked([chance, np.arcsinh(chance / np.float32(SMALL_CHANCE)), answers], candidates)

    def propose(self, entity: np.ndarray, relation: np.ndarray, priority: np.ndarray) -> None:
        _raise(*self._derived("first", "answers", "priorities"), relation, priority)

    def _derived(self, *names: str) -> list[np.ndarray]:
        index = self.context.index
        arrays = self.context.derived.get(
            self.name,
            lambda: _regressions(index) | _common_answers(index),
            lambda stored: _are_usable(stored, index),
        )
        return [arrays[name] for name in names]


def _are_usable(arrays: Arrays, index: PathIndex) -> bool:
    if arrays.keys() != {"place", "weights", "first", "answers", "priorities"}:
        return False
    size, common = len(arrays["weights"]), len(arrays["priorities"])
    return (
        arrays["weights"].shape == (min(index.num_relations, MOST_RELATIONS) + 1, 2 * size, 2)
        and are_positions(arrays["place"], index.num_relations, size)
        and are_starts(arrays["first"], index.num_relations, common)
        and are_positions(arrays["answers"], common, len(index.rank))
    )


def _common_answers(index: PathIndex) -> Arrays:
    """Where each query relation's start, the answers, and their priorities."""
    asked, size = index.group_relation ^ 1, index.num_relations
    share = np.diff(index.group_start) / (
        np.bincount(index.group_relation, None, size)[asked] + DOUBT
    )
    kept = (share >= LEAST_SHARE).nonzero()[0]
    kept = kept[asked[kept].argsort()]
    return {
        "first": asked[kept].searchsorted(np.arange(size + 1)).astype(np.int32),
        "answers": index.source[index.group_start[kept]],
        "priorities": np.log(SHARE_GAIN * share[kept], dtype=np.float32),
    }


@compiled
def _raise(
    first: np.ndarray,
    answers: np.ndarray,
    values: np.ndarray,
    relations: np.ndarray,
    priority: np.ndarray,
) -> None:
    for query, relation in enumerate(relations):
        for at in range(first[relation], first[relation + 1]):
            priority[query, answers[at]] = max(priority[query, answers[at]], values[at])


def _regressions(index: PathIndex) -> Arrays:
    """Each query relation's place among R, and weights [R, 2 R, 2].

    An entity has two numbers for each place: whether it has the relation, and the logarithm of how
    often. The last place is for a constant, which all rare relations leave alone.
    """
    holders = np.bincount(index.group_relation, minlength=index.num_relations)
    common = np.argsort(-holders, kind="stable")[:MOST_RELATIONS]
    size, place = len(common) + 1, np.full(len(holders), len(common), np.int32)
    place[common] = np.arange(len(common))
    gram = torch.from_numpy(_gram(index, place, size)) + PENALTY * torch.eye(2 * size)
    # One inverse serves all relations, each without its own two numbers (Steck, 2019).
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram)).view(size, 2, size, 2)
    own = inverse.diagonal(dim1=0, dim2=2).permute(2, 0, 1)
    weights = -(inverse.flatten(2).mT @ own.inverse()).float()
    weights.view(size, size, 2, 2).diagonal().zero_()
    weights[-1] = 0
    return {"place": place, "weights": weights.contiguous().numpy()}


@compiled
def _gram(index: PathIndex, place: np.ndarray, size: int) -> np.ndarray:
    gram = np.zeros((2 * size, 2 * size))
    at, values = np.full(2 * size, 2 * size - 2), np.ones(2 * size)
    for entity in range(len(index.rank)):
        count = 1
        for group in range(index.first_group[entity], index.first_group[entity + 1]):
            own = place[index.group_relation[group]]
            if own < size - 1:
                at[count], at[count + 1] = 2 * own, 2 * own + 1
                values[count + 1] = np.log(index.group_start[group + 1] - index.group_start[group])
                count += 2
        if count == 1:
            continue
        for one in range(count):
            for other in range(count):
                gram[at[one], at[other]] += values[one] * values[other]
    return gram


@compiled
def _predict(
    index: PathIndex,
    place: np.ndarray,
    weights: np.ndarray,
    relations: np.ndarray,
    candidates: np.ndarray,
    hidden: np.ndarray,
) -> np.ndarray:
    first_group, group_relation = index.first_group, index.group_relation
    group_start, fact = index.group_start, index.fact
    found, last = np.empty((2, *candidates.shape), np.float32), weights.shape[1] - 2
    for query in range(len(relations)):
        own, hides = weights[place[relations[query] ^ 1]], hidden[query].max() >= 0
        for column, candidate in enumerate(candidates[query]):
            chance, answers = own[last, 0], own[last, 1]
            for group in range(first_group[candidate], first_group[candidate + 1]):
                low, high = group_start[group], group_start[group + 1]
                at, count = 2 * place[group_relation[group]], high - low
                for edge in range(low, high if hides else low):
                    count -= is_hidden(fact[edge], hidden, query)
                if count and at < last:
                    times = np.log(np.float32(count)) if count > 1 else np.float32(0)
                    chance += own[at, 0] + times * own[at + 1, 0]
                    answers += own[at, 1] + times * own[at + 1, 1]
            found[0, query, column], found[1, query, column] = chance, answers
    return found
