"""Evidence from the cosines of entities' vectors."""

from functools import partial

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.paths.index import PathIndex, edges_of, is_hidden
from mmkg.rerank.evidence import Evidence, stacked
from mmkg.rerank.queries import Queries
from mmkg.runtime.compiled import in_parts, inlined, vectorised

MOST_COMPARED = 24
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
        context, arrays = self.context, queries.arrays(candidates)

        def compare(vectors: np.ndarray, rows: slice) -> np.ndarray:
            return _compare(context.index, vectors, *(x[rows] for x in arrays))

        columns: list[np.ndarray] = []
        for ranker in map(context.ranker, self.spaces):
            if ranker not in context.cache:
                vectors = ranker.model.vectors(ranker.x).flatten(1)
                context.cache[ranker] = F.normalize(vectors.float()).cpu().numpy()
            parts = in_parts(partial(compare, context.cache[ranker]), len(queries))
            columns.extend(np.concatenate(parts, 1))
        return stacked(columns, candidates)


@inlined
def _dot(vectors: np.ndarray, one: int, other: int) -> float:
    total = np.float32(0)
    for channel in range(vectors.shape[1]):
        total += vectors[one, channel] * vectors[other, channel]
    return float(total)


@vectorised
def _compare(
    index: PathIndex,
    vectors: np.ndarray,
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
            cosines[0, query, column] = _dot(vectors, entity, candidate)
            for side in range(2):
                owner, other = (candidate, entity) if side else (entity, candidate)
                low, high = edges_of(
                    first_group, group_relation, group_start, owner, relations[query] ^ side
                )
                nearest, total, seen = 0.0, 0.0, 0
                for edge in range(low, min(high, low + MOST_COMPARED)):
                    if not is_hidden(fact[edge], hidden, query):
                        cosine = _dot(vectors, other, target[edge])
                        nearest, total, seen = max(nearest, cosine), total + cosine, seen + 1
                cosines[1 + 2 * side, query, column] = nearest
                cosines[2 + 2 * side, query, column] = total / max(seen, 1)
    return cosines
