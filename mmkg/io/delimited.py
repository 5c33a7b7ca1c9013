"""Separated text as a table."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmkg.errors import InputError
from mmkg.io.tables import Table
from mmkg.io.text_files import MAX_LINE_BYTES

SAMPLE_CHARACTERS, SAMPLE_LINES = 100_000, 100
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"\t\n]|"")*+)"(?![^\t\n])')
_QUOTED_CELL_OVER_LINES = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)"(?![^\t\n])')
# Quotes around a tab may be two stray ones, unless other separators stand beside them.
_QUOTED_TEXT = re.compile(r'"[^"\t]*"|(?<=[,;|])"[^"\n]*"(?=[,;|\n])')
NEEDS_QUOTES = re.compile(r'[",;\t\n]|^\s|\s$|^$')


class Dialect(NamedTuple):
    separator: str
    has_quoting: bool
    """Whether a quote that starts a cell encloses it, rather than being part of it."""
    has_bare_na: bool
    """R quotes every text, so a bare NA among them is its empty cell."""


def find_dialect(
    path: Path, text: str, separator: str | None, of_facts: bool
) -> tuple[Dialect, str]:
    """The dialect, and the text without Excel's hint at it.

    A given `separator` holds for facts. In other tables it only settles a doubt.
    """
    text = text.replace("\n\ufeff", "\n")  # Files that were joined have a mark before each part.
    if stated := _EXCEL_HINT.match(text):
        separator, text = stated.group(1), text[stated.end() - 1 :]
    elif not (separator and of_facts):
        separator = _find_separator(text, " " if of_facts else "\t") or separator
    if not separator:
        raise InputError(f"{path}: its separator is unsure. Name it with --separator.")
    has_quoting = separator != "\t" or '"' not in text
    has_quoting = has_quoting or _was_written_with_quoting(text, not of_facts)
    has_bare_na = f"{separator}NA" in text and bool(re.match(r'("[^"\n]*".)+"[^"\n]*"\n', text))
    return Dialect(separator, has_quoting, has_quoting and has_bare_na), text


def read_delimited(path: Path, text: str, separator: str | None, of_facts: bool) -> Table:
    dialect, text = find_dialect(path, text, separator, of_facts)
    separator = dialect.separator
    # Where the comma is the decimal mark, it does not separate cells.
    decimal = "." if separator == "," else None
    if '"' in text and dialect.has_quoting:
        rows, lines = _quoted_rows(path, text, dialect)
        return Table.of(str(path), rows, lines=lines, decimal=decimal)
    content = pa.py_buffer(text.encode())
    ends = pa.py_buffer(np.array([0, content.size - text.endswith("\n")]))
    rows = pc.split_pattern(pa.LargeStringArray.from_buffers(1, ends, content), "\n").flatten()
    if separator == " ":
        rows = pc.replace_substring_regex(pc.ascii_trim_whitespace(rows), " +", " ")
    rows = pc.split_pattern(rows, separator)
    return Table.of(str(path), rows, decimal=decimal)


def _find_separator(text: str, default: str) -> str | None:
    """CleverCSV's choice among the marks that many rows have. Tabs, rare within cells, go first."""
    sample = "\n".join(text[:SAMPLE_CHARACTERS].split("\n")[:SAMPLE_LINES])
    rows = list(filter(str.strip, _QUOTED_TEXT.sub("x", sample).split("\n")))
    marks = [mark for mark in "\t,;|" if 3 * sum(mark in row for row in rows) > len(rows)]
    if len(marks) < 2 or "\t" in marks:
        return [*marks, default][0]
    import clevercsv  # Slow to import, and seldom needed.

    dialect = clevercsv.Detector().detect(sample, delimiters=marks, method="consistency")
    is_tied = all(len({row.count(mark) for mark in marks}) == 1 for row in rows)
    return dialect.delimiter if dialect and not is_tied else None


def _quoted_rows(path: Path, text: str, dialect: Dialect) -> tuple[list, list[int]]:
    separator = dialect.separator
    if dialect.has_bare_na:
        inner = f"[^\n{re.escape(separator)}]"
        text = re.sub(rf'("[^"]*")|(?<!{inner})NA(?!{inner})', r"\1", text)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, lines = [], [1]
    try:
        for row in reader:
            rows.append(tuple(row))  # Lists would keep the garbage collector busy.
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {lines[-1]}: a quoted cell does not end where it should ({error}). "
            'Quote the whole cell, and write a quote inside it twice ("").'
        ) from error
    return rows, lines[:-1]


def _was_written_with_quoting(text: str, over_lines: bool) -> bool:
    """Whether the quotes in tab-separated text are a program's, rather than part of the cells.

    A program leaves no stray quote, and quotes either every text or just the cells that need it.
    """
    pattern = _QUOTED_CELL_OVER_LINES if over_lines else _QUOTED_CELL
    if '"' in (unquoted := pattern.sub("", text)):
        return False
    quotes_all_text = not re.search(r"[^\s\d.,eE+-]", re.sub("NA|TRUE|FALSE", "", unquoted))
    return quotes_all_text or all(map(NEEDS_QUOTES.search, pattern.findall(text)))
