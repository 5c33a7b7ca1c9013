"""Users' ids and names, and the numbers that stand for them in tensors."""

import itertools
import unicodedata
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


def canonical(text: str) -> str:
    """One form for texts that look the same: both ways to store "é", and no-break spaces."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def _canonical_all(texts: list[str]) -> Iterable[str]:
    return texts if all(map(str.isascii, texts)) else map(canonical, texts)


class Vocabulary:
    """Ids in a fixed order, each with a name for people to read (by default the id)."""

    def __init__(self, ids: Iterable[str], names: Iterable[str] | None = None) -> None:
        self.ids = list(ids)
        self.names = list(self.ids if names is None else names)
        self._positions = dict(zip(_canonical_all(self.ids), itertools.count()))

    def position(self, id_: str) -> int | None:
        return self._positions.get(canonical(id_))

    def positions(self, ids: Iterable[str]) -> Tensor:
        """-1 for an id that is not here."""
        found = map(self._positions.get, _canonical_all(list(ids)), itertools.repeat(-1))
        return torch.from_numpy(np.fromiter(found, np.int64))

    @cached_property
    def is_blank(self) -> Tensor:
        """A mask of RDF's blank nodes, whose ids mean nothing outside the file that had them."""
        return torch.tensor([id_.startswith("_:") for id_ in self.ids], dtype=torch.bool)

    def __getitem__(self, id_: str) -> int:
        return self._positions[canonical(id_)]

    def __contains__(self, id_: str) -> bool:
        return canonical(id_) in self._positions

    # Not iterable, or PyG would take a vocabulary for a list of features.
    __iter__ = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self)})"
