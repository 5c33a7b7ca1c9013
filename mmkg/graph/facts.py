"""Facts as tensors: one row of (head, relation, tail) each."""

import numpy as np
import torch
from torch import Tensor


def no_facts() -> Tensor:
    return torch.empty(0, 3, dtype=torch.long)


def _keys(*groups: Tensor) -> list[Tensor]:
    """A number for each fact, equal for equal facts and ordered by relation, head and tail."""
    together = torch.cat([*groups, groups[0].new_zeros(1, 3)])
    entities = int(together[:, [0, 2]].max()) + 1
    return [(facts[:, 1] * entities + facts[:, 0]) * entities + facts[:, 2] for facts in groups]


def distinct(facts: Tensor) -> Tensor:
    """Each fact once, in an order that does not depend on the order they came in."""
    _, first = np.unique(_keys(facts)[0].numpy(), return_index=True)
    return facts[torch.from_numpy(first)]


def among(facts: Tensor, others: Tensor) -> Tensor:
    """For each fact, whether it is one of `others`."""
    keys, other_keys = _keys(facts, others)
    return torch.isin(keys, other_keys)


def mirrored(facts: Tensor) -> Tensor:
    return facts.flip(1)


def degrees(facts: Tensor, num_entities: int) -> Tensor:
    return torch.bincount(facts[:, [0, 2]].flatten(), minlength=num_entities)


def with_unseen_entity(facts: Tensor, train: Tensor) -> Tensor:
    """For each fact, whether one of its entities is in no training fact."""
    return ~torch.isin(facts[:, [0, 2]], train[:, [0, 2]].unique()).all(1)


def query_relation(relation: Tensor, ask_for_head: bool) -> Tensor:
    """Models know relation r by two numbers: 2r asks for its tails, 2r + 1 for its heads."""
    return 2 * relation + ask_for_head


def as_queries(facts: Tensor) -> Tensor:
    """Rows of (known entity, query relation, answer): all tail queries, then all head queries."""
    head, relation, tail = facts.unbind(1)
    return torch.cat(
        [
            torch.stack([head, query_relation(relation, False), tail], 1),
            torch.stack([tail, query_relation(relation, True), head], 1),
        ]
    )


def as_relation_queries(facts: Tensor) -> Tensor:
    """Rows of (head, tail, relation): the relation is the answer."""
    return facts[:, [0, 2, 1]]


QUESTIONS = {"entities": as_queries, "relations": as_relation_queries}
"""The two kinds of question, by what they ask for."""
