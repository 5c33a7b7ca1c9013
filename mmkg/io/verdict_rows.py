"""The rows of a file of verdicts, as they were typed."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from mmkg.errors import InputError
from mmkg.io.columns import FALSE, TRUE
from mmkg.io.formats import WORKBOOKS, frame_table, read_table
from mmkg.io.header import TITLE_ROWS, split_header
from mmkg.io.names import plain
from mmkg.io.options import ReadOptions
from mmkg.io.tables import Table
from mmkg.io.text_files import TextReader, format_of

NEEDED = ("id", "column", "value", "verdict")
OPTIONAL = ("name", "instead", "suggested", "fingerprint")
_ACCEPT = re.compile(rf"{TRUE}|(?i:accept(ed)?|x|ok|right|fine|[✓✔]\ufe0f?)")
_REJECT = re.compile(rf"{FALSE}|(?i:reject(ed)?|wrong)")


@dataclass(frozen=True)
class Row:
    """`instead` is accepted in place of `value`. `suggested` is what `value` was at first."""

    source: str
    sheet: str
    line: int
    id: str
    column: str
    value: str
    verdict: str
    name: str = ""
    instead: str = ""
    suggested: str | None = None
    fingerprint: str = ""

    @property
    def place(self) -> str:
        return f"sheet {self.sheet!r}, line {self.line}" if self.sheet else f"line {self.line}"

    @property
    def is_rejected(self) -> bool:
        return bool(_REJECT.fullmatch(self.verdict))

    def error(self, message: str) -> InputError:
        return InputError(f"{self.source}, {self.place}: {message}")


def read_rows(
    source: Path | pd.DataFrame, id_columns: Collection[str], warnings: list[str]
) -> Iterator[Row]:
    """Those in which someone has had a say. The ids may stand under one of the `id_columns`."""
    for sheet, table in _tables(source, warnings):
        header, body = split_header(table, "entities", NEEDED, (), warnings)
        where = f"{table.source}, sheet {sheet!r}," if sheet else table.source
        places = _places(header, id_columns, where)
        columns = [body.cells(body.codes[:, at]) for at in places.values()]
        for line, *cells in zip(body.lines.tolist(), *columns, strict=True):
            row = Row(table.source, sheet, line, **dict(zip(places, cells, strict=True)))
            is_typed_over = row.suggested is not None and row.value not in ("", row.suggested)
            if is_typed_over and not (row.instead or row.is_rejected):
                row = replace(row, value=row.suggested or "", instead=row.value)
            elif is_typed_over and row.suggested:
                cure = "To accept what you typed, clear the verdict and the instead column."
                raise row.error(f"{row.value!r} replaces {row.suggested!r}, yet is refused. {cure}")
            if row.verdict or row.instead:
                yield _checked(row)


def _checked(row: Row) -> Row:
    if row.verdict and not (row.is_rejected or _ACCEPT.fullmatch(row.verdict)):
        raise row.error(f"{row.verdict!r} is no verdict. Write accept or reject, or nothing.")
    for name, cell in ("id", row.id), ("column", row.column), ("value", row.value or row.instead):
        if not cell:
            raise row.error(f"the verdict has no {name}. Fill it in, or clear the verdict.")
    return row


def _places(header: list[str], id_columns: Collection[str], where: str) -> dict[str, int]:
    names = [plain(name) for name in header]
    if "id" not in names:
        names = ["id" if name in map(plain, id_columns) else name for name in names]
    if missing := [name for name in NEEDED if name not in names]:
        cure = f"Its first row must name the columns {', '.join(NEEDED)}."
        raise InputError(f"{where} has no column {missing[0]!r}. {cure}")
    if repeated := [name for name in NEEDED + OPTIONAL if names.count(name) > 1]:
        raise InputError(f"{where} has more than one column {repeated[0]!r}. Keep one.")
    return {name: names.index(name) for name in NEEDED + OPTIONAL if name in names}


def _tables(source: Path | pd.DataFrame, warnings: list[str]) -> Iterator[tuple[str, Table]]:
    """Each with its sheet's title, if it has one."""
    if isinstance(source, pd.DataFrame):
        yield "", frame_table(source)
    elif format_of(source) in WORKBOOKS:
        for title in _sheets_with_verdicts(source):
            yield title, read_table(source, ReadOptions(sheet=title), TextReader(None, []))
    else:
        yield "", read_table(source, ReadOptions(), TextReader(None, warnings))


def _sheets_with_verdicts(path: Path) -> list[str]:
    """Or else the first. Three names suffice, so that a mistyped fourth is refused, not missed."""
    from mmkg.io.workbook import opened

    with opened(path) as (_, book):
        tops = {own.title: [*own.iter_rows(1, TITLE_ROWS, 1, 100, True)] for own in book.worksheets}
    names = {title: [{plain(str(cell)) for cell in row} for row in tops[title]] for title in tops}
    found = [title for title in tops if any(len(row & {*NEEDED}) > 2 for row in names[title])]
    return found or list(tops)[:1]
