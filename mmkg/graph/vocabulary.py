"""Users' ids and names, and the numbers that stand for them in tensors."""

import itertools
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import overload

import numpy as np
import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.runtime.console import a_few

_NUMERAL_OR_IRI = re.compile(r"0*(\d+)(?:[.,]0+)?|<(\w+:.+)>")


def canonical(text: str) -> str:
    """One form for texts that look the same: both ways to store "é", and no-break spaces."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def loose(text: str) -> str:
    """One form for all letter cases, for `013`, `13` and `13.0`, and for an IRI in `<>` or not."""
    text = " ".join(canonical(text).casefold().split())
    found = text[:1] in "0123456789<" and _NUMERAL_OR_IRI.fullmatch(text)
    return found.group(1) or found.group(2) if found else text


def spelling_key(value: str) -> str:
    """One form for values that differ only in case, Unicode form or white space, also at a `>`."""
    words = unicodedata.normalize("NFKC", value).casefold().replace(">", " > ").split()
    return unicodedata.normalize("NFC", " ".join(words))


def _canonical_all(texts: list[str]) -> Iterable[str]:
    return texts if all(map(str.isascii, texts)) else map(canonical, texts)


def positions_of(rows: Tensor) -> list[int]:
    """The positions that [k] `rows` or an [n] mask select."""
    return (rows.nonzero().flatten() if rows.dtype == torch.bool else rows).tolist()


class Vocabulary:
    """Ids in a fixed order, each with a name for people to read.

    `vocabulary[id]` is its position. A tensor of positions or a mask gives a smaller vocabulary.

    Args:
        ids: They stay in the list `ids`.
        names: One for each id, in the list `names`. By default the ids.
    """

    def __init__(self, ids: Iterable[str], names: Iterable[str] | None = None) -> None:
        self.ids = list(ids)
        self.names = list(self.ids if names is None else names)
        self._positions = dict(zip(_canonical_all(self.ids), itertools.count()))

    def position(self, id_: str) -> int | None:
        """The position of `id_`; None if it is not here."""
        return self._positions.get(canonical(id_))

    def positions(self, ids: Iterable[str]) -> Tensor:
        """[len(ids)] the position of each of `ids`; -1 for one that is not here."""
        found = map(self._positions.get, _canonical_all(list(ids)), itertools.repeat(-1))
        return torch.from_numpy(np.fromiter(found, np.int64))

    def find(self, text: str, kind: str) -> int | None:
        """The position of an id or a name, however it is spelt; None if there is none.

        An id wins over a name, and an exact spelling over a `loose` one. A tie is refused.

        Args:
            text: An id or a name.
            kind: What the entries are, such as "entity", for the message about a tie.
        """
        if (position := self.position(text)) is not None:
            return position
        (words, order), wanted = self._loose_words, loose(text)
        ends = (end(order, wanted, key=words.__getitem__) for end in (bisect_left, bisect_right))
        alike = sorted({at % len(self) for at in order[slice(*ends)]})
        found = [at for at in alike if canonical(self.names[at]) == canonical(text)] or alike
        if len(found) > 1:
            ids = a_few([repr(self.ids[at]) for at in found], 10)
            raise InputError(f"More than one {kind} is called {text!r}. Give one of the ids {ids}.")
        return found[0] if found else None

    @cached_property
    def _loose_words(self) -> tuple[list[str], list[int]]:
        """The `loose` forms of the ids and then of the names, and the order that sorts them."""
        words = list(map(loose, self.ids if self.names == self.ids else self.ids + self.names))
        return words, sorted(range(len(words)), key=words.__getitem__)

    @cached_property
    def is_blank(self) -> Tensor:
        """A mask of RDF's blank nodes, whose ids mean nothing outside the file that had them."""
        return torch.from_numpy(np.array([id_.startswith("_:") for id_ in self.ids], bool))

    def clone(self) -> "Vocabulary":
        """A copy with lists of its own."""
        return Vocabulary(self.ids, self.names)

    @overload
    def __getitem__(self, key: str) -> int: ...
    @overload
    def __getitem__(self, key: Tensor) -> "Vocabulary": ...
    def __getitem__(self, key: str | Tensor) -> "int | Vocabulary":
        if isinstance(key, str):
            return self._positions[canonical(key)]
        rows = positions_of(key)
        return Vocabulary([self.ids[at] for at in rows], [self.names[at] for at in rows])

    def __contains__(self, id_: str) -> bool:
        return canonical(id_) in self._positions

    # Not iterable, or PyG would take a vocabulary for a list of features.
    __iter__ = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self)})"
