"""What the sources of evidence are asked, and what they give."""

from typing import NamedTuple, TypeAlias

import numpy as np
from torch import Tensor

from mmkg.paths.index import nothing_hidden

Columns: TypeAlias = dict[str, np.ndarray]
"""Inputs of the mixer, each [Q, K] or [Q, 1], named `kind/detail`."""


class Questions(NamedTuple):
    """`first` and `second` are an entity and a query relation, or a head and a tail."""

    first: np.ndarray
    second: np.ndarray
    candidates: np.ndarray
    """[Q, K] answers, distinct within a row."""
    hidden: np.ndarray
    """[Q, 3] rows of training facts that do not count as evidence, or -1."""

    @classmethod
    def of(cls, first: Tensor, second: Tensor, candidates: Tensor) -> "Questions":
        one, other, answers = (x.numpy().copy() for x in (first, second, candidates))
        return cls(one, other, answers, nothing_hidden(len(first)))

    def rows(self, chosen: slice | np.ndarray) -> "Questions":
        return Questions(*(array[chosen] for array in self))
