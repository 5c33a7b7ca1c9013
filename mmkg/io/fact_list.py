"""Facts in users' ids, with each distinct id held once."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

Fact = tuple[str, str, str]


@dataclass(frozen=True)
class FactList:
    words: list[str]
    codes: np.ndarray
    """[facts, 3] places in `words`."""

    @classmethod
    def of(cls, facts: Iterable[Fact] = ()) -> "FactList":
        places: dict[str, int] = {}
        words = itertools.chain.from_iterable(facts)
        codes = np.fromiter((places.setdefault(word, len(places)) for word in words), np.int32)
        return cls(list(places), codes.reshape(-1, 3))

    def used(self, *columns: int) -> set[str]:
        """The words that occur in these columns."""
        counts = np.bincount(self.codes[:, columns].ravel(), minlength=len(self.words))
        return set(itertools.compress(self.words, counts.tolist()))

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Fact]:
        words = self.words
        return ((words[h], words[r], words[t]) for h, r, t in self.codes.tolist())
