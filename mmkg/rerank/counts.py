"""How many facts both sides have, in all and under the relation that is asked for."""

import numpy as np

from mmkg.paths.index import PathIndex, edges_of, is_hidden
from mmkg.rerank.questions import Columns, Questions
from mmkg.runtime.compiled import compiled


def counts(index: PathIndex, asked: Questions) -> Columns:
    asker = asked.first[:, None]
    sides = {"asker": (asker, asked.second), "candidate": (asked.candidates, asked.second ^ 1)}
    columns = {"counts/self": (asked.candidates == asker).astype(np.float32)}
    for side, (entities, relations) in sides.items():
        facts, answers, reverse = _count(index, entities.copy(), relations, asked.hidden)
        columns |= {
            f"counts/facts {side}": np.log1p(facts),
            f"counts/no fact {side}": facts == 0,
            f"counts/answers {side}": np.log1p(answers),
            f"counts/no answer {side}": answers == 0,
            f"counts/reverse answers {side}": np.log1p(reverse),
        }
    return columns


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
