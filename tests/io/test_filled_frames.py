import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmkg.errors import InputError
from mmkg.io.filled import check_writable, filled_frame, writable_cells
from tests.filling import OPTIONS, assert_round_trip, cell, cells_of, fill

GRADES = pd.CategoricalDtype(["low", "unused", "high"], ordered=True)
DAY = pd.Timestamp("2024-05-01")
# A column's first cell, its dtype, the values for its second cell, and what that then holds.
COLUMNS = {
    "text": ("red", "str", ["blue"], "blue"),
    "digits": ("007", object, ["12"], "12"),
    "set": ("a; b", "string", ["b", "c"], "b; c"),
    "category": ("high", GRADES, ["low"], "low"),
    "codes": (3, "Int8", ["3"], 3),
    "other code": (3, "Int64", ["4"], 4),
    "floats": (0.1, "float32", [str(float(np.float32(0.1)))], 0.1),
    "truth": (False, "boolean", ["True"], True),
    "plain truth": (True, object, ["True"], True),
    "day": (DAY, "datetime64[ns]", ["2024-05-01"], DAY),
    "list": (["a"], object, ["b", "a"], ["b", "a"]),
    "list of codes": ([1, 2], object, ["2"], [2]),
    "all missing": (np.nan, float, ["7"], 7.0),
}


def frame_of(first, second, dtype):
    index = pd.Index(["w", "w", "v"], name="sku")
    column = pd.Series([first, second, None], index, dtype=dtype)
    return pd.DataFrame({"n": [1, 2, 3], "a": column.array}, index).astype({"a": column.dtype})


@pytest.mark.parametrize("name", COLUMNS)
def test_a_frame_and_a_parquet_file_keep_their_types(tmp_path, name):
    first, dtype, values, expected = COLUMNS[name]
    frame, cells = frame_of(first, None, dtype), [cell(2, 2, *values)]
    after = frame_of(first, expected, dtype)
    pd.testing.assert_frame_equal(filled_frame(frame, OPTIONS, cells), after)
    pd.testing.assert_frame_equal(frame, frame_of(first, None, dtype))
    frame.to_parquet(source := tmp_path / "in.parquet", compression="zstd")
    after.to_parquet(tmp_path / "after.parquet")
    for given in (frame, source):
        out = fill(given, cells, tmp_path / "out.parquet")
        assert pq.read_table(out).equals(pq.read_table(tmp_path / "after.parquet"))
    assert pq.read_metadata(out).row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize("dtype", [float, "Int64", "boolean", object, "category"])
@pytest.mark.parametrize("value", ["red", "007"])
def test_a_column_without_values_takes_text(tmp_path, dtype, value):
    frame, cells = frame_of(None, None, dtype), [cell(2, 2, value)]
    assert filled_frame(frame, OPTIONS, cells)["a"].dropna().tolist() == [value]
    frame.to_parquet(source := tmp_path / "in.parquet")
    assert_round_trip(source, cells, tmp_path / "out.parquet")


def test_lists_keep_their_kind():
    for first in [("a",), np.array(["a"], object)]:
        filled = filled_frame(frame_of(first, None, object), OPTIONS, [cell(2, 2, "a", "b")])
        assert type(filled["a"].iloc[1]) is type(first)
    lists = pd.ArrowDtype(pa.list_(pa.string()))
    filled = filled_frame(frame_of(["a"], [], lists), OPTIONS, [cell(2, 2, "a", "b")])
    pd.testing.assert_frame_equal(filled, frame_of(["a"], ["a", "b"], lists))


def test_a_new_category_is_added_last():
    filled = filled_frame(frame_of("low", None, GRADES), OPTIONS, [cell(2, 2, "top")])
    assert filled["a"].cat.categories.tolist() == ["low", "unused", "high", "top"]


def test_text_among_numbers_changes_none_of_them(tmp_path):
    frame, cells = frame_of(2**60 + 1, None, "Int64"), [cell(2, 2, "x")]
    assert filled_frame(frame, OPTIONS, cells)["a"].tolist()[:2] == [2**60 + 1, "x"]
    frame.to_parquet(source := tmp_path / "in.parquet")
    with pytest.raises(InputError, match="'a' holds only int64"):
        fill(source, cells, tmp_path / "out.parquet")


def test_only_empty_cells_outside_the_index_are_writable():
    frame = pd.DataFrame({"a": ["#N/A", " ", None, "x"]}, pd.Index([None, *"bcd"], name="id"))
    places = [(line, place) for line in range(6) for place in range(3)]
    assert writable_cells(frame, OPTIONS, places) == {(2, 1), (3, 1)}


@pytest.mark.parametrize("out", ["out.csv", "out.tsv", "out.xlsx"])
def test_a_frame_goes_to_other_formats(tmp_path, out):
    frame = frame_of("a,\tb", None, object)
    cells = cells_of(fill(frame, [cell(2, 2, "é\tb")], tmp_path / out))
    expected = cells_of(frame) | {(2, 2): "é\tb"}
    assert cells == {(line + 1, place): text for (line, place), text in expected.items()}


def test_a_frame_that_parquet_cannot_hold_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="does not fit a Parquet file"):
        check_writable(frame_of("a", 1, object), OPTIONS, tmp_path / "out.parquet")
