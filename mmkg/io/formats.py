"""A file of any format, or a DataFrame, as a table."""

import datetime
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmkg.errors import InputError, first_line
from mmkg.io.delimited import read_delimited
from mmkg.io.options import ReadOptions, several
from mmkg.io.tables import MAX_CELLS, Table
from mmkg.io.text_files import TextReader, check_size, format_of, read_bytes

WORKBOOKS = (".xlsx", ".xlsm")
JSON_LINES = (".jsonl", ".ndjson", ".json")
UNREADABLE = (".xls", ".ods", ".numbers")
DELIMITED = (".tsv", ".csv", ".txt", ".tab")
TABLE_FORMATS = (*DELIMITED, ".sif", ".parquet", *WORKBOOKS, *JSON_LINES, *UNREADABLE)


def read_table(path: Path, options: ReadOptions, reader: TextReader, facts: bool = False) -> Table:
    form = format_of(path)
    if form in UNREADABLE:
        raise InputError(f"{path}: {form} files cannot be read. Save it as .xlsx or .csv.")
    if form in WORKBOOKS:
        from mmkg.io.workbook import read_sheet

        rows = read_sheet(path, several(options.sheet), 2 + facts, reader.warnings)
        return frame_table(pd.DataFrame(rows, dtype=object), str(path))
    if form == ".parquet":
        return frame_table(read_parquet(path)[1], str(path))
    if form in JSON_LINES:
        return frame_table(read_json_lines(path, reader.read(path)), str(path))
    if form == ".sif":
        return _sif(path, reader.read(path))
    return read_delimited(path, reader.read(path), options.delimiter, facts)


def frame_columns(frame: pd.DataFrame) -> tuple[list[tuple[str, pd.Series]], bool]:
    """Each column with its name, and whether the names are a header.

    The index comes first, unless it only numbers the rows.
    """
    is_named = not all(type(n) is int or n == str(at) for at, n in enumerate(frame.columns))
    columns = [(str(name), frame.iloc[:, at]) for at, name in enumerate(frame.columns)]
    for at, name in reversed(list(enumerate(frame.index.names))):
        level = frame.index.get_level_values(at)
        is_count = level.equals(pd.RangeIndex(len(frame))) or not (is_named or frame.shape[1] < 3)
        if name not in frame.columns and (name is not None or not is_count):
            columns.insert(0, ("" if name is None else str(name), level.to_series()))
    return columns, is_named


def frame_table(frame: pd.DataFrame, source: str = "the DataFrame") -> Table:
    """The header is line 0, and the rows count from 1."""
    columns, is_named = frame_columns(frame)
    parts = []
    for name, column in columns or [("", pd.Series(index=frame.index))]:
        if column.dtype.kind in "iu" or pd.api.types.infer_dtype(column) == "string":
            texts = pa.chunked_array(pa.array(column)).cast(pa.large_string()).fill_null("").chunks
        else:
            texts = [pa.array(map(as_text, column), pa.large_string())]
        parts += [pa.array([name * is_named], pa.large_string()), *texts]
    offsets = np.arange(max(len(columns), 1) + 1) * (len(frame) + 1)
    cells = pa.LargeListArray.from_arrays(offsets, pa.concat_arrays(parts))
    return Table.of(source, cells, True, lines=np.arange(len(frame) + 1), has_header=is_named)


def as_text(value: Any) -> str:
    """A typed cell as a person would have typed it."""
    match value:
        case str():
            return value
        # A line for each value: a list of pictures is understood so, and no id can be one.
        case list() | tuple() | np.ndarray():
            return "\n".join(map(as_text, value))
        case dict():
            return as_text(list(value.items()))
        case _ if pd.isna(value):
            return ""
        case float() if value.is_integer():
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)


def read_json_lines(path: Path, text: str) -> pd.DataFrame:
    # Numbers stay as written.
    decode, rows = json.JSONDecoder(parse_int=str, parse_float=str).decode, []
    for line, content in enumerate(text.split("\n"), 1):
        try:
            rows.append(row := decode(content.strip("\ufeff \t") or "{}"))
            is_flat = type(row) is list and not {dict, list} & {*map(type, row)}
            if not (is_flat or type(row) is dict):
                raise ValueError("it is no single row")
        except (ValueError, RecursionError) as error:
            cure = "JSON Lines has one whole object on each line."
            raise InputError(f"{path}, line {line}: {first_line(error)}. {cure}") from error
    return pd.json_normalize([dict(enumerate(own)) if type(own) is list else own for own in rows])


def _sif(path: Path, text: str) -> Table:
    """Cytoscape's lines: a node alone, or a source, a relation and any number of targets."""
    rows, lines, separator = [["head", "relation", "tail", "id"]], [0], "\t" in text and "\t"
    for line, content in enumerate(text.split("\n"), 1):
        cells = content.strip().split(separator or None)
        own = [[*cells[:2], tail] for tail in cells[2:] if tail] or [cells]
        rows += own if len(cells) > 1 else [["", "", "", *cells]]
        lines += [line] * len(own)
    return Table.of(str(path), rows, lines=lines, has_header=True)


def read_parquet(path: Path) -> tuple[pa.Table, pd.DataFrame]:
    """The table as it is stored, and as pandas shows it."""
    try:
        content = io.BytesIO(read_bytes(path, has_lines=False))
        about = pq.read_metadata(content)
        groups = map(about.row_group, range(about.num_row_groups))
        check_size(path, sum(group.total_byte_size for group in groups))
        if about.num_rows * about.num_columns > MAX_CELLS:
            raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells.")
        # A repeated text is stored once. It stays so until we know what it would unpack to.
        packed = pq.ParquetFile(content, read_dictionary=range(about.num_columns)).read()
        chunks = (chunk for column in packed.columns for chunk in column.chunks)
        texts = (chunk for chunk in chunks if pa.types.is_dictionary(chunk.type))
        lengths = (pc.binary_length(own.dictionary).take(own.indices) for own in texts)
        check_size(path, sum(own.sum().as_py() or 0 for own in lengths))
        stored = pq.read_table(content)
        return stored, stored.to_pandas(integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {first_line(error)}.") from error
