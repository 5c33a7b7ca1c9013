"""One sheet of a workbook as rows of values."""

import io
import re
import warnings as python_warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape

from mmkg.errors import InputError, first_line
from mmkg.io.tables import SPREADSHEET_ERROR
from mmkg.io.text_files import check_size, read_bytes
from mmkg.runtime.console import a_few

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


@contextmanager
def opened(path: Path) -> Iterator[tuple[io.BytesIO, Any]]:
    """The file's content and its workbook. Whatever fails in the block is the file's fault."""
    content = io.BytesIO(read_bytes(path, has_lines=False))
    try:
        check_size(path, sum(member.file_size for member in zipfile.ZipFile(content).infolist()))
        with python_warnings.catch_warnings(action="ignore"):  # They are about styling.
            yield content, openpyxl.load_workbook(content, read_only=True)
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError(f"{path} is not a whole .xlsx file: {first_line(error)}.") from error


def read_sheet(path: Path, wanted: list[str], least_cells: int, warnings: list[str]) -> list[Any]:
    """The values in each row of the chosen sheet."""
    with opened(path) as (content, book):
        sheet = choose_sheet(path, book, wanted, least_cells, warnings)
        cells = list(_rows(sheet))
        if formulas := [cell for row in cells for cell in row if cell.data_type == "f"]:
            cells = list(_rows(openpyxl.load_workbook(content, True, data_only=True)[sheet.title]))
            _require_values(path, [cells[own.row - 1][own.column - 1] for own in formulas])
        # A sheet that is read as a stream does not tell its merged cells.
        merged = _MERGED.findall(sheet._get_source().read())
    width = max(map(len, cells), default=0)
    rows = [[*map(shown, row), *[None] * (width - len(row))] for row in cells]
    # A cell that spans rows holds for each of them. One that spans columns is a title.
    for left, top, _, bottom in (range_boundaries(span.decode()) for span in merged):
        for row in rows[top:bottom]:
            row[left - 1 : left] = rows[top - 1][left - 1 : left]
    return rows


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    yield from sheet.iter_rows()


def choose_sheet(
    path: Path, book: Any, wanted: list[str], least_cells: int, warnings: list[str]
) -> Any:
    """The sheet named in `wanted` or like the file, or the only one wide enough to be the table."""

    def has_row_of(cells: int, title: str) -> bool:
        return any(sum(c.value is not None for c in row) >= cells for row in _rows(book[title]))

    titles = [sheet.title for sheet in book.worksheets]
    filled = [title for title in titles if has_row_of(1, title)] or titles[:1]
    names = [name.casefold() for name in wanted or [path.name.split(".")[0]]]
    named = [title for title in filled if title.casefold() in names]
    choices = named or [title for title in filled if has_row_of(least_cells, title)] or filled
    if len(choices) != 1:
        raise InputError(f"{path} has the sheets {a_few(filled)}. Choose one with --sheet.")
    if len(filled) > 1 or (wanted and not named):
        warnings.append(f"{path.name}: read only the sheet {choices[0]!r} (of {a_few(filled)}).")
    return book[choices[0]]


def _require_values(path: Path, results: list[Any]) -> None:
    """Programs that calculate nothing store no value for a formula, or a 0 for every one."""
    lacking = [cell for cell in results if cell.value is None and cell.data_type == "n"]
    if lacking or all(cell.data_type == "n" and cell.value == 0 for cell in results):
        cell = (lacking or results)[0]
        raise InputError(
            f"{path}, line {cell.row}: the formula in {cell.coordinate} has no stored value. Open "
            "the workbook in a spreadsheet program and save it, or put values for its formulas."
        )


def shown(cell: Any) -> Any:
    if cell.data_type == "e" and not re.fullmatch(SPREADSHEET_ERROR, str(cell.value)):
        return "#N/A"  # A table knows this one for an error.
    if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return unescape(cell.value) if isinstance(cell.value, str) else cell.value
