"""Filling a workbook. Loading and saving it would lose charts, pictures and formulas' values."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self
from xml.etree import ElementTree

import numpy as np
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import column_index_from_string, range_boundaries
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import ARC_CONTENT_TYPES, ARC_WORKBOOK, XLSM, XLSX

from mmkg.io.export import FORMULA
from mmkg.io.filled.notes import add_notes
from mmkg.io.filled.package import (
    Package,
    address,
    appended,
    attribute,
    elements,
    links_of,
    prefixed,
    root,
    text_element,
    with_attributes,
)
from mmkg.io.filled.sheet import FilledCell, Sheet, by_column, is_blank
from mmkg.io.filled.styles import Look, add_tinted
from mmkg.io.formats import as_text
from mmkg.io.options import ReadOptions, several
from mmkg.io.tables import PADDING
from mmkg.io.workbook import choose_sheet, opened, read_sheet, shown

_AFTER_CALCULATION = (
    *("oleSize", "customWorkbookViews", "pivotCaches", "smartTagPr", "smartTagTypes"),
    *("webPublishing", "fileRecoveryPr", "webPublishObjects", "extLst"),
)
_ADDRESS = re.compile(r"""\sr=["'][A-Z]+\d+["']""")


class _Row(NamedTuple):
    tag: str
    start: int
    end: int
    """Of its cells, in the sheet's XML."""


class WorkbookSheet(Sheet):
    """A line is a row's number, and place 0 is column A."""

    def __init__(self, path: Path, content: io.BytesIO, sheet: Any) -> None:
        self.path, self.content, self.sheet = path, content, sheet
        self.xml = Package(content)[sheet._worksheet_path]
        p = self.prefix = root(self.xml)[2] or ""
        self.cell = re.compile(
            rf"""(<{p}c\b(?:[^>]*?\sr=["']([A-Z]+))?[^>]*+(?:(?<=/)>|>.*?</{p}c>))""", re.S
        )
        self.formula = re.compile(rf"<{p}f\b[^>]*+(?:(?<=/)>|>.*?</{p}f>)", re.S)
        self.lines: dict[int, _Row] = {}
        line = 0
        for tag in re.finditer(rf"<{p}row\b[^>]*>", self.xml):
            line = int(float(attribute(tag[0], "r") or line + 1))
            if not tag[0].endswith("/>"):
                self.lines[line] = _Row(tag[0], tag.end(), self.xml.index(f"</{p}row", tag.end()))
        # The cells that merging hides, and those that an array formula fills.
        tags = re.findall(rf"<{p}(?:mergeCell|f)\s[^>]*>", self.xml)
        self.spans = [
            range_boundaries(attribute(tag, "ref"))
            for tag in tags
            if attribute(tag, "ref") and attribute(tag, "t") != "shared"
        ]
        self.spanned, self.text = cache(self._spanned), cache(self._text)

    @classmethod
    def read(cls, path: Path, options: ReadOptions) -> Self:
        with opened(path) as (content, book):
            return cls(path, content, choose_sheet(path, book, several(options.sheet), 2, []))

    def is_empty(self, line: int, place: int) -> bool:
        if line not in self.lines or place < 0 or self.spanned(place)[line]:
            return False
        cell = _ADDRESS.sub("", self._cells(line).get(place, ""), 1)
        return not cell or (not self.formula.search(cell) and is_blank(self.text(cell)))

    def rows(self) -> dict[int, list[str]]:
        values = read_sheet(self.path, [self.sheet.title], 2, [])
        return {line: [*map(as_text, row)] for line, row in enumerate(values, 1)}

    def filled(self, cells: Sequence[FilledCell], form: str) -> bytes:
        package, part = Package(self.content), self.sheet._worksheet_path
        workbook = package.related("", "officeDocument") or ARC_WORKBOOK
        if cells:
            # The rows are left out while the rest is searched.
            start = self.xml.index(">", self.xml.index(f"<{self.prefix}sheetData")) + 1
            end = self.xml.rindex(f"</{self.prefix}sheetData")
            rest = add_notes(package, part, self.xml[:start] + self.xml[end:], cells)
            columns = [own for cols in elements(rest, "cols") for own in elements(cols, "col")]
            rows = self._rows_with(self._new_cells(package, workbook, cells, columns), start, end)
            package[part] = rest[:start] + rows + rest[start:]
            package[workbook] = _recalculating(package[workbook])
        if form == ".xlsx" and XLSM in package[ARC_CONTENT_TYPES]:
            _drop_macros(package, workbook)
        return package.content()

    def _new_cells(
        self, package: Package, workbook: str, cells: Sequence[FilledCell], columns: list[str]
    ) -> dict[int, dict[int, str]]:
        """The XML of each cell, by line and place. Their styles go into the package."""
        examples = self._examples(by_column(cells))
        column_styles = {place: _column_style(columns, place) for place in examples}
        looks, contents = [], []
        for cell in cells:
            row, own = self.lines[cell.line].tag, self._cells(cell.line).get(cell.place)
            has_style = own or attribute(row, "customFormat") in ("1", "true")
            style = _style(own or row) if has_style else column_styles[cell.place]
            example = examples[cell.place].get(cell.text, "")
            kind, value = attribute(example, "t") or "n", re.search(r"\bv>([^<]+)</", example)
            if value and kind in ("n", "b", "d"):
                looks.append(Look(style, _style(example), False))
                contents.append(f't="{kind}"><v>{value[1]}</v>')
            else:
                looks.append(Look(style, None, bool(FORMULA.match(cell.text))))
                contents.append(f't="inlineStr"><is>{text_element(cell.text)}</is>')
        styles = add_tinted(package, workbook, looks)
        rows: dict[int, dict[int, str]] = {}
        for cell, look, content in zip(cells, looks, contents, strict=True):
            new = f'<c r="{address(cell.line, cell.place)}" s="{styles[look]}" {content}</c>'
            rows.setdefault(cell.line, {})[cell.place] = prefixed(new, self.prefix)
        return rows

    def _rows_with(self, new: dict[int, dict[int, str]], start: int, end: int) -> str:
        """The sheet's XML from `start` to `end`, with the new cells in it."""
        parts = []
        for line in new:
            row, cells = self.lines[line], self._cells(line) | new[line]
            parts.append(self.xml[start : row.start - len(row.tag)])
            # `spans` is a hint at which columns the row has, and may no longer be true.
            parts.append(with_attributes(row.tag, spans=None))
            parts += [cells[place] for place in sorted(cells)]
            start = row.end
        return "".join([*parts, self.xml[start:end]])

    def _cells(self, line: int) -> dict[int, str]:
        """The XML of a row's cells, by place. One without an address follows the one before."""
        cells, place, row = {}, -1, self.lines[line]
        for cell, letters in self.cell.findall(self.xml, row.start, row.end):
            place = column_index_from_string(letters) - 1 if letters else place + 1
            cells[place] = cell
        return cells

    def _examples(self, places: Iterable[int]) -> dict[int, dict[str, str]]:
        """For each text in these columns, the commonest cell that shows it."""
        counts = {place: Counter[str]() for place in places}
        for cells in map(self._cells, self.lines):
            for place in counts.keys() & cells.keys():
                counts[place][_ADDRESS.sub("", self.formula.sub("", cells[place]), 1)] += 1
        return {
            place: {self.text(cell).strip(PADDING): cell for cell, _ in own.most_common()[::-1]}
            for place, own in counts.items()
        }

    def _text(self, cell: str) -> str:
        """What the reader makes of a cell's XML."""
        book, sheet = self.sheet.parent, self.sheet
        parser = WorkSheetParser(
            None,
            sheet._shared_strings,
            True,
            book.epoch,
            book._date_formats,
            book._timedelta_formats,
        )
        outer = root(self.xml)
        element = ElementTree.fromstring(f"{outer[0]}{cell}</{self.prefix}{outer[3]}>")[0]
        return as_text(shown(ReadOnlyCell(sheet, **parser.parse_cell(element))))

    def _spanned(self, place: int) -> np.ndarray:
        is_spanned = np.zeros(max(self.lines) + 1, bool)
        for left, top, right, bottom in self.spans:
            if (left or 1) <= place + 1 <= (right or place + 1):
                is_spanned[top : bottom and bottom + 1] = True
        return is_spanned


def _style(xml: str) -> int:
    return int(attribute(xml, "s") or 0)


def _column_style(columns: list[str], place: int) -> int:
    for column in columns:
        if int(attribute(column, "min")) <= place + 1 <= int(attribute(column, "max")):
            return int(attribute(column, "style") or 0)
    return 0


def _recalculating(xml: str) -> str:
    """The workbook's XML with a request to calculate its formulas on opening."""
    if not elements(xml, "calcPr"):
        xml = appended(xml, "<calcPr/>", _AFTER_CALCULATION)
    [settings] = elements(xml, "calcPr")
    return xml.replace(settings, with_attributes(settings, fullCalcOnLoad=1))


def _drop_macros(package: Package, workbook: str) -> None:
    """Excel opens no .xlsx file that has any."""
    package.members = {
        name: own for name, own in package.members.items() if "vbaProject" not in name
    }
    for part in (ARC_CONTENT_TYPES, links_of(workbook)):
        entry = r"<(\w+:)?(Override|Relationship)\s[^>]*vbaProject[^>]*/>"
        package[part] = re.sub(entry, "", package[part]).replace(XLSM, XLSX)
