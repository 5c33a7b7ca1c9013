"""The same sheet back, with some of its empty cells filled.

Each format has a `Sheet` that changes those cells and nothing else: `delimited`, `json_lines`,
`frames` and `workbook`. `converted` writes any of them in another format.
"""

import gzip
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from mmkg.errors import InputError
from mmkg.io.filled.converted import CONVERTED, check_fits, convert
from mmkg.io.filled.delimited import DelimitedSheet
from mmkg.io.filled.frames import FrameSheet, ParquetSheet
from mmkg.io.filled.json_lines import JsonLinesSheet
from mmkg.io.filled.sheet import FilledCell, Sheet
from mmkg.io.filled.workbook import WorkbookSheet
from mmkg.io.formats import JSON_LINES, UNREADABLE, WORKBOOKS, read_table
from mmkg.io.header import split_header
from mmkg.io.list_cells import list_quote
from mmkg.io.options import ReadOptions
from mmkg.io.text_files import TextReader, format_of
from mmkg.runtime.atomic import write_atomically
from mmkg.runtime.write_errors import writing

__all__ = [
    "FilledCell",
    "check_writable",
    "filled_frame",
    "refuse_the_source",
    "writable_cells",
    "write_filled",
]


def writable_cells(
    source: Path | pd.DataFrame, options: ReadOptions, places: Iterable[tuple[int, int]]
) -> set[tuple[int, int]]:
    """Of these (line, place), those that hold nothing. No other cell is ever filled.

    A table also shows as empty an error, a formula that gives no text, and merged cells.
    """
    sheet = _open(source, options)
    return {place for place in places if sheet.is_empty(*place)}


def filled_frame(
    source: Path | pd.DataFrame, options: ReadOptions, cells: Sequence[FilledCell]
) -> pd.DataFrame:
    """A filled copy of a DataFrame, or a file's filled rows as text under its header."""
    if isinstance(source, pd.DataFrame):
        frame = FrameSheet(source)
        return frame.filled_frame(_in_empty(frame, cells))
    sheet = _open(source, options)
    rows = sheet.rows()
    for cell in _in_empty(sheet, cells):
        rows[cell.line][cell.place] = cell.text
    table = read_table(source, options, TextReader(options.encoding, []))
    names, body = split_header(table, "catalogue", options.asked, (), [])
    width = len(names) or table.codes.shape[1]
    return pd.DataFrame([rows[line][:width] for line in body.lines], columns=names or None)


def check_writable(source: Path | pd.DataFrame, options: ReadOptions, out: Path) -> None:
    """Raise whatever `write_filled` would, as far as it does not depend on the cells."""
    _check_place(source, out)
    if _keeps_format(source, out):
        _open(source, options).filled([], format_of(out))
    else:
        check_fits(_open(source, options), out)


def write_filled(
    source: Path | pd.DataFrame, options: ReadOptions, cells: Sequence[FilledCell], out: Path
) -> None:
    """Write the source to `out`, with those of the cells that are writable."""
    _check_place(source, out)
    keeps_format = _keeps_format(source, out)
    sheet = _open(source, options)
    cells = _in_empty(sheet, cells)
    content = sheet.filled(cells, format_of(out)) if keeps_format else convert(sheet, cells, out)
    if out.suffix.lower() == ".gz":
        content = gzip.compress(content, compresslevel=6, mtime=0)
    with writing(out):
        if isinstance(source, Path) and _ending(source) == _ending(out) and not cells:
            content = source.read_bytes()  # Packing anew would give other bytes.
        write_atomically(out, content)


def refuse_the_source(source: Path | pd.DataFrame, out: Path) -> None:
    """Raise if `out` is the source's own file, by whatever link or spelling."""
    if isinstance(source, Path) and out.exists() and source.exists() and out.samefile(source):
        raise InputError(f"{out} is the sheet itself, which is never overwritten. Change --out.")


def _open(source: Path | pd.DataFrame, options: ReadOptions) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return FrameSheet(source)
    form = format_of(source)
    if form in (".sif", *UNREADABLE):
        raise InputError(f"{source}: {form} files cannot be filled. Save it as .xlsx or .csv.")
    if form in WORKBOOKS:
        return WorkbookSheet.read(source, options)
    if form == ".parquet":
        return ParquetSheet(source)
    return (JsonLinesSheet if form in JSON_LINES else DelimitedSheet)(source, options)


def _in_empty(sheet: Sheet, cells: Sequence[FilledCell]) -> list[FilledCell]:
    """One for each place, in the sheet's order, and spelt as a list where its column is."""
    by_place = {cell[:2]: cell for cell in cells if cell.values and sheet.is_empty(*cell[:2])}
    of_lists = {cell.place for cell in by_place.values() if cell.separator == "\n"}
    rows = sheet.rows().values() if of_lists else ()
    quotes = {place: list_quote(row[place] for row in rows) for place in of_lists}
    return sorted(cell._replace(quote=quotes.get(cell.place, "")) for cell in by_place.values())


def _ending(path: Path) -> tuple[str, str]:
    return format_of(path), path.suffix.lower()


def _keeps_format(source: Path | pd.DataFrame, out: Path) -> bool:
    """Whether the source's own `Sheet` writes `out`, rather than `convert`."""
    form = ".parquet" if isinstance(source, pd.DataFrame) else format_of(source)
    own = [form, ".xlsx"] if form in WORKBOOKS else [form]
    if format_of(out) not in (*own, *CONVERTED):
        choices = ", ".join(filter(None, dict.fromkeys([*own, *CONVERTED])))
        raise InputError(f"This sheet cannot be written as {out.name}. Choose among {choices}.")
    return format_of(out) in own


def _check_place(source: Path | pd.DataFrame, out: Path) -> None:
    with writing(out):
        if out.is_dir():
            raise InputError(f"{out} is a folder. Name a file with --out.")
        refuse_the_source(source, out)
        tempfile.TemporaryFile(dir=out.parent).close()
