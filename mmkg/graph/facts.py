"""Facts as tensors: one row of (head, relation, tail) each."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.errors import InputError


def no_facts() -> Tensor:
    return torch.empty(0, 3, dtype=torch.long)


def _packed(rows: Tensor, sizes: Sequence[int]) -> np.ndarray:
    first, second, third = rows.numpy().T
    return (second * sizes[0] + first) * sizes[2] + third


def _sizes(*groups: Tensor) -> list[int]:
    sizes = [
        max(int(rows[:, at].max()) + 1 if len(rows) else 1 for rows in groups) for at in range(3)
    ]
    if math.prod(sizes) >= 2**63:
        raise InputError(
            "The graph is too large: entities x entities x relations must be below 2^62."
        )
    return sizes


def distinct(rows: Tensor) -> Tensor:
    """Each row once, ordered by the second column, then by the first and the third."""
    sizes = _sizes(rows)
    keys = np.sort(_packed(rows, sizes))
    rest, third = np.divmod(keys[np.diff(keys, prepend=-1) > 0], sizes[2])
    second, first = np.divmod(rest, sizes[0])
    return torch.from_numpy(np.stack([first, second, third], 1))


def among(facts: Tensor, others: Tensor) -> Tensor:
    """For each fact, whether it is one of `others`."""
    sizes = _sizes(facts, others)
    keys, known = _packed(facts, sizes), np.append(np.sort(_packed(others, sizes)), -1)
    # Searched in order, since jumping about in a long array costs ten times as much.
    ordered = np.sort(keys)
    shared = ordered[known[known[:-1].searchsorted(ordered)] == ordered]
    return torch.from_numpy(pd.Index(keys).isin(shared))


def mirrored(facts: Tensor) -> Tensor:
    return facts.flip(1)


def degrees(facts: Tensor, num_entities: int) -> Tensor:
    return torch.bincount(facts[:, [0, 2]].flatten(), minlength=num_entities)


def cell_counts(rows: Tensor, columns: Tensor, *shape: int) -> Tensor:
    """A sparse, coalesced matrix of how often each (row, column) occurs."""
    cells, ones = torch.stack([rows, columns]), torch.ones(len(rows))
    return torch.sparse_coo_tensor(cells, ones, shape, check_invariants=False).coalesce()


def with_unseen_entity(facts: Tensor, train: Tensor) -> Tensor:
    """For each fact, whether one of its entities is in no training fact."""
    size = int(facts.max()) + 1 if len(facts) else 0
    return (degrees(train, size)[facts[:, [0, 2]]] == 0).any(1)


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
