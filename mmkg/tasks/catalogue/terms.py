"""Cells as sparse bags of terms, and products of such bags."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import count, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmkg.rerank.kinds.words import Bags
from mmkg.runtime.compiled import compiled, in_parts

# Python's \w leaves out the marks with which Indic scripts and Thai write their vowels.
WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f\u0900-\u0963\u0966-\u0eff])+")
MOST_WORDS, MOST_LETTERS, CODE_LETTERS, LONGEST_START = 150, 80, 16, 12
_SHAPES = str.maketrans(
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", "9" * 10 + "a" * 26 + "A" * 26
)


def words(text: str) -> list[str]:
    return WORD.findall(text[: 20 * MOST_WORDS].lower())[:MOST_WORDS]


def phrases(text: str) -> list[str]:
    """Words, and pairs of them."""
    return [*(own := words(text)), *map(" ".join, pairwise(own))]


def letters(text: str) -> list[str]:
    return _grams(text.lower(), (2, 3, 4, 5))


def shapes(text: str) -> list[str]:
    """Runs of digits, capitals and other letters, by which one maker's codes look alike."""
    return _grams(text[: MOST_LETTERS // 2].translate(_SHAPES), (3, 5, 7))


def starts(text: str) -> list[str]:
    return [text[:end].lower() for end in range(2, min(len(text), LONGEST_START) + 1)]


def places(text: str) -> list[str]:
    """Letters with their distance from the start, and the last few: a code's fields."""
    first = text[:CODE_LETTERS].lower()
    placed = (f"{at} {first[at : at + n]}" for n in (1, 2, 3) for at in range(len(first) - n + 1))
    return [*placed, *(text[-n:].lower() for n in (1, 2, 3, 4) if text)]


def runs(text: str) -> list[str]:
    """Runs of letters, and of digits: E27 has a 27."""
    return re.findall(r"[^\W\d_]+|\d+", text[:MOST_LETTERS].lower())


def _grams(text: str, sizes: Iterable[int]) -> list[str]:
    text = text and f"\n{text[:MOST_LETTERS]}\n"
    return [text[at : at + size] for size in sizes for at in range(len(text) - size + 1)]


class Terms:
    """The terms that `cut` finds in the `cells` of one column, numbered and weighted by rarity.

    Attributes:
        bags: A bag of unit length for each cell, with its terms in ascending order.
    """

    def __init__(self, cut: Callable[[Any], Iterable[Hashable]], cells: Sequence[Hashable]) -> None:
        self.cut = cut
        self.index: dict[Hashable, int] = defaultdict(count().__next__)
        found = _numbered(cells, lambda cell: map(self.index.__getitem__, cut(cell)))
        self.index = dict(self.index)
        self.rarity = np.log((len(cells) + 1) / (np.bincount(found.term) + 1), dtype=np.float32) + 1
        self.bags = self._weighted(found)

    def of(self, cells: Sequence[Hashable]) -> Bags:
        """The bags of other cells, without the terms that are new."""
        index = self.index
        return self._weighted(
            _numbered(cells, lambda cell: (index[t] for t in self.cut(cell) if t in index))
        )

    @cached_property
    def names(self) -> list[Any]:
        return list(self.index)

    def _weighted(self, bags: Bags) -> Bags:
        weight, owner = self.rarity[bags.term], owners(bags)
        norm = np.sqrt(np.bincount(owner, weight**2), dtype=np.float32)
        return bags._replace(weight=weight / norm[owner])


def _numbered(cells: Sequence[Hashable], number: Callable[[Any], Iterable[int]]) -> Bags:
    """Each distinct cell is cut once."""
    distinct = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
    return taken(bags_of(map(number, distinct)), np.array([distinct[c] for c in cells], np.int64))


def bags_of(rows: Iterable[Iterable[int]]) -> Bags:
    """With the weight 1 for each distinct number of a row."""
    terms, start = array("i"), [0]
    for row in rows:
        terms.extend(sorted(set(row)))
        start.append(len(terms))
    return Bags(np.array(start), np.array(terms, np.int32), np.ones(len(terms), np.float32))


def owners(bags: Bags) -> np.ndarray:
    """The row of each entry."""
    return np.repeat(np.arange(len(bags.start) - 1), np.diff(bags.start))


def taken(bags: Bags, rows: np.ndarray) -> Bags:
    sizes = bags.start[rows + 1] - bags.start[rows]
    start = np.concatenate([[0], sizes.cumsum()])
    at = np.arange(start[-1]) + np.repeat(bags.start[rows] - start[:-1], sizes)
    return Bags(start, bags.term[at], bags.weight[at])


def transposed(bags: Bags, num_terms: int, left_out: np.ndarray | bool = False) -> Bags:
    """For each term, the rows that have it; none for the terms of the mask `left_out`."""
    sizes = np.where(left_out, 0, np.bincount(bags.term, minlength=num_terms))
    return _placed(bags, np.concatenate([[0], sizes.cumsum()]))


@compiled
def _placed(bags: Bags, start: np.ndarray) -> Bags:
    rows, weights, free = (
        np.empty(start[-1], np.int32),
        np.empty(start[-1], np.float32),
        start.copy(),
    )
    for row in range(len(bags.start) - 1):
        for at in range(bags.start[row], bags.start[row + 1]):
            term = bags.term[at]
            if free[term] < start[term + 1]:
                rows[free[term]], weights[free[term]] = row, bags.weight[at]
                free[term] += 1
    return Bags(start, rows, weights)


def as_matrix(bags: Bags, place: np.ndarray, width: int) -> Tensor:
    """[rows, width], with each term in the column of its `place`, unless that is -1."""
    matrix, column = np.zeros((len(bags.start) - 1, width + 1), np.float32), place[bags.term]
    matrix[owners(bags), column] = bags.weight
    return torch.from_numpy(matrix[:, :-1])


def add_products(out: Tensor, bags: Bags, by_term: Bags, factor: float = 1) -> Tensor:
    """Add to `out` [Q, N] the products of Q `bags` with N others, which are given `transposed`."""
    sums, scale = out.numpy(), np.float32(factor)
    in_parts(
        lambda rows: _add_products(sums, rows.start, rows.stop, bags, by_term, scale), len(out)
    )
    return out


@compiled
def _add_products(
    out: np.ndarray, first: int, last: int, bags: Bags, by_term: Bags, factor: float
) -> None:
    for row in range(first, last):
        sums = out[row]
        for at in range(bags.start[row], bags.start[row + 1]):
            term, weight = bags.term[at], factor * bags.weight[at]
            begin, end = by_term.start[term], by_term.start[term + 1]
            others, weights = by_term.term[begin:end], by_term.weight[begin:end]
            for place in range(len(others)):
                sums[np.uint32(others[place])] += weight * weights[place]


def holds(bags: Bags, rows: Tensor, terms: Tensor) -> Tensor:
    """[Q, R, K]: whether each of the `rows` [Q, R] has each of the `terms` [Q, K]. -1 is no row."""
    return torch.from_numpy(_holds(bags, rows.contiguous().numpy(), terms.contiguous().numpy()))


@compiled
def _holds(bags: Bags, rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
    found = np.zeros((len(rows), rows.shape[1], terms.shape[1]), np.bool_)
    for query in range(len(rows)):
        for place, row in enumerate(rows[query]):
            for term in bags.term[bags.start[row] : bags.start[row + 1] if row >= 0 else 0]:
                for column in range(terms.shape[1]):
                    if term == terms[query, column]:
                        found[query, place, column] = True
    return found
