import io
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmkg.errors import InputError
from mmkg.graph.catalogue import Verdict
from mmkg.io.verdicts import read_verdicts
from mmkg.report import review_workbook as module
from mmkg.report.review_workbook import review_workbook
from tests.findings import FORMULA, ITEMS, MARKUP, catalogue_of, findings_of

EARLIER = ("=9", "kind", "Lights", False)


def opened(findings):
    return openpyxl.load_workbook(io.BytesIO(review_workbook(findings)))


@pytest.fixture
def edited(tmp_path):
    def edited(cells, findings=None, catalogue=None):
        findings = findings or findings_of()
        book = opened(findings)
        for place, value in cells.items():
            title, _, cell = place.rpartition("!")
            book[title or "suggestions"][cell] = value
        book.save(tmp_path / "a.xlsx")
        return set(read_verdicts(tmp_path / "a.xlsx", catalogue or findings.catalogue, []))

    return edited


def test_it_has_every_part_and_text_stays_text():
    book = opened(findings_of())
    assert book.sheetnames == ["suggestions", "doubts", "spellings", "accuracy", "earlier verdicts"]
    sheet = book["suggestions"]
    assert list(sheet.values)[2] == (
        *("007", "Oak table", "colours", "red; blue", None, None),
        *(0.8, "no", "green (5%)", "Like Desk.", "red; blue"),
    )
    assert (sheet["B4"].value, sheet["D5"].value) == (MARKUP, FORMULA)
    assert {cell.data_type for own in book for row in own for cell in row} == {"s", "n"}
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("C2", "A1:K5")
    [choice] = sheet.data_validations.dataValidation
    assert (choice.type, choice.formula1, str(choice.sqref)) == ("list", '"accept,reject"', "E2:E5")
    assert list(book["accuracy"].values)[1] == ("kind", 0.75, 0.25, 4, 1, 2)


def test_verdicts_come_back_from_all_its_sheets(edited):
    assert edited({"E3": "accept", "E5": "reject", "doubts!E2": "wrong"}) == {
        EARLIER,
        ("007", "colours", "red", True),
        ("007", "colours", "blue", True),
        ("=9", "kind", FORMULA, False),
        ("010", "colours", "green", False),
    }


@pytest.mark.parametrize("verdict", [None, "accept"])
@pytest.mark.parametrize("cell", ["D3", "F3"])
def test_a_typed_value_replaces_the_suggested_one(edited, cell, verdict):
    said = {"red": True, "green": True, "blue": False}
    expected = {EARLIER, *(("007", "colours", *pair) for pair in said.items())}
    assert edited({cell: "red; green", "E3": verdict}) == expected


def test_an_earlier_verdict_yields_to_a_new_one(edited):
    findings = findings_of(verdicts=[Verdict(*EARLIER), Verdict("=9", "kind", "Seats", True)])
    expected = {("=9", "kind", "Lights", True), ("=9", "kind", FORMULA, False)}
    assert edited({"F5": "Lights"}, findings) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"doubts!E2": "hm"}, "sheet 'doubts', line 2: 'hm' is no verdict"),
        ({"doubts!E1": "my view"}, "sheet 'doubts', has no column 'verdict'"),
        ({"D2": "Seats", "E2": "reject"}, "line 2: 'Seats' replaces 'Tables'"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(edited, cells, message):
    with pytest.raises(InputError, match=message):
        edited(cells)


def test_it_knows_a_sorted_sheet_whose_names_are_all_alike(edited):
    items = [(id_, "Chair", *rest) for id_, _, *rest in ITEMS]
    findings = findings_of(catalogue_of(items, has_ids=False), verdicts=[])
    assert edited({"E2": "x"}, findings) == {("row 2", "kind", "Tables", True)}
    with pytest.raises(InputError, match="sorted"):
        edited({"E2": "x"}, findings, catalogue_of(items[::-1], has_ids=False))


def test_rows_beyond_a_sheets_limit_go_on_to_the_next(edited, monkeypatch):
    monkeypatch.setattr(module, "MOST_SHEET_ROWS", 3)
    assert edited({"suggestions 2!E2": "x"}) == {EARLIER, ("=9", "kind", FORMULA, True)}


def test_empty_findings_give_a_workbook_without_verdicts(edited):
    assert not edited({}, findings_of(suggestions=[], doubts=[], spellings=[], verdicts=[]))


@given(st.lists(st.sampled_from([*"'=+-#a1é<;", "_x0041_", "b c"]), min_size=1).map("".join))
def test_any_known_value_comes_back_as_it_was(tmp_path, value):
    catalogue = catalogue_of([*ITEMS, (f"{value}.", value, (value,), (value,))])
    verdicts = [Verdict(f"{value}.", column, value, True) for column in catalogue.links]
    findings = replace(findings_of(catalogue), verdicts=verdicts)
    (tmp_path / "a.xlsx").write_bytes(review_workbook(findings))
    assert read_verdicts(tmp_path / "a.xlsx", catalogue, []) == verdicts
