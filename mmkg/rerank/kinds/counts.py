"""Evidence from the numbers of facts."""

import numpy as np
from torch import Tensor

from mmkg.paths.index import PathIndex, edges_of, is_hidden
from mmkg.rerank.evidence import Evidence, stacked
from mmkg.rerank.queries import Queries
from mmkg.runtime.compiled import compiled

MEASURES = ("facts", "no fact", "answers", "no answer", "reverse answers")
RELATION_SIZE = "counts/facts relation"


class CountEvidence(Evidence):
    """How many facts the relation has, and each side: in all, under it, and under its inverse."""

    name = "counts"
    columns = (
        "self",
        *(f"{measure} {side}" for side in ("query", "candidate") for measure in MEASURES),
        "facts relation",
    )
    shows_columns = False

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        index, cache = self.context.index, self.context.cache
        entity, relation, ends, hidden = queries.arrays(candidates)
        if CountEvidence not in cache:
            cache[CountEvidence] = np.log1p(np.bincount(index.relation, None, index.num_relations))
        columns = [ends == entity[:, None]]
        for entities, relations in ((entity[:, None].copy(), relation), (ends, relation ^ 1)):
            facts, answers, reverse = _count(index, entities, relations, hidden)
            columns += np.log1p(facts), facts == 0, np.log1p(answers), answers == 0
            columns.append(np.log1p(reverse))
        return stacked([*columns, cache[CountEvidence][relation, None]], candidates)


@compiled
def _count(
    index: PathIndex, entities: np.ndarray, relations: np.ndarray, hidden: np.ndarray
) -> np.ndarray:
    """[3, Q, K]: each entity's edges in all, under its row's relation, and under the inverse."""
    first_group, group_relation = index.first_group, index.group_relation
    start, fact, group_start = index.start, index.fact, index.group_start
    sizes = np.empty((3, *entities.shape), np.int32)
    for query in range(len(entities)):
        hides = hidden[query].max() >= 0
        for column in range(entities.shape[1]):
            entity = entities[query, column]
            low, high = start[entity], start[entity + 1]
            for kind in range(3):
                if kind:
                    relation = relations[query] ^ (kind - 1)
                    low, high = edges_of(first_group, group_relation, group_start, entity, relation)
                size = high - low
                for edge in range(low, high if hides else low):
                    size -= is_hidden(fact[edge], hidden, query)
                sizes[kind, query, column] = size
    return sizes
