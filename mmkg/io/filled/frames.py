"""Filling a DataFrame or a Parquet file."""

import io
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mmkg.errors import InputError, first_line
from mmkg.io.filled.sheet import FilledCell, Sheet, by_column, is_blank, typed
from mmkg.io.formats import as_text, frame_columns, read_parquet
from mmkg.io.text_files import read_bytes

_WRONG_TYPE = (TypeError, ValueError, OverflowError, pa.ArrowException)


class FrameSheet(Sheet):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.columns, self.is_named = frame_columns(frame)
        self.first = len(self.columns) - frame.shape[1]  # The index comes before, and stays.
        self.contents = cache(lambda place: list(self.columns[place][1]))

    def is_empty(self, line: int, place: int) -> bool:
        is_inside = 0 < line <= len(self.frame) and self.first <= place < len(self.columns)
        return is_inside and is_blank(self.contents(place)[line - 1])

    def rows(self) -> dict[int, list[str]]:
        texts = ([name, *map(as_text, column)] for name, column in self.columns)
        rows = enumerate(map(list, zip(*texts, strict=True)))
        return {line: row for line, row in rows if line or self.is_named}

    def filled_frame(self, cells: Sequence[FilledCell]) -> pd.DataFrame:
        frame = self.frame.copy()
        for place, own in by_column(cells).items():
            column = self.columns[place][1]
            new = _like(column, typed(column, own, column.dtype.kind not in "iufb"))
            joined = pd.concat([column.astype(new.dtype), new]).iloc[_order(len(column), own)]
            frame.isetitem(place - self.first, joined.set_axis(frame.index))
        return frame

    def filled(self, cells: Sequence[FilledCell], form: str) -> bytes:
        try:
            return bytes(self.filled_frame(cells).to_parquet())
        except _WRONG_TYPE as error:
            problem = f"The DataFrame does not fit a Parquet file: {first_line(error)}."
            raise InputError(f"{problem} Write a .csv or .xlsx file.") from error


class ParquetSheet(FrameSheet):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.stored, frame = read_parquet(path)
        super().__init__(frame)

    def filled(self, cells: Sequence[FilledCell], form: str) -> bytes:
        table, about = self.stored, self.stored.schema.pandas_metadata or {}
        index = about.get("index_columns", [])
        places = [at for at, name in enumerate(table.column_names) if name not in index]
        for place, own in by_column(cells).items():
            at = places[place - self.first]
            field, column = table.field(at), self._filled_column(table, at, own)
            table = table.set_column(at, field.with_type(column.type), column)
            for entry in about.get("columns", []) if column.type != field.type else []:
                if entry.get("field_name") == field.name:  # pandas would cast it to the old type.
                    entry.update(pandas_type="object", numpy_type="object", metadata=None)
        metadata = {**(self.stored.schema.metadata or {}), b"pandas": json.dumps(about)}
        table = table.replace_schema_metadata(metadata if about else self.stored.schema.metadata)
        pq.write_table(table, content := io.BytesIO(), compression=self._compression())
        return content.getvalue()

    def _filled_column(self, table: pa.Table, at: int, cells: list[FilledCell]) -> pa.Array:
        column, kind = table[at], table.field(at).type
        contents = column.to_pylist()
        is_list = hasattr(kind, "value_field")
        inner = getattr(kind, "value_type", kind)
        is_text = pa.types.is_null(inner) or not pa.types.is_primitive(inner)
        # An empty list shows that the cells are lists, even if all of them are null.
        new = typed([*contents, *[[]] * is_list], cells, is_text)
        try:
            joined = pa.concat_arrays([*column.chunks, pa.array(new, kind)])
        except _WRONG_TYPE as error:
            if not all(map(is_blank, contents)):
                problem = f"{self.path}: {table.field(at).name!r} holds only {kind}"
                cure = "Write a .csv or .xlsx file."
                raise InputError(f"{problem} ({first_line(error)}). {cure}") from error
            # A column without values has no type worth keeping.
            joined = pa.array([*contents, *new], from_pandas=True)
        return joined.take(_order(len(column), cells))

    def _compression(self) -> str:
        about = pq.read_metadata(io.BytesIO(read_bytes(self.path, has_lines=False)))
        name = about.row_group(0).column(0).compression if about.num_row_groups else "NONE"
        return name.replace("UNCOMPRESSED", "NONE").removesuffix("_RAW")


def _order(rows: int, cells: Sequence[FilledCell]) -> np.ndarray:
    """Where each row's content is, once the cells' contents follow those of the column."""
    order = np.arange(rows)
    order[[cell.line - 1 for cell in cells]] = rows + np.arange(len(cells))
    return order


def _like(column: pd.Series, contents: list[Any]) -> pd.Series:
    """The contents in the column's dtype, or as objects if that would change them."""
    objects, dtype = pd.Series(contents, dtype=object), column.dtype
    try:
        if isinstance(dtype, pd.CategoricalDtype):
            new = [
                content for content in dict.fromkeys(contents) if content not in dtype.categories
            ]
            dtype = column.cat.add_categories(new).dtype if new else dtype
        cast = pd.Series(contents, dtype=dtype)
    except _WRONG_TYPE:
        return objects
    return cast if [*map(as_text, cast)] == [*map(as_text, contents)] else objects
