"""Tables of every format as rows of text cells."""

import datetime
import io
import itertools
import json
import math
import re
import warnings as python_warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mmkg.console import a_few
from mmkg.errors import InputError, first_line
from mmkg.io import text_files
from mmkg.io.delimited import delimited_rows, lines_of
from mmkg.io.options import ReadOptions
from mmkg.io.text_files import TextReader, format_of, read_bytes, too_large

if TYPE_CHECKING:
    import pandas as pd

WORKBOOKS = (".xlsx", ".xlsm")
JSON_LINES = (".jsonl", ".ndjson", ".json")
UNREADABLE_SPREADSHEETS = (".xls", ".ods", ".numbers")
TABLE_FORMATS = (
    ".tsv",
    ".csv",
    ".txt",
    ".tab",
    ".parquet",
    *WORKBOOKS,
    *JSON_LINES,
    *UNREADABLE_SPREADSHEETS,
)
MAX_PARQUET_CELLS = 500_000_000
# White space, and the invisible characters that copying and fixed-width exports leave.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\ufeff"


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without padding, and without the empty cells at the end."""

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class PlainText(NamedTuple):
    """Separated text without any quote, which can be split without looking at its cells."""

    text: str
    separator: str


@dataclass
class Table:
    source: str
    rows: Iterator[Row]
    """The rows that are not empty."""
    header: list[str] | None = None
    """Column names, where the format keeps them apart from the rows."""
    decimal: str | None = None
    """The decimal mark of numbers that could be read with either."""
    plain: PlainText | None = None

    def error(self, row: Row, message: str) -> InputError:
        return InputError(f"{self.source}, line {row.line}: {message}")


def read_table(path: Path, options: ReadOptions, reader: TextReader, of_facts: bool) -> Table:
    form = format_of(path)
    if form in UNREADABLE_SPREADSHEETS:
        raise InputError(f"{path}: {form} files cannot be read. Save it as .xlsx or .csv.")
    if form in WORKBOOKS:
        sheets = _workbook(path)
        title = _choose_sheet(path, sheets, options, reader.warnings, least_cells=2 + of_facts)
        return Table(str(path), iter(sheets[title]), decimal=".")
    if form == ".parquet":
        return _parquet(path)
    text = reader.read(path)
    if form in JSON_LINES:
        return _json_lines(path, text)
    separator, rows = delimited_rows(path, text, options.delimiter, of_facts)
    # Where the comma is the decimal mark, it does not separate cells.
    decimal = "." if separator == "," else None
    plain = None if '"' in text else PlainText(text, separator)
    return Table(str(path), _tidy(rows), decimal=decimal, plain=plain)


def frame_table(frame: "pd.DataFrame", source: str = "the DataFrame") -> Table:
    named = not all(isinstance(column, int) for column in frame.columns)
    values = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    header = [str(column) for column in frame.columns] if named else None
    return _typed_table(source, enumerate(values, 1), header)


def _tidy(rows: Iterable[tuple[int, Iterable[str]]]) -> Iterator[Row]:
    for line, padded in rows:
        cells = [cell.strip(PADDING) for cell in padded]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(line, cells)


def _typed_table(
    source: str, rows: Iterable[tuple[int, Iterable[Any]]], header: list[str] | None
) -> Table:
    return Table(source, _tidy((line, map(_as_text, row)) for line, row in rows), header, ".")


def _as_text(value: Any) -> str:
    """A typed cell as a person would have typed it."""
    match value:
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer():
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case bytes():
            return value.decode(errors="backslashreplace")
        # A line for each value: a list of pictures is understood so, and no id can be one.
        case list():
            return "\n".join(map(_as_text, value))
        case dict():
            return "\n".join(map(_as_text, itertools.chain(*value.items())))
    return str(value)


def _json_lines(path: Path, text: str) -> Table:
    columns: dict[str, None] = {}
    records = []
    for line, content in enumerate(lines_of(text), 1):
        if not content.strip():
            continue
        try:
            # Numbers stay as written: 7 and 7.0 are two ids.
            record = json.loads(content, parse_int=str, parse_float=str)
            json.dumps(record, ensure_ascii=False).encode()  # Refuses half a surrogate pair.
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {line}: not a JSON value ({first_line(error)}). "
                "JSON Lines has one whole object on each line."
            ) from error
        nested = isinstance(record, list) and any(isinstance(v, dict | list) for v in record)
        if nested or not isinstance(record, dict | list):
            raise InputError(f"{path}, line {line}: each line must hold one row, as an object.")
        if isinstance(record, dict):
            columns |= dict.fromkeys(record)
        records.append((line, record))
    rows = (
        (line, map(record.get, columns) if isinstance(record, dict) else record)
        for line, record in records
    )
    return _typed_table(str(path), rows, list(columns) or None)


def _parquet(path: Path) -> Table:
    import pyarrow
    import pyarrow.compute
    import pyarrow.parquet

    try:
        content = io.BytesIO(read_bytes(path, has_lines=False))
        about = pyarrow.parquet.read_metadata(content)
        groups = (about.row_group(number) for number in range(about.num_row_groups))
        if sum(group.total_byte_size for group in groups) > text_files.MAX_UNPACKED_BYTES:
            raise too_large(path)
        if about.num_rows * about.num_columns > MAX_PARQUET_CELLS:
            raise InputError(f"{path} has more than the limit of {MAX_PARQUET_CELLS:,} cells.")
        # A repeated text is stored once. It stays so until we know what it would unpack to.
        table = pyarrow.parquet.ParquetFile(
            content, read_dictionary=range(about.num_columns)
        ).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {first_line(error)}.") from error
    texts = (
        chunk for column in table.columns for chunk in column.chunks if _is_text_dictionary(chunk)
    )
    lengths = (pyarrow.compute.binary_length(c.dictionary).take(c.indices) for c in texts)
    if sum(length.sum().as_py() or 0 for length in lengths) > text_files.MAX_UNPACKED_BYTES:
        raise too_large(path)
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    rows = zip(*(table[name].to_pylist() for name in names), strict=True)
    return _typed_table(str(path), enumerate(rows, 1), names)


def _is_text_dictionary(chunk: Any) -> bool:
    return str(getattr(chunk.type, "value_type", "")).endswith(("string", "binary")) and hasattr(
        chunk, "indices"
    )


def _workbook(path: Path) -> dict[str, list[Row]]:
    import openpyxl

    content = io.BytesIO(read_bytes(path, has_lines=False))
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
        if unpacked > text_files.MAX_UNPACKED_BYTES:
            raise too_large(path)
        with python_warnings.catch_warnings(action="ignore"):  # They are about styling.
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
            sheets = {sheet.title: _sheet_rows(sheet) for sheet in book.worksheets}
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError(f"{path} is not a whole .xlsx file: {first_line(error)}.") from error

    return sheets


def _choose_sheet(
    path: Path,
    sheets: dict[str, list[Row]],
    options: ReadOptions,
    warnings: list[str],
    least_cells: int,
) -> str:
    """The sheet named by the user or like the file, or the only one wide enough to be the table."""
    filled = [title for title, rows in sheets.items() if rows] or list(sheets)[:1]
    wanted = [name.casefold() for name in options.sheets or [path.name.split(".")[0]]]
    named = [title for title in filled if title.casefold() in wanted]
    wide = [t for t in filled if any(len(row.cells) >= least_cells for row in sheets[t])]
    choices = named or wide or filled
    if len(choices) != 1:
        raise InputError(f"{path} has the sheets {a_few(filled)}. Choose one with --sheet.")
    if len(filled) > 1 or (options.sheets and not named):
        warnings.append(f"{path.name}: read only the sheet {choices[0]!r} (of {a_few(filled)}).")
    return choices[0]


def _sheet_rows(sheet: Any) -> list[Row]:
    def shown(cell: Any) -> str:
        if cell.data_type == "e":  # Such as #REF!, which is the lack of a value.
            return ""
        text = _as_text(cell.value)
        if cell.data_type == "n" and text.isdigit() and re.fullmatch("0+", cell.number_format):
            return text.zfill(len(cell.number_format))
        return text

    sheet.reset_dimensions()  # Some programs state a wrong size, which would cut rows off.
    return list(_tidy((line, map(shown, row)) for line, row in enumerate(sheet.iter_rows(), 1)))
