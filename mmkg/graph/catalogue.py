"""One wide table of items, in the user's own words."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Catalogue:
    """Every list and array has an entry for each item.

    Attributes:
        ids: The id column's cells; without one the names, if they are distinct; else "row N".
        names: Empty where an item has none.
        roles: The role of each column, in the sheet's order.
        texts: The name and text columns, without markup.
        numbers: The number and date columns, with NaN for a gap. A date is in days since 1970.
        pictures: Each item's files.
        links: The link and links columns: each cell's values, as the sheet spells them.
        separators: For each links column, what stands between two values, such as "; ".
    """

    ids: list[str]
    names: list[str]
    roles: dict[str, str]
    texts: dict[str, list[str]]
    numbers: dict[str, np.ndarray]
    pictures: list[tuple[str, ...]]
    links: dict[str, list[tuple[str, ...]]]
    separators: dict[str, str]

    def __len__(self) -> int:
        return len(self.ids)


class Verdict(NamedTuple):
    """Whether a person finds that one value belongs in one cell, be it suggested or known."""

    id: str
    column: str
    value: str
    accepted: bool
