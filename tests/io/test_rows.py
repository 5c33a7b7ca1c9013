"""Which rows are facts, which are false, and which are neither."""

import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.io.export import write_facts
from tests.graphs import SHOP, grouped_facts, named, write_rows

HEADER = ("head", "relation", "tail")
FALSE = [("jug", "made from", "tin"), ("tray", "ships to", "Rom")]


def load(tmp_path, rows, separator=",", **options):
    return mmkg.load_dataset(write_rows(tmp_path / "triples.csv", rows, separator), **options)


def workbook(path, rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for span in merged:
        book.active.merge_cells(span)
    book.save(path)
    return path


def with_stored_values(path, value):
    """As a spreadsheet program would have saved it."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text.replace("<v />", value).replace("<v></v>", value))
    return path


@pytest.mark.parametrize(
    ("name", "true", "false"),
    [
        ("label", "1", "0"),
        ("Label", "1.0", "-1.0"),
        ("label", "", "0"),
        ("is_true", "TRUE", "FALSE"),
        ("label", "correct", "incorrect"),
        ("negated", "NA", "True"),
        ("negated", "false", "true"),
        ("qualifier", "enables", "NOT|enables"),
        (None, "1", "-1"),
    ],
)
def test_a_marked_row_is_a_false_fact(tmp_path, name, true, false):
    rows = [*((*fact, true) for fact in SHOP), *((*fact, false) for fact in FALSE)]
    data = load(tmp_path, [*[(*HEADER, name)] * bool(name), *rows])
    assert (named(data), named(data, data.false_facts)) == (sorted(SHOP), FALSE)
    assert mmkg.inspect(data)["false_facts"] == 2


def test_columns_by_number_do_not_hide_a_label(tmp_path):
    rows = [*((*fact, "1") for fact in SHOP), *((*fact, "-1") for fact in FALSE)]
    assert named(load(tmp_path, rows, columns="1,2,3")) == sorted(SHOP)


def test_a_label_that_is_neither_is_refused_and_an_empty_one_reported(tmp_path):
    rows = [(*HEADER, "label"), *((*fact, "1") for fact in SHOP), (*FALSE[0], "0")]
    with pytest.raises(mmkg.InputError, match="line 10, 'label' is neither true nor false"):
        load(tmp_path, [*rows, (*FALSE[1], "maybe")])
    data = load(tmp_path, [*rows, (*FALSE[1], "")])
    assert (named(data), len(data.false_facts)) == (sorted(SHOP), 1)
    assert data.warnings[0].endswith("at line 10.")


@pytest.mark.parametrize("labels", [("1", "0", "0.5", "0.8"), ("SUPPORTS", "REFUTES")])
def test_a_label_in_unknown_terms_is_not_passed_over(tmp_path, labels):
    rows = [(*fact, labels[n % len(labels)]) for n, fact in enumerate(SHOP)]
    with pytest.raises(mmkg.InputError, match="which facts are true"):
        load(tmp_path, [(*HEADER, "label"), *rows])


def test_a_bare_na_among_quoted_cells_is_empty(tmp_path):
    rows = [[f'"{cell}"' for cell in row] for row in (HEADER, ("a", "in", "NA"), ("b", "in"))]
    rows[-1].append("NA")
    assert named(load(tmp_path, rows)) == [("a", "in", "NA")]


def test_a_relation_with_false_facts_alone_is_not_learned(tmp_path):
    rows = [(*HEADER, "label"), *((*fact, "1") for fact in SHOP), ("jug", "aa", "tin", "0")]
    assert load(tmp_path, rows).graph.relations.ids[-1] == "aa"


@given(st.randoms(), st.sampled_from([(",", "."), (";", ",")]))
def test_each_fact_keeps_its_weight(tmp_path, random, marks):
    weights = {fact: random.randrange(1, 64) / 4 for fact in grouped_facts(12)}
    rows = [(*fact, str(weight).replace(".", marks[1])) for fact, weight in weights.items()]
    random.shuffle(rows)
    data = load(tmp_path, [(*HEADER, "confidence"), ("a", "b", "", "1"), *rows], marks[0])
    for facts in map(data.facts, data.splits):
        for at in range(len(facts)):
            assert facts.weight[at] == weights[named(data, facts[at].triples)[0]]


@pytest.mark.parametrize(
    "row",
    [("jug", "matches", cell) for cell in ("", " ", "#N/A", "#REF!", "#DIV/0!", "#NV", "#WERT!")]
    + [("", "matches", "jug"), ("jug", "#NAME?", "tin")],
)
def test_a_row_with_an_empty_cell_is_left_out_and_reported(tmp_path, row):
    data = load(tmp_path, [HEADER, *SHOP[:3], row, *SHOP[3:]])
    assert (named(data), len(data.graph.entities)) == (sorted(SHOP), 6)
    assert data.warnings == [
        "1 row of triples.csv left out for an empty cell or an error, at line 5."
    ]


def test_heads_that_were_merged_cells_are_refused(tmp_path):
    rows = [(h if r == "colour" else "", r, t) for h, r, t in grouped_facts(3)]
    with pytest.raises(mmkg.InputError, match=r"line 3: .* merged"):
        load(tmp_path, [HEADER, *rows])


@pytest.mark.parametrize("row", [("a", "b", "r", "c", ""), ("a", "b", "r", "c", "seen")])
def test_a_row_wider_than_its_header_is_refused(tmp_path, row):
    with pytest.raises(mmkg.InputError, match=r"line 9: .* wider than the header"):
        load(tmp_path, [(*HEADER, "note"), *((*fact, "") for fact in SHOP), row])


def test_a_separator_at_the_end_of_each_row_is_harmless(tmp_path):
    rows = [(*HEADER, "note"), *((*fact, "", "") for fact in SHOP)]
    assert named(load(tmp_path, rows)) == sorted(SHOP)


@pytest.mark.parametrize("row", [("Total", "7"), ("TOTAL:", "3", "7 rows"), ("Sum", "", "7")])
def test_a_closing_total_is_no_fact(tmp_path, row):
    assert named(load(tmp_path, [HEADER, *SHOP, row])) == sorted(SHOP)


@pytest.mark.parametrize(
    ("row", "entities"),
    [
        (("Total", "", "18"), 6),
        (("Grand total", "4 items", "18"), 6),
        (("Yhteensä", "", "18"), 6),
        (("", "Total", "18"), 6),
        (("", "", "18"), 6),
        (("Total", "Total Energies", "18"), 7),
        (("vase", "", "9"), 7),
    ],
)
def test_a_closing_total_is_no_entity(tmp_path, row, entities):
    write_rows(tmp_path / "triples.tsv", SHOP)
    items = [("jug", "Jug", "3"), ("tray", "Tray", "8"), ("tin", "", "2"), ("clay", "", "5")]
    write_rows(tmp_path / "entities.csv", [("id", "name", "price"), *items, row], ",")
    data = mmkg.load_dataset(tmp_path)
    assert len(data.graph.entities) == entities
    assert data.graph["entity"].numbers.nansum() == 18 + (entities - 6) * int(row[2])


def test_a_whole_number_that_went_through_floats_is_the_same_entity(tmp_path):
    write_rows(tmp_path / "train.tsv", [(f"{n}", "next", f"{n + 1}.0") for n in range(1, 9)])
    write_rows(tmp_path / "test.tsv", [("9", "next", "007")])
    assert mmkg.load_dataset(tmp_path).graph.entities.ids == ["007", *"123456789"]


def test_ids_that_tell_spellings_apart_stay_as_written(tmp_path):
    facts = [("007", "next", "7"), ("7", "next", "7.0"), ("7.0", "next", "1.10")]
    assert named(load(tmp_path, facts)) == facts


@pytest.mark.parametrize("stored", ["<v />", "<v>0</v>"])
def test_a_formula_that_was_never_calculated_is_refused(tmp_path, stored):
    path = workbook(tmp_path / "a.xlsx", [HEADER, *SHOP, ("=A2", "=B2", "=C2")])
    with pytest.raises(mmkg.InputError, match="line 9: the formula in A9 has no stored value"):
        mmkg.load_dataset(with_stored_values(path, stored))


def test_a_formula_is_its_stored_value(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [HEADER, ("jug", "size", "=40+1")])
    assert named(mmkg.load_dataset(with_stored_values(path, "<v>41</v>"))) == [
        ("jug", "size", "41")
    ]


def test_merged_cells_hold_for_each_of_their_rows(tmp_path):
    rows = [("Wares",), HEADER, *SHOP]
    path = workbook(tmp_path / "a.xlsx", rows, "A1:C1", "A3:A4", "A5:A7", "A8:A9")
    assert named(mmkg.load_dataset(path)) == sorted(SHOP)


def test_a_workbooks_escaped_line_ends_are_no_part_of_a_text(tmp_path):
    workbook(tmp_path / "triples.xlsx", [HEADER, *((h, r, f"{t}_x000D_") for h, r, t in SHOP)])
    workbook(tmp_path / "entities.xlsx", [("id", "name"), ("jug", "Tall_x000D_\njug")])
    data = mmkg.load_dataset(tmp_path)
    assert named(data) == sorted(SHOP)
    assert "Tall jug" in data.graph.entities.names


def test_the_index_of_a_parquet_file_or_a_frame_is_a_column(tmp_path):
    facts = pd.DataFrame([(3, "next", 4), (4, "next", 5), (5, "next", 3)], columns=HEADER)
    for frame in (facts.set_index("head"), facts.set_index(["head", "relation"]), facts[::-1]):
        frame.to_parquet(tmp_path / "triples.parquet")
        assert named(mmkg.load_dataset(frame)) == named(mmkg.load_dataset(tmp_path))
        assert named(mmkg.load_dataset(frame)) == named(mmkg.load_dataset(facts))
    for index in (pd.RangeIndex(3, 6, name="id"), pd.Index(["3", "4", "5"]), pd.RangeIndex(3, 6)):
        pd.DataFrame({"name": ["c", "d", "e"]}, index).to_parquet(tmp_path / "entities.parquet")
        assert mmkg.load_dataset(tmp_path).graph.entities.names == ["c", "d", "e"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_what_complete_wrote_reads_back(tmp_path, shop, name):
    found = shop.complete(5, exclude_known="train").drop(columns="path")
    found["head"] = ["=1+1", "-5", "'=x", "'tis", "007"]
    write_facts(found, tmp_path / name)
    data = mmkg.load_dataset(tmp_path / name)
    assert named(data) == sorted(map(tuple, found[list(HEADER)].to_numpy()))
