"""Each kind of evidence fills the cells that only it can, and reasons name what did."""

import re

import numpy as np
import pandas as pd
import pytest

from mmkg.tasks.catalogue import blocks
from tests.graphs import COLOURS, drawing
from tests.sheets import (
    COUNTRIES,
    KINDS,
    LINKS,
    blanked,
    chance,
    furniture,
    marked,
    nonsense,
    suggestion,
    with_gaps,
)


@pytest.mark.parametrize("column", ["kind", "country", "tags"], ids=["word", "rule", "set"])
def test_planted_cells_are_written_whole_and_right(store, column):
    found = marked(store.filled, store.truth).query("column == @column")
    assert len(found) == 12
    assert found.right.all()
    assert found.written.mean() > 0.7
    assert [*map(sorted, found.chosen)] == [*map(sorted, found.truth)]
    assert store.filled.accuracy.accuracy[column] > 0.85


def test_the_frame_has_the_written_cells_and_no_other_change(store):
    expected = store.sheet.set_index("sku")
    for own in store.filled.findings.suggestions:
        if own.written:
            expected.loc[own.id, own.column] = "; ".join(own.chosen)
    pd.testing.assert_frame_equal(store.filled.frame, expected.reset_index())
    pd.testing.assert_frame_equal(store.sheet, with_gaps(furniture()))


def test_a_value_of_one_item_is_chosen_by_its_name(fill):
    random = np.random.default_rng(0)
    words = nonsense(random, 50)
    makers = [*random.choice(words[:40], 100), *words[40:], *words[40:]]
    # Some names lack the maker, as do those of the one known item of each of the last ten.
    names = [f"{a} {b}" for a, b in zip(nonsense(random, 120), makers, strict=True)]
    names[100:110], names[:100:4] = nonsense(random, 10), nonsense(random, 25)
    truth = pd.DataFrame({"name": names, "maker": makers})
    filled = fill(blanked(truth, maker=slice(110, None)), roles={"maker": "link"})
    assert marked(filled, truth, "name").right.mean() >= 0.9


def test_pictures_help_and_shuffled_ones_do_not(fill, tmp_path):
    random = np.random.default_rng(0)
    colours = random.choice(COLOURS, 64)
    for at, colour in enumerate(colours):
        drawing(colour, offset=at % 7).save(tmp_path / f"{at}.png")
    truth = pd.DataFrame({"name": nonsense(random, 64), "colour": colours})
    found = []
    for order in (range(64), random.permutation(64)):
        sheet = blanked(truth, colour=slice(48, None)).assign(photo=[f"{at}.png" for at in order])
        sheet.to_csv(tmp_path / "catalogue.csv", index=False)
        found.append(marked(fill(tmp_path), truth, "name"))
    assert found[0].right.mean() > 0.9
    assert found[1].right.mean() < 0.6
    assert not found[1].written.any()


def test_cells_of_one_row_are_filled_together(fill):
    """No known shelf is an armchair's, but their kind is known, and the kind tells the shelf."""
    truth = furniture(160, seed=5)[["sku", "name", "kind"]]
    truth["shelf"] = truth.kind.map(dict(zip(KINDS, COUNTRIES, strict=True)))
    rows = np.flatnonzero(truth.name.str.contains("armchair"))
    sheet = blanked(truth, shelf=rows, kind=rows[:4])
    found = marked(fill(sheet), truth)
    assert found[found["id"].isin(truth.sku[rows[:4]])].right.all()


def without_word(own, sheet):
    if found := re.search("“([^”]+)” in (name|description)", own.reason):
        text = sheet.at[own.id, found[2]]
        sheet.loc[own.id, found[2]] = re.sub(r"\W+".join(found[1].split()), "", text, flags=re.I)
    return found


def without_rule(own, sheet):
    if found := re.search("(maker|country) is “", own.reason):
        sheet.loc[own.id, found[1]] = None
    return found


def without_similar(own, sheet):
    sheet.loc[own.similar, own.column] = None
    return own.similar


@pytest.mark.parametrize("remove", [without_word, without_rule, without_similar])
def test_without_a_reasons_evidence_the_probability_falls(fill, noisy_store, remove):
    sheet, run, filled = noisy_store
    tried = 0
    for own in filled.findings.suggestions:
        changed = sheet.set_index("sku")
        if tried < 3 and 0.5 < own.probability < 0.98 and remove(own, changed):
            after = suggestion(fill(changed.reset_index(), run=run), own.id, own.column)
            assert chance(after, own.values[0]) < own.probability, own
            tried += 1
    assert tried


@pytest.fixture(scope="module")
def noisy_store(fill, tmp_path_factory):
    """With enough exceptions that no probability is at its ceiling."""
    truth, run = furniture(100, seed=6), tmp_path_factory.mktemp("reasons") / "run"
    truth = truth.drop(columns=["tags", "description", "price"])
    for at, column in enumerate(LINKS[:3]):
        truth.loc[at::11, column] = truth[column][at::11].to_numpy()[::-1]
    sheet = blanked(truth, kind=slice(0, None, 5), country=slice(1, None, 5))
    return sheet, run, fill(sheet, run=run)


def test_the_items_of_a_reason_have_the_value(store):
    sheet = store.sheet.set_index("sku")
    pairs = [(own, id_) for own in store.filled.findings.suggestions for id_ in own.similar]
    assert pairs
    for own, id_ in pairs:
        assert own.values[0] in sheet.at[id_, own.column]
        assert sheet.at[id_, "name"] in own.reason


def test_a_sheet_too_large_for_one_block_is_filled_from_several(fill, monkeypatch):
    for name, limit in {"MOST_EXACT": 80, "MOST_ASKED": 45, "NEAREST": 60}.items():
        monkeypatch.setattr(blocks, name, limit)
    sizes, make = [], blocks.Block.__init__
    monkeypatch.setattr(blocks.Block, "__init__", lambda *a: sizes.append(len(a[-1])) or make(*a))
    truth = furniture(130).drop(columns="tags")
    filled = fill(blanked(truth, kind=slice(0, None, 10), country=slice(1, None, 10)))
    found = marked(filled, truth)
    assert set(sizes) == {60}
    assert len(found) == 26
    assert found.right.mean() > 0.9
    assert found.written.mean() > 0.5
    assert filled.accuracy.accuracy.between(0.9, 1).all()


def test_the_same_sheet_gives_the_same_result(fill, store):
    assert fill(store.sheet).to_dict() == store.filled.to_dict() | {"files": []}


def test_the_order_of_the_rows_hardly_matters(fill, store):
    shuffled = fill(store.sheet.sample(frac=1, random_state=0))
    both = store.filled.suggestions.merge(shuffled.suggestions, on=["id", "column"])
    assert [*map(set, both.chosen_x)] == [*map(set, both.chosen_y)]
    assert (both.probability_x - both.probability_y).abs().mean() < 0.05
