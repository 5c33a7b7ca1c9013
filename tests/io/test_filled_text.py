import csv
import gzip
import io
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmkg.errors import InputError
from mmkg.io.filled import check_writable, filled_frame, writable_cells, write_filled
from mmkg.io.options import ReadOptions
from tests.filling import OPTIONS, assert_round_trip, cell, cells_of, fill

WORDS = ["red", "grün", "a, b", '5" nail', "x;y", "12", "007", "-5 °C", "two\nlines", "NA"]


def saved(tmp_path, content, name="wares.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def filled(tmp_path, content, *cells, name="wares.csv", out=None, **options):
    out = tmp_path / (out or f"out-{name}")
    return fill(saved(tmp_path, content, name), cells, out, ReadOptions(**options)).read_bytes()


@settings(max_examples=150)
@given(
    rows=st.lists(st.lists(st.sampled_from(["", "", "", *WORDS]), min_size=2, max_size=2)),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
    has_final_end=st.booleans(),
    is_packed=st.booleans(),
    data=st.data(),
)
def test_the_bytes_are_those_that_the_sheets_own_program_would_write(
    tmp_path, rows, separator, quoting, end, encoding, has_final_end, is_packed, data
):
    def content():
        lines = [f"sep={separator}", "Wares", ""]
        for row in [["id", "colour", "size"], *([f"w{n}", *row] for n, row in enumerate(rows))]:
            csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerow(row)
            lines.append(text.getvalue().removesuffix("\r\n"))
        if separator == "\t" and quoting == csv.QUOTE_ALL:
            lines[1] = '"Wares"'
        return (end.join(lines) + end * has_final_end).encode(encoding)

    name, options = "wares.csv" + ".gz" * is_packed, ReadOptions(encoding="cp1252")
    source = saved(tmp_path, gzip.compress(content()) if is_packed else content(), name)
    out = tmp_path / f"out-{name}"
    assert fill(source, [], out, options).read_bytes() == source.read_bytes()
    lines = [line for (line, place), text in cells_of(source, options).items() if not place][2:]
    known = [word for row in rows for word in row if word and "\n" not in word] or ["red"]
    cells = []
    for line, row in zip(lines, rows, strict=True):
        for place in (at for at, word in enumerate(row) if not word and data.draw(st.booleans())):
            row[place] = data.draw(st.sampled_from(known))
            cells.append(cell(line, place + 1, row[place]))
    assert_round_trip(source, cells, out, options)
    assert (gzip.decompress(out.read_bytes()) if is_packed else out.read_bytes()) == content()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("id,a,b\n1,x,y\n2", "id,a,b\n1,x,y\n2,,red"),
        ("id,a,b\n1\n2,x\r\n3,x,y\r", "id,a,b\n1\n2,x,red\r\n3,x,y\r"),
        ("id, a, b\n1, x , y\n2,  x, \n", "id, a, b\n1, x , y\n2,  x, red\n"),
        ("id,a,b\n1,x,y\n\ufeff2,x,\n", "id,a,b\n1,x,y\n\ufeff2,x,red\n"),
        ('id,a,b\n1,x,y\n2,"p\r\nq",""\n', 'id,a,b\n1,x,y\n2,"p\r\nq",red\n'),
        ('"id","a","b"\n1,NA,"y"\n2,NA,NA\n', '"id","a","b"\n1,NA,"y"\n2,NA,"red"\n'),
        ('id\ta\tb\n1\t"x\ty\n2\t5"x\t\n', 'id\ta\tb\n1\t"x\ty\n2\t5"x\tred\n'),
    ],
)
def test_only_the_cell_changes(tmp_path, before, after):
    assert filled(tmp_path, before, cell(3, 2, "red")) == after.encode()


def test_a_set_is_quoted_where_it_holds_the_separator(tmp_path):
    content = filled(tmp_path, "id;a\n1;x\n2;\n", cell(3, 1, "x", 'y"'))
    assert content == b'id;a\n1;x\n2;"x; y"""\n'


def test_big_endian_text_stays_so(tmp_path):
    content = filled(tmp_path, "\ufeffid,a\n1,é\n2,\n".encode("utf-16-be"), cell(3, 1, "é"))
    assert content == "\ufeffid,a\n1,é\n2,é\n".encode("utf-16-be")


def test_a_letter_with_two_spellings_keeps_its_bytes(tmp_path):
    before = "id,a\n1,日本語の説明".encode("cp932") + b"\x87\x90\n2,"
    assert filled(tmp_path, before, cell(3, 1, "x"), encoding="cp932") == before + b"x"


def test_a_value_that_the_encoding_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot spell '赤'"):
        filled(tmp_path, "id,a\n1,grün\n2,\n".encode("cp1252"), cell(3, 1, "赤"), encoding="cp1252")
    assert [path.name for path in tmp_path.iterdir()] == ["wares.csv"]


