"""Splitting separated text into rows of cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmkg.errors import InputError
from mmkg.io.columns import TITLE_ROWS, is_header
from mmkg.io.text_files import MAX_LINE_BYTES

SAMPLE_LINES = 500
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n')
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"\t\n]|"")*+)"(?![^\t\n])')
_QUOTED_CELL_OVER_LINES = re.compile(r'(?<![^\t\n])"((?:[^"\t]|"")*+)"(?![^\t\n])')
_NEEDS_QUOTES = re.compile(r'[",;\n]|^\s|\s$|^$')


def lines_of(text: str) -> Iterator[str]:
    """Not `splitlines`, which also splits at characters that an id may hold."""
    return (match.group() for match in re.finditer(r"[^\n]*\n|[^\n]+", text))


def choose_separator(path: Path, text: str, least_cells: int, hint: str | None) -> str:
    """The separator under which most lines are rows of one width, at least `least_cells`."""
    sample = list(itertools.islice(filter(str.strip, lines_of(text)), SAMPLE_LINES))
    if 2 * sum("\t" in line.strip() for line in sample) >= len(sample):
        return "\t"

    def merit(separator: str) -> tuple[bool, int, int]:
        rows = list(_reader(iter(sample), separator, strict=False))
        wide = [row for row in rows if len(row) >= max(least_cells, 2)]
        has_header = any(map(is_header, wide[:TITLE_ROWS]))
        widths = Counter(map(len, wide))
        # Split at the wrong separator, quoted cells keep their quotes.
        quotes = sum(cell.count('"') for row in rows for cell in row)
        return has_header, max(widths.values(), default=0), -quotes

    merits = {separator: merit(separator) for separator in "\t,;|"}
    best, second = sorted(merits, key=merits.__getitem__, reverse=True)[:2]
    has_header, full_rows, _ = merits[best]
    if least_cells == 1 and not has_header and full_rows < len(sample):
        return "\t"
    if not full_rows:
        return next((mark for mark in "\t,;|" if mark in sample[0]), " ")
    if merits[best] == merits[second]:
        if hint:
            return hint
        raise InputError(
            f"{path} splits into columns at {best!r} and equally well at {second!r}. "
            "Add a header row, or name the separator with --separator."
        )
    return best


def delimited_rows(
    path: Path, text: str, separator: str | None, of_facts: bool
) -> tuple[str, Iterator[tuple[int, list[str]]]]:
    """The separator, and each row with the line that it starts on.

    A given `separator` holds for facts. In other tables, which may differ, it only settles a doubt.
    """
    if stated := _EXCEL_HINT.match(text):
        separator, text = stated.group(1), text[stated.end() - 1 :]
    elif not (separator and of_facts):
        separator = choose_separator(path, text, 3 if of_facts else 1, hint=separator)
    return separator, _split(path, text, separator, of_facts)


def _split(
    path: Path, text: str, separator: str, of_facts: bool
) -> Iterator[tuple[int, list[str]]]:
    if separator == "\t" and not _was_written_with_quoting(text, over_lines=not of_facts):
        yield from enumerate((line.split("\t") for line in lines_of(text)), 1)
        return
    reader = _reader(lines_of(text), separator, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quoted cell does not end where it should ({error}). "
            'Quote the whole cell, and write a quote inside it twice ("").'
        ) from error


def _reader(lines: Iterator[str], separator: str, strict: bool) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _was_written_with_quoting(text: str, over_lines: bool) -> bool:
    """Whether the quotes in tab-separated text are a program's, rather than part of the cells.

    A program leaves no stray quote, and quotes either every text or just the cells that need it.
    """
    if '"' not in text:
        return False
    pattern = _QUOTED_CELL_OVER_LINES if over_lines else _QUOTED_CELL
    unquoted = pattern.sub("", text)
    if '"' in unquoted:
        return False
    quotes_all_text = not re.search(r"[^\s\d.,eE+-]", unquoted.replace("NA", ""))
    return quotes_all_text or all(map(_NEEDS_QUOTES.search, pattern.findall(text)))
