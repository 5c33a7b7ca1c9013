"""What `fill` says of itself is true, also where there is little or nothing to know."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmkg.tasks.catalogue.precision import to_write
from tests.sheets import KINDS, LINKS, blanked, furniture, marked, nonsense


@pytest.mark.parametrize("names", ["nonsense", "identical"])
@pytest.mark.parametrize("labels", ["random", "balanced", "pairs"])
def test_labels_that_nothing_tells_are_at_chance_and_not_written(fill, labels, names):
    random = np.random.default_rng(1)
    known = {
        "random": random.integers(4, size=120),
        "balanced": random.permutation(120) % 4,
        "pairs": random.permutation(120) % 60,
    }[labels]
    words = nonsense(random, 60)
    shelves = [words[own] for own in known] + [None] * 30
    sheet = pd.DataFrame({"name": nonsense(random, 150), "shelf": shelves})
    if names == "identical":
        sheet = sheet.assign(name="Thing", id=range(150))
    filled = fill(sheet, roles={"shelf": "link"})
    level = 1 / len(set(known))
    assert filled.accuracy.accuracy["shelf"] < level + 0.15
    assert filled.suggestions.probability.mean() < level + 0.15
    assert not filled.suggestions.written.any()


@pytest.fixture(scope="module")
def noisy(fill, tmp_path_factory):
    """Of the seats and tables, nearly half are filed at random. The last rows have no link."""
    random, run = np.random.default_rng(2), tmp_path_factory.mktemp("noisy") / "run"
    truth = furniture(400, seed=2)[["sku", "name", "kind", "maker", "country"]]
    is_noise = truth.kind.isin(["Seats", "Tables"]) & (random.random(400) < 0.45)
    truth.loc[is_noise, "kind"] = random.choice(list(KINDS), is_noise.sum())
    new = slice(320, None)
    sheet = blanked(truth, kind=slice(240, None), maker=new, country=new)
    return truth, sheet, run, fill(sheet, run=run)


@pytest.mark.parametrize("rows", ['id < "P0320"', 'id >= "P0320"'], ids=["gaps", "no links"])
def test_probabilities_match_the_share_that_is_right(noisy, rows):
    found = marked(noisy[-1], noisy[0]).query(rows)
    kinds = found.query('column == "kind"').sort_values("probability")
    assert kinds.probability.mean() == pytest.approx(kinds.right.mean(), abs=0.1)
    assert kinds.right[:40].mean() < kinds.right[40:].mean()


def test_columns_that_tell_only_each_other_are_unsure_when_both_are_blank(noisy):
    found = noisy[-1].suggestions.query('column != "kind"')
    assert not found.written.any()
    # Chance is a quarter. The manual states how far a few hundred rows can overstate it.
    assert found.probability.mean() < 1 / 4 + 0.15


def test_accuracy_foretells_the_share_that_is_right(noisy):
    truth, sheet, _, filled = noisy
    figures, found = filled.accuracy.loc["kind"], marked(filled, truth).query('column == "kind"')
    assert figures.accuracy == pytest.approx(found.right.mean(), abs=0.1)
    assert figures.known == 240
    assert figures.commonest == pytest.approx(sheet.kind.value_counts().max() / 240, abs=1e-4)


def test_the_precision_is_kept_and_a_higher_one_writes_a_subset(fill, noisy):
    truth, sheet, run, _ = noisy
    written = []
    for precision in (0.6, 0.85, 0.95, 1):
        own = marked(fill(sheet, run=run, precision=precision), truth).query("written")
        assert (~own.right).sum() <= (1.07 - precision) * len(own) + 1
        written.append(set(own.index))
    assert written[0] >= written[1] >= written[2] >= written[3] == set()
    assert written[0] > written[2]
    assert len(written[1]) > 40


@given(
    st.lists(st.lists(st.floats(0, 1), min_size=3, max_size=3), min_size=1, max_size=12),
    st.booleans(),
    st.floats(0.05, 1),
)
def test_written_cells_are_expected_to_be_right_as_often_as_asked(rows, is_set, precision):
    probabilities = torch.tensor(rows, dtype=torch.float64).sort(descending=True).values
    chosen = to_write(probabilities, is_set, precision)
    right = probabilities.where(chosen, 1).prod(1)[chosen.any(1)]
    assert not len(right) or right.mean() >= precision
    assert is_set or not chosen[:, 1:].any()


def test_a_column_that_is_not_for_a_kind_of_item_is_left_empty_there(fill):
    truth = furniture(160, seed=3)[["sku", "name", "kind"]]
    is_light = truth.kind == "Lights"
    # Only the kind sets lights apart: their names are like the others'.
    is_small = truth.index % 3 == 0
    truth["name"] = truth.name.str.split().str[0] + np.where(is_small, " mini", " grand")
    truth["bulb"] = np.where(is_small, "small screw", "bayonet")
    sheet = truth.assign(bulb=truth.bulb.where(is_light & (truth.index % 8 > 0)))
    found = fill(sheet, roles={"bulb": "link"}).suggestions
    lights = found["id"].isin(truth.sku[is_light])
    assert found.probability[~lights].max() < 0.5
    assert not found.written[~lights].any()
    assert found.probability[lights].min() > 0.5


@pytest.mark.parametrize("count", [1, 12])
def test_a_new_kind_that_no_value_fits_is_not_written(fill, store, count):
    names = [f"{word} garden hose" for word in nonsense(np.random.default_rng(4), count)]
    new = pd.DataFrame({"sku": [f"P{900 + at:04}" for at in range(count)], "name": names})
    new = new.assign(description="Twenty metres with brass nozzle", **dict.fromkeys(LINKS))
    found = fill(new, run=store.run).suggestions
    assert len(found) == count * len(LINKS)
    assert not found.written.any()
    assert found.probability.max() < 0.75
