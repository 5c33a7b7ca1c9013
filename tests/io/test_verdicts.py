from dataclasses import replace

import pandas as pd
import pytest

from mmkg.errors import InputError
from mmkg.graph.catalogue import Verdict
from mmkg.io.verdicts import fingerprints, read_verdicts
from tests.findings import FORMULA, ITEMS, catalogue_of

HEADER = "id,column,value,verdict\n"
NAMED = "id,name,column,value,verdict\n"
TABLES = Verdict("007", "kind", "Tables", True)


@pytest.fixture
def read(tmp_path):
    def read(text, catalogue=None, warnings=None):
        (tmp_path / "v.csv").write_text(text, "utf-8")
        warnings = [] if warnings is None else warnings
        return read_verdicts(tmp_path / "v.csv", catalogue or catalogue_of(), warnings)

    return read


def test_every_word_for_a_verdict_counts_in_any_case(read):
    yes = ["Accept", "YES", "y", "X", "ok", "True", "1", "1.0", "fine"]
    no = ["REJECT", "No", "n", "false", "0", "wrong"]
    rows = [f"007,colours,c{at},{word}\n" for at, word in enumerate([*yes, *no, ""])]
    assert [v.accepted for v in read(HEADER + "".join(rows))] == [w in yes for w in yes + no]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "7,kind,Tables,x\n7,kind,Tables,yes",
        "Verdict;Value;SKU;Column\nok; tables ;007;Kind\n;;008;kind\n",
        "My verdicts\n\n" + NAMED + "7.0,oak table,kind,Tables,1\n",
        NAMED + "007,Oak table (renamed),kind,Tables,1\n",
    ],
)
def test_a_file_as_people_type_it_is_read_in_the_sheets_spelling(read, text):
    assert read(text) == [TABLES]


@pytest.mark.parametrize("form", ["frame", "xlsx", "parquet"])
def test_other_formats_are_read_too(tmp_path, form):
    source = pd.DataFrame([[7, "kind", "Tables", True]], columns=HEADER.strip().split(","))
    if form != "frame":
        write = source.to_excel if form == "xlsx" else source.to_parquet
        write(source := tmp_path / f"v.{form}")
    assert read_verdicts(source, catalogue_of(), []) == [TABLES]


@pytest.mark.parametrize(
    ("column", "cell", "values"),
    [
        ("colours", "Red;pink ; ", ["red", "pink"]),
        ("colours", "red, blue", ["red", "blue"]),
        ("colours", "red, dark", ["red, dark"]),
        ("kind", "Seats; Tables", ["Seats; Tables"]),
    ],
)
def test_only_a_column_of_sets_is_split(read, column, cell, values):
    assert [v.value for v in read(f'{HEADER}007,{column},"{cell}",yes\n')] == values


def test_a_known_value_with_the_separator_in_it_stays_whole(read):
    catalogue = catalogue_of([*ITEMS, ("014", "Rug", (), ("tan; light",))])
    found = read(f'{HEADER}007,colours,"red; tan; light; pink",yes\n', catalogue)
    assert [v.value for v in found] == ["red", "tan; light", "pink"]


def test_items_that_share_an_id_are_not_taken_for_each_other(read):
    ids, text = ["A", "A (row 3)", "B"], NAMED + "A,Oak table,kind,Tables,y"
    assert read(text, replace(catalogue_of(ITEMS[:3]), ids=ids)) == [TABLES._replace(id="A")]
    swapped = replace(catalogue_of([ITEMS[1], ITEMS[0], ITEMS[2]]), ids=ids)
    assert read(NAMED + "B,Renamed,kind,Seats,y", swapped)
    with pytest.raises(InputError, match="the sheet was sorted"):
        read(text, swapped)


def test_the_mark_before_a_formula_is_taken_off(read):
    cell = FORMULA.replace('"', '""')
    found = read(f"{NAMED}'=9,'-Stool,kind,\"'{cell}\",yes\n'=9,,kind,''+1,no\n")
    assert found == [Verdict("=9", "kind", FORMULA, True), Verdict("=9", "kind", "'+1", False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "007,kind,Tables,yes\n008,kind,Seats,maybe", "line 3: 'maybe' is no verdict"),
        (HEADER + "007,kind,Tables,yes\n\n7,kind,tables,no", "line 4: .*rejected.* line 2 .*accep"),
        (HEADER + "007,kind,Tables,yes\n007,kind,Seats,yes", "line 3: 'Seats'.* line 2 'Tables'"),
        (HEADER + "007,kind,,yes", "line 2: the verdict has no value"),
        (HEADER + "4.00638E+12,kind,Seats,yes", "line 2: a spreadsheet has rounded"),
        (HEADER + "99,kind,Seats,yes\n007,about,x,no", "none of its verdicts fits"),
        (NAMED + "7,Another thing,kind,Seats,yes", "none of its verdicts fits"),
        ("id,column,value\n007,kind,Seats", "no column 'verdict'"),
        ("id,column,value,verdict,Verdict\n007,kind,Seats,y,n", "more than one column 'verdict'"),
        ("", "no column 'id'"),
    ],
)
def test_what_cannot_be_meant_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_what_the_sheet_lacks_and_new_values_are_reported(read):
    text = HEADER + "99,kind,Seats,y\n007,size,L,y\n007,kind,Tabels,y\n"
    assert read(text, warnings=(warnings := [])) == [TABLES._replace(value="Tabels")]
    assert "2 rows: '99' in 'kind', '007' in 'size'" in warnings[0]
    assert "1 new value: 'Tabels'" in warnings[1]


def test_the_name_tells_apart_ids_that_lost_their_zeros(read):
    catalogue = catalogue_of([*ITEMS, ("7", "Shelf", (), ()), ("08", "Rug", (), ())])
    assert read(NAMED + "7,Oak table,kind,Tables,y", catalogue) == [TABLES]
    with pytest.raises(InputError, match="'8' may be any of '008', '08'"):
        read(HEADER + "8,kind,Tables,y", catalogue)


def test_row_numbers_hold_only_in_the_same_order(read):
    text = NAMED + "row 2,Oak table,kind,Tables,y"
    assert read(text, catalogue_of(has_ids=False)) == [TABLES._replace(id="row 2")]
    with pytest.raises(InputError, match=r"line 2: row 2 .* the sheet was sorted"):
        read(text, catalogue_of(ITEMS[::-1], has_ids=False))


def test_rows_of_one_name_are_told_apart_by_their_content(read):
    small, large, edited = (("", "Shirt", (), (colour,)) for colour in ("red", "blue", "green"))
    before = catalogue_of([small, large], has_ids=False)
    text = f"fingerprint,{NAMED}{fingerprints(before)[0]},row 2,Shirt,kind,Tops,y"
    assert read(text, before) == [Verdict("row 2", "kind", "Tops", True)]
    with pytest.raises(InputError, match="the sheet was sorted"):
        read(text, catalogue_of([large, small], has_ids=False))
    with pytest.raises(InputError, match="changed rows are not known"):
        read(text, catalogue_of([edited, large], has_ids=False))
    assert read(text, catalogue_of([edited, *ITEMS, ITEMS[0]], has_ids=False))