def test_cells_that_hold_something_stay(tmp_path):
    source = saved(tmp_path, "id,a\n1,#N/A\n2,NA\n3,x\n4, \n")
    places = [(line, place) for line in range(8) for place in (1, 2)]
    assert writable_cells(source, OPTIONS, places) == {(5, 1)}
    out = fill(source, [cell(*place, "y") for place in places], tmp_path / "out.csv")
    assert out.read_text() == "id,a\n1,#N/A\n2,NA\n3,x\n4,y\n"


@pytest.mark.parametrize("out", ["out.csv", "out.tsv"])
@pytest.mark.parametrize(
    ("values", "written"),
    [
        (["-5 °C"], "-5 °C"),
        (["@home"], "@home"),
        (["=1+1"], "'=1+1"),
        (["=2+2"], "'=2+2"),
        (["-1+cmd|x"], "'-1+cmd|x"),
        (["=1+1", "a"], "a; =1+1"),
        (["@home", "=1+1"], "'@home; =1+1"),
    ],
)
def test_no_formula_is_made_that_the_sheet_did_not_have(tmp_path, out, values, written):
    source = saved(tmp_path, 'id,a\n1,"a; =1+1; -5 °C"\n2,@home\n3, =2+2\n4,\n5,b\n6,c\n')
    cells = cells_of(fill(source, [cell(5, 1, *values)], tmp_path / out))
    assert (cells[3, 1], cells[5, 1]) == ("@home", written)


def test_the_source_is_never_overwritten(tmp_path):
    source = saved(tmp_path, "id,a\n1,\n")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "soft.xlsx").symlink_to(source)
    (tmp_path / "here").symlink_to(tmp_path)
    os.link(source, tmp_path / "hard.csv")
    others = [
        "soft.csv",
        "soft.xlsx",
        "hard.csv",
        "here/wares.csv",
        f"../{tmp_path.name}/wares.csv",
    ]
    pairs = [(source, tmp_path / name) for name in others] + [(tmp_path / "soft.csv", source)]
    for given_, out in pairs:
        with pytest.raises(InputError, match="never overwritten"):
            check_writable(given_, OPTIONS, out)
        with pytest.raises(InputError, match="never overwritten"):
            write_filled(given_, OPTIONS, [cell(2, 1, "x")], out)
    assert source.read_text() == "id,a\n1,\n"


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("out.parquet", r"Choose among \.csv, \.tsv, \.xlsx"),
        ("out", "Choose among"),
        ("missing/out.csv", "Cannot write to"),
        (".", "is a folder"),
    ],
)
def test_refusals_come_before_the_work(tmp_path, out, message):
    with pytest.raises(InputError, match=message):
        check_writable(saved(tmp_path, "id,a\n1,\n"), OPTIONS, tmp_path / out)


def test_a_file_as_a_frame_has_its_header_and_text(tmp_path):
    source = saved(tmp_path, "Wares\n\nid,name,size\n007,Jug,1.50\n008,Cup\n009,Pot,#N/A\n")
    frame = filled_frame(source, OPTIONS, [cell(5, 2, "1.50"), cell(6, 2, "1.50")])
    assert frame.to_dict("list") == {
        "id": ["007", "008", "009"],
        "name": ["Jug", "Cup", "Pot"],
        "size": ["1.50", "1.50", "#N/A"],
    }


def test_json_lines_keep_types_lists_and_spelling(tmp_path):
    first = '{"id": 1, "size": 1.10, "ok": true, "tags": ["a", 7], "dim": {"unit": "cm"}}\r\n\r\n'
    before = first + '{"id": 2,  "size": null, "tags": [], "dim": {}}\r\n{"id":3,"dim":null}'
    values = [["1.10"], ["True"], ["7", "é"], ["cm"]]
    cells = [cell(line, at, *own) for line in (3, 4) for at, own in enumerate(values, 1)]
    assert filled(tmp_path, before, *cells, name="wares.jsonl").decode() == first + (
        '{"id": 2,  "size": 1.10, "tags": [7, "\\u00e9"], "dim": {"unit": "cm"}, "ok": true}\r\n'
        '{"id":3,"dim":{"unit": "cm"},"size":1.10,"ok":true,"tags":[7, "\\u00e9"]}'
    )


CONTENTS = st.sampled_from([None, "", "red", 'a "b", c: {d}', "é", 7, 2.5, False])


@given(st.lists(st.dictionaries(st.sampled_from("abc"), CONTENTS), min_size=1), st.booleans())
def test_json_lines_read_as_before_plus_the_cells(tmp_path, rows, as_arrays):
    rows = [{"id": f"w{n}", **row} for n, row in enumerate(rows)]
    lines = (json.dumps([*row.values()] if as_arrays else row) + "\n" for row in rows)
    source = saved(tmp_path, "".join(lines), "wares.jsonl")
    known = cells_of(source)
    values = {place: text for (line, place), text in known.items() if line}
    gaps = {(line, place) for line in range(1, len(rows) + 1) for place in values} - known.keys()
    assert writable_cells(source, OPTIONS, gaps | known.keys()) == gaps
    assert_round_trip(source, [cell(*at, values[at[1]]) for at in gaps], tmp_path / "out.jsonl")
