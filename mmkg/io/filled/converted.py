"""A filled sheet in another format than its own. Only the cells' text goes along."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.xml.constants import SHEET_MAIN_NS

from mmkg.errors import InputError
from mmkg.io.export import MOST_SHEET_ROWS
from mmkg.io.filled.package import HEAD, Package, text_element
from mmkg.io.filled.sheet import FilledCell, Sheet, defused, defused_cell, literal
from mmkg.io.filled.workbook import WorkbookSheet
from mmkg.io.text_files import format_of

SEPARATORS = {".csv": ",", ".tsv": "\t"}
CONVERTED = (*SEPARATORS, ".xlsx")
ROWS_MEASURED, WIDEST = 1000, 50
MOST_COLUMNS, MOST_CHARACTERS = 16_384, 32_767
# Excel shows longer numbers, such as barcodes, as 4.00638E+12.
MOST_DIGITS = 11


def convert(sheet: Sheet, cells: Sequence[FilledCell], out: Path) -> bytes:
    if format_of(out) in SEPARATORS:
        return _delimited(sheet, cells, SEPARATORS[format_of(out)])
    rows = sheet.rows()
    _check_size(rows, out)
    content = _workbook([*rows.values()], sheet.decimal)
    numbers = {line: number for number, line in enumerate(rows, 1)}
    plain = WorkbookSheet(out, content, openpyxl.load_workbook(content, read_only=True).active)
    return plain.filled([cell._replace(line=numbers[cell.line]) for cell in cells], ".xlsx")


def check_fits(sheet: Sheet, out: Path) -> None:
    if format_of(out) not in SEPARATORS:
        _check_size(sheet.rows(), out)


def _check_size(rows: dict[int, list[str]], out: Path) -> None:
    for count, (line, row) in enumerate(rows.items()):
        is_long = max(map(len, row), default=0) > MOST_CHARACTERS
        if is_long or count > MOST_SHEET_ROWS or len(row) > MOST_COLUMNS:
            raise InputError(
                f"Line {line} does not fit {out.name}: a workbook holds {MOST_SHEET_ROWS + 1:,} "
                f"rows of {MOST_COLUMNS:,} cells of {MOST_CHARACTERS:,} characters. "
                "Write a .csv file."
            )


def _delimited(sheet: Sheet, cells: Sequence[FilledCell], separator: str) -> bytes:
    formulas = sheet.formulas()
    rows = {line: [defused(own, formulas) for own in row] for line, row in sheet.rows().items()}
    for cell in cells:
        rows[cell.line][cell.place] = defused_cell(cell, formulas)
    # A bare tab would pass for the separator.
    has_tabs = any("\t" in own for row in rows.values() for own in row)
    text = io.StringIO()
    writer = csv.writer(
        text, delimiter=separator, quoting=csv.QUOTE_ALL if has_tabs else csv.QUOTE_MINIMAL
    )
    writer.writerows(rows.values())
    # Without the byte-order mark, Excel would take the file for a legacy encoding.
    return text.getvalue().encode("utf-8-sig")


def _workbook(rows: list[list[str]], decimal: str | None) -> io.BytesIO:
    """openpyxl gives the empty workbook. It is too slow to give the cells too."""
    numbers = [_numbers(set(column), decimal) for column in zip(*rows, strict=True)]
    letters = [get_column_letter(place + 1) for place in range(len(numbers))]
    parts = [f'{HEAD}<worksheet xmlns="{SHEET_MAIN_NS}">']
    parts.append(f'<dimension ref="A1:{[*"A", *letters][-1]}{len(rows) or 1}"/>')
    lengths = (max(map(len, column)) for column in zip(*rows[:ROWS_MEASURED], strict=True))
    widths = "".join(
        f'<col min="{at}" max="{at}" width="{min(length, WIDEST) + 3}" customWidth="1"/>'
        for at, length in enumerate(lengths, 1)
    )
    parts.append(f"<cols>{widths}</cols>" * bool(widths) + "<sheetData>")
    for line, row in enumerate(rows, 1):
        cells = (
            f'<c r="{letter}{line}"><v>{text}</v></c>'
            if text in own
            else f'<c r="{letter}{line}" t="inlineStr"><is>{text_element(text)}</is></c>'
            for letter, own, text in zip(letters, numbers, row, strict=True)
            if text
        )
        parts.append(f'<row r="{line}">{"".join(cells)}</row>')
    book = openpyxl.Workbook()
    book.save(empty := io.BytesIO())
    package = Package(empty)
    package[book.active.path.lstrip("/")] = "".join([*parts, "</sheetData></worksheet>"])
    return io.BytesIO(package.content())


def _numbers(column: set[str], decimal: str | None) -> set[str]:
    """The column's numbers; or none if any would look different, so that no sum misses some."""
    texts = {text for text in column if re.fullmatch(r"\s*[+-]?[.,]?\d[\d.,eE+-]*\s*", text)}
    for number in map(literal, texts):
        is_unsure = isinstance(number, float) and decimal != "."
        if number is None or is_unsure or abs(number) >= 10**MOST_DIGITS:
            return set()
    return texts
