"""The round trip that every writer of filled sheets must make."""

import pandas as pd

from mmkg.io.filled import FilledCell, check_writable, write_filled
from mmkg.io.formats import frame_table, read_table
from mmkg.io.options import ReadOptions
from mmkg.io.text_files import TextReader

OPTIONS = ReadOptions()


def cell(line, place, *values, separator="; ", note="97% sure"):
    return FilledCell(line, place, values, separator, note)


def table_of(source, options=OPTIONS):
    if isinstance(source, pd.DataFrame):
        return frame_table(source)
    return read_table(source, options, TextReader(options.encoding, []))


def cells_of(source, options=OPTIONS):
    """What the reader finds, by line and place."""
    table = table_of(source, options)
    rows = zip(table.lines.tolist(), table.rows(), strict=True)
    return {(line, place): text for line, row in rows for place, text in enumerate(row) if text}


def fill(source, cells, out, options=OPTIONS):
    check_writable(source, options, out)
    write_filled(source, options, cells, out)
    return out


def assert_round_trip(source, cells, out, options=OPTIONS):
    expected = cells_of(source, options) | {own[:2]: own.text for own in cells}
    assert cells_of(fill(source, cells, out, options), options) == expected
