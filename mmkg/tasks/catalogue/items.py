"""A catalogue as the model reads it: numbered values, and several views of each column."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.catalogue import Catalogue
from mmkg.graph.vocabulary import spelling_key
from mmkg.rerank.kinds.words import Bags
from mmkg.tasks.catalogue import terms
from mmkg.tasks.catalogue.terms import Terms, bags_of, taken

CUTS = terms.phrases, terms.letters, terms.runs, terms.shapes, terms.starts, terms.places
# The kinds of view of an item's content, by what they see.
ASPECTS = {
    "wording": ("phrases", "letters", "runs"),
    "codes": ("shapes", "starts", "places"),
    "meaning": ("text", "vector"),
    "subject": ("image",),
    "look": ("texture", "pixels"),
    "numbers": ("number", "size"),
}
LOOK_SIZE = 128
WAVES, SMOOTHEST = 24, 2.0


@dataclass(frozen=True)
class Vectors:
    """Frozen features by kind: "text" and "image", and a picture's "texture" and "pixels".

    Attributes:
        items: [items, D], with zeros for an item that has none.
        values: For each value's spelling, its vector [D] in the same space as the items'.
    """

    items: Mapping[str, Tensor]
    values: Mapping[str, Mapping[str, Tensor]]


class Links:
    """One link column. Spellings that differ only in case or spacing are one value.

    Attributes:
        values: The commonest spelling of each value.
        cells: Each item's values, by number. `bags` has the same as arrays.
        known: The items that have any.
        counts: The number of items that have each value.
        slips: The chance of each value to be the one that a mistake puts in a cell: half the time
            any value, and otherwise that of any other cell.
    """

    def __init__(self, cells: Sequence[Sequence[str]], is_set: bool) -> None:
        self.is_set = is_set
        self.spellings = Counter(value for cell in cells for value in cell)
        by_key: dict[str, str] = {}
        for spelling in sorted(self.spellings, key=lambda own: (-self.spellings[own], own)):
            by_key.setdefault(spelling_key(spelling), spelling)
        self.values, self.by_key = [*by_key.values()], {key: at for at, key in enumerate(by_key)}
        number = {spelling: self.number(spelling) for spelling in self.spellings}
        self.cells = [tuple(sorted({number[value] for value in cell})) for cell in cells]
        self.bags = bags_of(self.cells)
        self.is_known = np.diff(self.bags.start) > 0
        self.known = self.is_known.nonzero()[0]
        self.counts = torch.from_numpy(np.bincount(self.bags.term, minlength=len(self.values)))
        self.slips = (self.counts / self.counts.sum() + 1 / max(len(self.values), 1)) / 2

    def number(self, spelling: str) -> int:
        """-1 for a value that no cell has."""
        return self.by_key.get(spelling_key(spelling), -1)

    def whole_and_parts(self, cell: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [*zip(cell), *[cell] * (len(cell) > 1)]

    def with_words(self, cell: tuple[int, ...]) -> list[Hashable]:
        """Values that share a word are alike, as `Home > Beds` and `Home > Lamps` are."""
        return [*cell, *(word for value in cell for word in terms.words(self.values[value]))]


@dataclass(frozen=True, eq=False)
class View:
    """One way to compare items: by the `terms` of a `column`, or else by `vectors` [items, D].

    `embed` gives the vectors of other cells of that column.
    """

    kind: str
    column: str = ""
    terms: Terms | None = None
    vectors: Tensor | None = None
    embed: Callable[[Any], Tensor] | None = None

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.column}"

    def of(self, items: np.ndarray, edited: Mapping[str, Sequence[Any]]) -> Any:
        """The bags or vectors of these `items`, some of whose columns may be `edited`."""
        cells = edited.get(self.column)
        if self.terms is not None:
            return taken(self.terms.bags, items) if cells is None else self.terms.of(cells)
        assert self.vectors is not None
        return self.vectors[items] if cells is None or not self.embed else self.embed(cells)


class Items:
    """The items of a `catalogue`, with their frozen `vectors`.

    Attributes:
        cells: By column, what its views read: a text, a quantile or None, or numbers of values.
    """

    def __init__(self, catalogue: Catalogue, vectors: Vectors) -> None:
        self.catalogue, self.vectors = catalogue, vectors
        self.links = {
            c: Links(own, c in catalogue.separators) for c, own in catalogue.links.items()
        }
        self.cells: dict[str, Sequence[Any]] = {}
        self.views = [View(kind, vectors=_centred(x, kind)) for kind, x in vectors.items.items()]
        for column, texts in (catalogue.texts | _telling_ids(catalogue)).items():
            self._add(column, texts, {cut.__name__: cut for cut in CUTS})
        for column, numbers in catalogue.numbers.items():
            ranks = pd.Series(numbers).rank(pct=True).tolist()
            cells = [None if math.isnan(rank) else rank for rank in ranks]
            self._add(column, cells, {"number": lambda cell: [] if cell is None else [cell]})
            self.views.append(View("size", column, vectors=_waves(cells), embed=_waves))
        for column, own in self.links.items():
            self._add(column, own.cells, {"values": own.whole_and_parts, "words": own.with_words})

    def __len__(self) -> int:
        return len(self.catalogue)

    def _add(self, column: str, cells: Sequence[Any], cuts: Mapping[str, Any]) -> None:
        self.cells[column] = cells
        self.views += [View(kind, column, Terms(cut, cells)) for kind, cut in cuts.items()]

    def views_for(self, column: str, kinds: Iterable[str] | None = None) -> list[View]:
        """Those that may tell about a link `column`: all but its own."""
        return [v for v in self.views if v.column != column and (not kinds or v.kind in kinds)]

    def is_content(self, view: View) -> bool:
        """Whether a new row, with no link yet, has this view."""
        return view.column not in self.links


def present(features: Bags | Tensor) -> Tensor:
    """[Q]: 1 for each item that has a view, which is then its similarity to itself; else 0."""
    if isinstance(features, Tensor):
        return features.square().sum(1)
    return torch.from_numpy(np.diff(features.start) > 0).float()


def _centred(x: Tensor, kind: str) -> Tensor:
    has = x.any(1, keepdim=True)
    x = (x - x.sum(0) / has.sum().clamp(min=1)) * has
    # These are wide, and a few directions hold nearly all that they say.
    if kind in ASPECTS["look"] and min(x.shape) > LOOK_SIZE:
        x = x @ torch.linalg.eigh((x.T @ x).double()).eigenvectors[:, -LOOK_SIZE:].float()
    return F.normalize(x, eps=1e-4)


def _waves(quantiles: Sequence[float | None]) -> Tensor:
    """Unit vectors whose product falls with the distance of two quantiles, like exp(-distance)."""
    frequency = torch.arange(1.0, WAVES + 1)
    angle = torch.from_numpy(np.array(quantiles, np.float32))[:, None] * frequency * math.pi
    size = F.normalize((1 + (frequency / SMOOTHEST) ** 2).rsqrt(), dim=0)
    return torch.cat([size * angle.cos(), size * angle.sin()], 1).nan_to_num()


def _telling_ids(catalogue: Catalogue) -> dict[str, list[str]]:
    """Ids such as BED-07 say something. Those that only count the rows do not."""
    columns = [column for column, role in catalogue.roles.items() if role == "id"]
    stems = {re.sub(r"\d+$", "", id_) for id_ in catalogue.ids}
    return dict.fromkeys(columns, catalogue.ids) if len(stems) > 1 else {}
