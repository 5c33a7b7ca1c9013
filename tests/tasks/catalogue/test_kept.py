import shutil

import pandas as pd
import pytest

import mmkg
from mmkg.errors import InputError
from mmkg.tasks.catalogue.model import CellModel
from tests.graphs import citizen_facts, dataset_of, drawing
from tests.labelled import QUICK
from tests.sheets import LINKS, blanked, contents, furniture, marked

TRUTH = furniture(10, seed=1, first=500)
NEW = blanked(TRUTH, kind=slice(None), country=slice(None), tags=slice(None))


@pytest.fixture(scope="module")
def later(fill, store):
    return fill(NEW, run=store.run)


def test_new_rows_are_filled_without_fitting_and_the_run_stays_as_it_is(fill, store, monkeypatch):
    for name in ("fit_kernels", "fit_mixer"):
        monkeypatch.setattr(CellModel, name, lambda *_: pytest.fail("It was fitted again."))
    before = contents(store.run)
    filled = fill(NEW, run=store.run)
    found = marked(filled, TRUTH)
    assert len(found) == 30
    assert found.right.all()
    assert found.written.mean() > 0.7
    assert filled.accuracy.equals(store.filled.accuracy)
    assert contents(store.run) == before


def test_a_run_knows_its_encoders_and_refuses_others(store, later):
    assert mmkg.fill(NEW, run=store.run).to_dict() == later.to_dict()
    with pytest.raises(InputError, match="max_tokens cannot change"):
        mmkg.fill(NEW, run=store.run, max_tokens=16)


def test_a_setting_that_is_as_it_was_is_no_change(fill, store):
    assert len(fill(NEW, run=store.run, picture_crop=False).suggestions) == 30


def assert_alike(found, expected):
    assert found.suggestions.chosen.tolist() == expected.suggestions.chosen.tolist()
    chances = expected.suggestions.probability.tolist()
    assert found.suggestions.probability.tolist() == pytest.approx(chances, abs=2e-3)
    assert found.suggestions.reason.tolist() == expected.suggestions.reason.tolist()


def test_the_whole_sheet_again_gives_what_it_gave(fill, store):
    assert_alike(fill(store.sheet, run=store.run), store.filled)


def test_without_ids_a_row_that_comes_again_does_not_vouch_for_itself(fill, tmp_path):
    truth = furniture(60).drop(columns=["sku", "country", "tags"])
    truth.loc[1] = truth.loc[2]
    sheet = blanked(truth, kind=slice(0, None, 6))
    first = fill(sheet, run=tmp_path)
    assert_alike(fill(sheet, run=tmp_path), first)
    for again in (sheet[::-1], sheet.drop(columns="price"), sheet.assign(price=sheet.price + 1)):
        findings = fill(again.reset_index(drop=True), run=tmp_path).findings
        assert findings.earlier == {}
        assert sorted(own.name for own in findings.suggestions) == sorted(first.suggestions.name)


def test_columns_may_come_in_another_order_and_with_others(fill, store, later):
    found = fill(NEW[NEW.columns[::-1]].assign(buyer="Stores", stock=range(10)), run=store.run)
    pd.testing.assert_frame_equal(found.frame[NEW.columns], later.frame)


@pytest.mark.parametrize("missing", [["sku"], ["description", "price"], ["maker", "tags"]], ids=str)
def test_columns_may_be_missing(fill, store, missing):
    filled = fill(NEW.drop(columns=missing), run=store.run)
    kinds = filled.suggestions.query('column == "kind"')
    assert [own[0] for own in kinds["values"]] == TRUTH.kind.tolist()
    assert filled.frame.columns.tolist() == NEW.columns.drop(missing).tolist()
    assert not {*filled.suggestions["column"], *filled.accuracy.index} & {*missing}


def test_a_single_new_row_is_filled(fill, store, tmp_path):
    blanked(TRUTH[:1], **dict.fromkeys(LINKS, slice(None))).to_csv(tmp_path / "a.csv", index=False)
    filled = fill(tmp_path / "a.csv", tmp_path / "b.csv", run=store.run)
    assert pd.read_csv(tmp_path / "b.csv").kind.tolist() == [TRUTH.kind[0]]
    assert filled.findings.earlier.keys() <= set(store.sheet.sku)


def test_a_later_sheet_may_separate_its_values_otherwise(fill, store):
    truth = TRUTH.assign(tags=TRUTH.tags.str.replace(";", ","))
    frame = fill(blanked(truth, tags=slice(4)), run=store.run).frame
    assert [{*own.split(", ")} for own in frame.tags] == [{*own.split(", ")} for own in truth.tags]


def test_a_column_keeps_its_role(fill, store):
    with pytest.raises(InputError, match="'maker' is no text column in the run"):
        fill(NEW, run=store.run, roles={"maker": "text"})


@pytest.mark.parametrize("part", ["run.json", "catalogue-*", "features-*", "weights-*"])
def test_a_damaged_run_is_refused_and_left_alone(fill, store, tmp_path, part):
    [file] = shutil.copytree(store.run, tmp_path / "run").glob(part)
    file.write_bytes(file.read_bytes()[:-9])
    before = contents(file.parent)
    with pytest.raises(InputError, match=f"{file.name} is damaged"):
        fill(NEW, run=file.parent)
    assert contents(file.parent) == before


def test_a_run_that_does_not_fit_the_command_is_refused(fill, store, cli, tmp_path):
    assert "mmkg fill" in cli("predict", store.run, "--head", "P0000", "--relation", "kind", code=2)
    mmkg.train(dataset_of(citizen_facts()), tmp_path, **QUICK)
    with pytest.raises(InputError, match="is no catalogue"):
        fill(NEW, run=tmp_path)


def test_a_run_needs_and_names_no_file_of_its_sheet(fill, tmp_path):
    (data := tmp_path / "private").joinpath("images").mkdir(parents=True)
    sheet = furniture(30)[["sku", "name", "kind"]]
    sheet.to_csv(data / "catalogue.csv", index=False)
    for id_ in sheet.sku[:5]:
        drawing().save(data / f"images/{id_}.png")
    fill(data, run=tmp_path / "run")
    shutil.rmtree(data)
    assert not any(tmp_path.name.encode() in own for own in contents(tmp_path / "run").values())
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert fill(NEW[sheet.columns], run=moved).findings.thumbnails.keys() == set(sheet.sku[:5])


def test_a_run_that_train_made_of_the_sheet_fills_later_rows(fill, store, tiny, tmp_path):
    store.sheet.assign(note="as new").to_csv(tmp_path / "catalogue.csv", index=False)
    run = mmkg.train(tmp_path, tmp_path / "run", **QUICK | tiny, roles={"note": "text"}).path
    before = contents(run)
    filled = mmkg.fill(NEW.assign(note="as new"), run=run, roles={"note": "text"})
    found = marked(filled, TRUTH)
    assert len(found) == 30
    assert found.right.mean() > 0.9
    assert found.written.any()
    assert filled.accuracy.known.equals(store.filled.accuracy.known)
    assert contents(run) == before
