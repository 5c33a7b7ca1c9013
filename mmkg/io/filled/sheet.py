"""What the writers of all formats share."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mmkg.io.export import FORMULA
from mmkg.io.formats import as_text
from mmkg.io.list_cells import list_cell
from mmkg.io.tables import PADDING

LISTS = (list, tuple, np.ndarray)
# They start as a formula may, but no spreadsheet finds anything to run in `-`, `++` or `-5 °C`.
_INERT = re.compile(r"'.*|\s*([+-]*|[+-]\.?\d[\d.,]*([eE][+-]\d+)?[\w °%€$£¥]*)\s*", re.S)


class FilledCell(NamedTuple):
    """What goes into one empty cell.

    Attributes:
        line: A value of `Table.lines`, as `read_table` or `frame_table` gives it for the source.
        place: The column's position in `Table.codes`.
        values: As the sheet spells them.
        separator: What stands between two values; "" in a column of single values.
        note: The probability and the reason.
        quote: That of a column whose cells spell lists, such as `['oak', 'tin']`.
    """

    line: int
    place: int
    values: tuple[str, ...]
    separator: str
    note: str
    quote: str = ""

    @property
    def text(self) -> str:
        return (
            list_cell(self.values, self.quote) if self.quote else self.separator.join(self.values)
        )


class Sheet:
    """A source, with the lines and places of its `Table`."""

    decimal: str | None = "."
    """As in `Table`."""

    def is_empty(self, line: int, place: int) -> bool:
        """Whether there is such a cell, and nothing in it."""
        raise NotImplementedError

    def rows(self) -> dict[int, list[str]]:
        """The cells of each line as text, equally many for all. The caller may change them."""
        raise NotImplementedError

    def filled(self, cells: Sequence[FilledCell], form: str) -> bytes:
        """The content of a file of its own `form`. The cells are empty ones, in order."""
        raise NotImplementedError

    def formulas(self) -> set[str]:
        """The cells of text that a spreadsheet would run if it opened the source."""
        return set()


def is_blank(value: Any) -> bool:
    return not as_text(value).strip(PADDING)


def is_formula(text: str) -> bool:
    """Whether a spreadsheet may run this cell of separated text."""
    return bool(FORMULA.match(text)) and not _INERT.fullmatch(text)


def defused(text: str, formulas: Collection[str]) -> str:
    """Led by an apostrophe if it would be a formula, and none of the sheet's own `formulas`."""
    return f"'{text}" if is_formula(text) and text not in formulas else text


def defused_cell(cell: FilledCell, formulas: Collection[str]) -> str:
    """A set needs no apostrophe if one of its other values can lead."""
    if is_formula(cell.text) and cell.text not in formulas:
        order = sorted(cell.values, key=lambda value: bool(FORMULA.match(value)))
        cell = cell._replace(values=tuple(order))
    return defused(cell.text, formulas)


def by_column(cells: Iterable[FilledCell]) -> dict[int, list[FilledCell]]:
    columns: dict[int, list[FilledCell]] = {}
    for cell in cells:
        columns.setdefault(cell.place, []).append(cell)
    return columns


def literal(text: str) -> bool | int | float | None:
    """The truth value or number that a table would show as exactly this text."""
    if text in ("True", "False"):
        return text == "True"
    if not re.fullmatch(r"-?\d[\d.e+-]{0,30}", text):
        return None
    try:
        number = int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and as_text(number) == text else None


def typed(column: Iterable[Any], cells: Sequence[FilledCell], is_text: bool = True) -> list[Any]:
    """The content of each cell, in the types that the column has for its values and its sets.

    `is_text` settles the type where the column has no value to show it.
    """
    known: dict[str, Any] = {}
    container: Any = None
    for content in column:
        if is_list := isinstance(content, LISTS):
            container = np.array if isinstance(content, np.ndarray) else type(content)
        for value in content if is_list else [content]:
            known.setdefault(as_text(value).strip(PADDING), value)
    known.pop("", None)
    if known:
        is_text = any(type(value) in (str, np.str_) for value in known.values())
    texts = [cell.values if container else (cell.text,) for cell in cells]
    new = {text: literal(text) for own in texts for text in own if text not in known}
    if not is_text and None not in new.values():
        known |= new
    # Text is written without the padding that its example may have.
    known = {text: value for text, value in known.items() if type(value) is not str}
    values = [[known.get(text, text) for text in own] for own in texts]
    return [container(own) if container else own[0] for own in values]
