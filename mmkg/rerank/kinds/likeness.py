"""Evidence from the cosines of entities' vectors."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.paths.index import PathIndex, edges_of, is_hidden
from mmkg.rerank.evidence import Evidence, stacked
from mmkg.rerank.queries import Queries
from mmkg.runtime import processes
from mmkg.runtime.compiled import compiled, in_parts, inlined, vectorised
from mmkg.training.rankers import Ranker

MOST_COMPARED = 24
# Of a query and a candidate. It bounds the rows that are fetched from shards at once.
PAIRS_PER_FETCH = 1024
MEASURES = ("pair", "nearest answer", "mean answer", "nearest query", "mean query")


class LikenessEvidence(Evidence):
    """Is the candidate like the known answers, and the query's entity like those that have this
    answer? Asked in the space of each of the context's `models`."""

    name = "likeness"
    scores_relations = shows_columns = False

    def fit(self, graph: KnowledgeGraph) -> None:
        super().fit(graph)
        self.spaces = list(self.context.models)
        self.columns = [f"{measure} {space}" for space in self.spaces for measure in MEASURES]

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        arrays, columns = queries.arrays(candidates), list[np.ndarray]()
        for ranker in map(self.context.ranker, self.spaces):
            parts = (self._on_shards if ranker.shards else self._on_all)(ranker, arrays)
            columns.extend(np.concatenate(parts, 1))
        return stacked(columns, candidates)

    def _on_all(self, ranker: Ranker, arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        context, everyone = self.context, np.empty(0, np.int64)
        if ranker not in context.cache:
            context.cache[ranker] = _with_scales(ranker, ranker.x)
        compare = partial(_compare, context.index, *context.cache[ranker], everyone)
        return in_parts(lambda rows: compare(*(x[rows] for x in arrays)), len(arrays[0]))

    def _on_shards(self, ranker: Ranker, arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        index, parts = self.context.index, []
        passes = processes.greatest(-(-arrays[2].size // PAIRS_PER_FETCH))
        for some in zip(*(np.array_split(x, passes) for x in arrays), strict=True):
            ids = np.unique(_compared(index, *some[:3]))
            vectors = _with_scales(ranker, ranker.rows(torch.from_numpy(ids))[0])
            parts.append(_compare(index, *vectors, ids, *some))
        return parts


def _with_scales(ranker: Ranker, x: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The vectors, and what gives each unit length. Unit vectors would be a copy of them all."""
    vectors = ranker.model.vectors(x).detach().flatten(1).float().cpu().contiguous()
    return vectors.numpy(), vectors.norm(dim=1).clamp(min=1e-12).reciprocal().numpy()


@inlined
def _cosine(
    vectors: np.ndarray, scales: np.ndarray, ids: np.ndarray, one: int, other: int
) -> float:
    """`ids` are the entities of the `vectors`, in ascending order; or empty for all entities."""
    row, other_row = np.int64(one), np.int64(other)
    if len(ids):
        row, other_row = np.searchsorted(ids, row), np.searchsorted(ids, other_row)
    total = np.float32(0)
    for channel in range(vectors.shape[1]):
        total += vectors[row, channel] * vectors[other_row, channel]
    return float(total * scales[row] * scales[other_row])


@compiled
def _compared(
    index: PathIndex, entities: np.ndarray, relations: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Every entity whose vector `_compare` may read, some of them several times."""
    target, group_start = index.target, index.group_start
    first_group, group_relation = index.first_group, index.group_relation
    found, count = np.empty((candidates.size + len(entities)) * (1 + MOST_COMPARED), np.int64), 0
    for query in range(len(entities)):
        for column in range(-1, candidates.shape[1]):
            owner = candidates[query, column] if column >= 0 else entities[query]
            relation = relations[query] ^ (column >= 0)
            low, high = edges_of(first_group, group_relation, group_start, owner, relation)
            found[count] = owner
            count += 1
            for edge in range(low, min(high, low + MOST_COMPARED)):
                found[count] = target[edge]
                count += 1
    return found[:count]


@vectorised
def _compare(
    index: PathIndex,
    vectors: np.ndarray,
    scales: np.ndarray,
    ids: np.ndarray,
    entities: np.ndarray,
    relations: np.ndarray,
    candidates: np.ndarray,
    hidden: np.ndarray,
) -> np.ndarray:
    target, fact, group_start = index.target, index.fact, index.group_start
    first_group, group_relation = index.first_group, index.group_relation
    cosines = np.zeros((len(MEASURES), *candidates.shape), np.float32)
    for query in range(len(entities)):
        for column in range(candidates.shape[1]):
            entity, candidate = entities[query], candidates[query, column]
            cosines[0, query, column] = _cosine(vectors, scales, ids, entity, candidate)
            for side in range(2):
                owner, other = (candidate, entity) if side else (entity, candidate)
                low, high = edges_of(
                    first_group, group_relation, group_start, owner, relations[query] ^ side
                )
                nearest, total, seen = 0.0, 0.0, 0
                for edge in range(low, min(high, low + MOST_COMPARED)):
                    if not is_hidden(fact[edge], hidden, query):
                        cosine = _cosine(vectors, scales, ids, other, target[edge])
                        nearest, total, seen = max(nearest, cosine), total + cosine, seen + 1
                cosines[1 + 2 * side, query, column] = nearest
                cosines[2 + 2 * side, query, column] = total / max(seen, 1)
    return cosines
