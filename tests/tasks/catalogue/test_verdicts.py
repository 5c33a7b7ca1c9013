import openpyxl
import pytest

from mmkg.errors import InputError
from tests.sheets import LINKS, blanked, chance, furniture, suggestion, verdicts


@pytest.fixture(scope="module")
def reviewed(fill, store, tmp_path_factory):
    """A new run on the store's sheet, after a review."""
    folder = tmp_path_factory.mktemp("reviewed")
    verdicts(
        ("P0000", "kind", "Rugs", "accept"),
        ("P0010", "kind", store.truth.kind[10], "reject"),
        ("P0003", "tags", "outdoor; green", "accept"),
    ).to_csv(folder / "verdicts.csv", index=False)
    options = {"run": folder / "run", "verdicts": folder / "verdicts.csv"}
    return fill(store.sheet, folder / "filled.csv", **options), folder


def assert_followed(filled, store):
    assert (filled.frame.kind[0], filled.frame.tags[3]) == ("Rugs", "outdoor; green")
    assert suggestion(filled, "P0000", "kind").probability == 1
    assert store.truth.kind[10] not in suggestion(filled, "P0010", "kind").values


def test_accepted_values_are_written_and_rejected_ones_not_suggested(reviewed, store):
    assert_followed(reviewed[0], store)


def test_a_kept_run_remembers_its_verdicts(fill, reviewed, store):
    assert_followed(fill(store.sheet, run=reviewed[1] / "run"), store)


def test_the_next_review_workbook_carries_the_verdicts_on(fill, reviewed, store):
    assert_followed(fill(store.sheet, run=store.run, verdicts=reviewed[0].files[2]), store)


def test_verdicts_typed_into_the_review_workbook_are_taken(fill, store, tmp_path):
    book = openpyxl.load_workbook(store.filled.files[2])
    header, *rows = book["suggestions"].iter_rows()
    rows = [{name.value: cell for name, cell in zip(header, row, strict=True)} for row in rows]
    cells = {(row["id"].value, row["column"].value): row for row in rows}
    cells["P0000", "kind"]["instead"].value = "Rugs"
    cells["P0010", "kind"]["verdict"].value = "reject"
    cells["P0003", "tags"]["value"].value = "outdoor; green"
    book.save(tmp_path / "mine.xlsx")
    assert_followed(fill(store.sheet, run=store.run, verdicts=tmp_path / "mine.xlsx"), store)


def test_a_later_verdict_overrules_an_earlier_one(fill, store):
    first = verdicts(("P0000", "kind", "Beds", "accept"), ("P0010", "kind", "Beds", "reject"))
    second = verdicts(("P0000", "kind", "Seats", "accept"), ("P0010", "kind", "Beds", "accept"))
    frame = fill(store.sheet, run=store.run, verdicts=[first, second]).frame
    assert (frame.kind[0], frame.kind[10]) == ("Seats", "Beds")


def test_a_cell_whose_every_value_is_rejected_gets_none(fill, store):
    given = verdicts(*(("P0000", "kind", own, "reject") for own in store.truth.kind.unique()))
    own = suggestion(fill(store.sheet, run=store.run, verdicts=given), "P0000", "kind")
    assert (own.values, own.probability, own.written) == ([], 0, False)


@pytest.mark.parametrize("verdict", ["accept", "reject"])
def test_verdicts_teach_about_like_items(fill, store, verdict):
    new = blanked(furniture(8, seed=1, first=500), **dict.fromkeys(LINKS, slice(None)))
    new["name"] = new.name.str.split().str[0] + " hammock stand"
    value = {"accept": "Stands", "reject": "Beds"}[verdict]
    given = verdicts(*((id_, "kind", value, verdict) for id_ in new.sku[1:]))
    before, after = (
        chance(suggestion(fill(new, run=store.run, verdicts=own), "P0500", "kind"), value)
        for own in ((), given)
    )
    assert after > before + 0.3 if verdict == "accept" else after < before - 0.3


def test_a_runs_verdict_yields_to_a_value_that_was_typed_in_since(fill, reviewed, store):
    sheet = store.sheet.copy()
    sheet.loc[0, "kind"] = store.truth.kind[0]
    assert "P0000" not in set(fill(sheet, run=reviewed[1] / "run").doubts["id"])


def test_a_runs_verdicts_do_not_reach_other_items_with_the_same_numbers(fill, reviewed):
    """Each week's export counts its rows from the start."""
    truth = furniture(6, seed=1)
    filled = fill(blanked(truth, kind=slice(None)), run=reviewed[1] / "run")
    assert filled.findings.verdicts == []
    assert [own[0] for own in filled.suggestions["values"]] == truth.kind.tolist()


def test_a_runs_verdict_on_a_row_without_an_id_does_not_reach_the_next_such_row(fill, tmp_path):
    sheet = blanked(furniture(40)[["sku", "name", "kind"]], sku=[0], kind=[0])
    id_ = fill(sheet, roles={"sku": "id"}).suggestions["id"][0]
    fill(sheet, run=tmp_path, roles={"sku": "id"}, verdicts=verdicts((id_, "kind", "Rugs", "yes")))
    assert fill(sheet, run=tmp_path).frame.kind[0] == "Rugs"
    sheet.loc[0, "name"] = "Pine stool"
    assert fill(sheet, run=tmp_path).findings.verdicts == []


def test_a_runs_verdicts_follow_an_item_that_was_renamed(fill, reviewed, store):
    sheet = store.sheet.copy()
    sheet.loc[0, "name"] = "Runner"
    assert_followed(fill(sheet, run=reviewed[1] / "run"), store)


def test_a_runs_verdicts_do_not_reach_other_rows_of_a_sheet_of_links_alone(fill, store, tmp_path):
    sheet = blanked(store.truth[["maker", "country"]][:40], country=[0])
    first = fill(sheet).findings.suggestions[0]
    fill(sheet, run=tmp_path, verdicts=verdicts((first.id, "country", "Peru", "accept")))
    assert fill(sheet, run=tmp_path).frame.country[0] == "Peru"
    truth = store.truth[store.truth.maker != sheet.maker[0]][["maker", "country"]][:40]
    new = fill(blanked(truth, country=slice(None)).reset_index(drop=True), run=tmp_path)
    assert [own[0] for own in new.suggestions["values"]] == truth.country.tolist()


def test_the_filled_sheet_never_replaces_the_verdicts(fill, store, tmp_path):
    verdicts(("P0000", "kind", "Beds", "accept")).to_csv(file := tmp_path / "a.csv", index=False)
    before = file.read_bytes()
    with pytest.raises(InputError, match="verdicts"):
        fill(store.sheet, file, run=store.run, verdicts=file, overwrite=True)
    assert file.read_bytes() == before
