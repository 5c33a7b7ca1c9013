"""Facts in users' ids, with each distinct id held once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from mmkg.graph.facts import Facts
from mmkg.graph.vocabulary import Vocabulary

Fact = tuple[str, str, str]
UNNAMED_RELATION = "linked to"


@dataclass
class FactList:
    words: list[list[str]]
    """The distinct heads, relations and tails."""
    codes: list[np.ndarray]
    """For each of the three, the place of every fact's word."""
    weight: Sequence[float] | np.ndarray | None = None
    label: Sequence[bool] | np.ndarray | None = None

    @classmethod
    def of(cls, facts: Iterable[Fact] = ()) -> "FactList":
        columns = list(map(pd.factorize, np.array(list(facts), object).reshape(-1, 3).T))
        return cls([words.tolist() for _, words in columns], [codes for codes, _ in columns])

    def numbered(self, entities: Vocabulary, relations: Vocabulary) -> Facts:
        columns = zip((entities, relations, entities), self.words, self.codes, strict=True)
        triples = torch.stack([own.positions(words)[codes] for own, words, codes in columns], 1)
        weight, label = (x if x is None else torch.tensor(x) for x in (self.weight, self.label))
        return Facts(triples, weight, label if label is None else label.bool())

    def __len__(self) -> int:
        return len(self.codes[0])

    def __iter__(self) -> Iterator[Fact]:
        (heads, relations, tails), rows = self.words, zip(*self.codes, strict=True)
        return ((heads[h], relations[r], tails[t]) for h, r, t in rows)
