from collections import Counter

import pytest

from mmkg.tasks.catalogue.spellings import possible_typos, same_but_for_form
from tests.sheets import KINDS, furniture, verdicts

WRONG = [5, 31, 77, 102]


@pytest.fixture(scope="module")
def slips(fill, tmp_path_factory):
    truth, run = furniture(seed=7), tmp_path_factory.mktemp("slips") / "run"
    sheet, kinds = truth.copy(), list(KINDS)
    sheet.loc[WRONG, "kind"] = [kinds[kinds.index(own) - 1] for own in truth.kind[WRONG]]
    rows = sheet.index[sheet.country == "Sweden"]
    sheet.loc[rows[:3], "country"] = ["sweden", "Sweeden", "sweden"]
    return truth, sheet, run, fill(sheet, run=run)


def test_planted_mistakes_come_first_with_the_right_value_instead(slips):
    truth, sheet, _, filled = slips
    doubts = filled.doubts.query('column == "kind"')
    found = set(doubts[: len(WRONG)][["id", "value", "instead"]].itertuples(index=False))
    assert found == {(truth.sku[at], sheet.kind[at], truth.kind[at]) for at in WRONG}
    assert doubts.probability[: len(WRONG)].mean() > 0.5
    assert not (doubts.probability[len(WRONG) :] > 0.5).any()
    assert filled.doubts.probability.is_monotonic_decreasing
    assert filled.frame.equals(sheet)


def test_a_sheet_without_mistakes_has_no_likely_doubt(store):
    assert not (store.filled.doubts.probability > 0.5).any()
    assert store.filled.spellings.empty


def test_other_spellings_are_listed_and_their_cells_doubted(slips):
    filled = slips[-1]
    found = filled.spellings[["value", "cells", "instead"]].to_numpy().tolist()
    assert found == [["sweden", 2, "Sweden"], ["Sweeden", 1, "Sweden"]]
    doubts = filled.doubts.query('instead == "Sweden" and probability > 0.5')
    assert sorted(doubts.value) == ["Sweeden", "sweden", "sweden"]


def test_a_verdict_settles_a_doubt_and_changes_no_cell(fill, slips):
    truth, sheet, run, _ = slips
    fine, wrong = ((sheet.sku[at], "kind", sheet.kind[at]) for at in WRONG[:2])
    filled = fill(sheet, run=run, verdicts=verdicts((*fine, "fine"), (*wrong, "wrong")))
    doubts = filled.doubts.query('column == "kind"').set_index("id")
    assert fine[0] not in doubts.index
    assert doubts.loc[wrong[0], ["instead", "probability"]].tolist() == [truth.kind[WRONG[1]], 1]
    assert filled.frame.equals(sheet)


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("Wi-Fi", "wifi"),
        ("Café", "Cafe"),
        ("Beds", "Bed"),
        ("Black & White", "Black and White"),
        ("Acme Inc.", "Acme, Inc"),
        ("500 ml", "500ml"),
        ("Home > Beds", "Home>Beds"),
    ],
)
def test_spellings_that_differ_in_form_are_one_value(usual, other):
    assert same_but_for_form(Counter({other: 1, usual: 2})) == {other: usual}


@pytest.mark.parametrize(
    "values",
    [
        ("C", "C++", "C#"),
        ("A", "A+", "A-"),
        ("1.5", "15", "1-5", "1/5"),
        ("1990", "1990s"),
        ("Size 10", "Size 11", "Size 1"),
        ("Type A", "Type B"),
        ("min -20", "min 20"),
        ("calibre .22", "calibre 22"),
        ("ข้าว", "ขาว"),
        ("ガス", "カス"),
        ("male", "female"),
    ],
    ids=ascii,
)
def test_values_that_only_look_alike_stay_apart(values):
    counts = Counter(values) + Counter({values[0]: 20})
    assert same_but_for_form(counts) == possible_typos(counts) == {}


def test_a_typo_is_a_rare_spelling_one_letter_from_a_common_one():
    counts = Counter(Kitchen=9, Kitchn=1, Kicthen=1, Kitchan=2, Alkane=9, Alkene=8)
    assert possible_typos(counts) == dict.fromkeys(["Kitchn", "Kicthen", "Kitchan"], "Kitchen")
