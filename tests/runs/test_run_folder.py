import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import mmkg
from mmkg.runs.folder import RunFolder
from tests.graphs import all_scores

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture
def folder(shop, tmp_path):
    return shutil.copytree(shop.path, tmp_path / "run")


def test_a_stored_run_of_format_1_opens_whole():
    """Never remake these files. A later format must open them, through a migration if need be."""
    run = mmkg.load(FORMAT_1 / "run")
    expected = json.loads((FORMAT_1 / "expected.json").read_text(encoding="utf-8"))
    assert run.record.modalities == ["structure", "text", "image", "number"]
    assert run.evaluate()["mrr"] == pytest.approx(run.record.metrics["test"]["mrr"])
    found = {
        "tails": run.predict("Item 3", "colour", k=None, exclude_known=False),
        "relations": run.predict("Item 3", tail="size0", k=None, exclude_known=False),
        "rules": run.rules(k=5),
    }
    for name, table in found.items():
        pd.testing.assert_frame_equal(table, pd.DataFrame(expected[name]), atol=1e-3)


def test_a_run_of_format_1_grows_into_one_of_todays_format(tmp_path):
    (tmp_path / "new.csv").write_text("head,relation,tail\nItem 3,colour,size0\n")
    grown = mmkg.add(FORMAT_1 / "run", tmp_path / "new.csv", tmp_path / "run")
    assert json.loads((tmp_path / "run/run.json").read_text())["format"] == 2
    assert torch.equal(all_scores(mmkg.load(tmp_path / "run")), all_scores(grown))


def test_a_stored_run_of_format_1_resumes(tmp_path):
    stored = mmkg.load(shutil.copytree(FORMAT_1 / "run", tmp_path / "run"))
    settings = stored.record.settings.flat() | {"epochs": 11}
    resumed = mmkg.train(stored.data, stored.path, resume=True, set=settings)
    assert resumed.record.history[0] == stored.record.history[0]
    assert resumed.record.history[-1].epoch == 11


def test_a_run_holds_only_json_and_safetensors_and_no_path(folder, shop):
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors"}
    assert not any(str(shop.path.parent).encode() in path.read_bytes() for path in folder.iterdir())


def test_a_run_is_replaced_only_when_asked_and_other_files_stay(folder, grouped):
    (folder / "weights-notes.safetensors").write_text("mine")
    with pytest.raises(mmkg.InputError, match="already holds a run"):
        mmkg.train(grouped, folder, epochs=1)
    (folder / "checkpoint.safetensors").unlink()
    with pytest.raises(mmkg.InputError, match="already holds a run"):
        mmkg.train(grouped, folder, epochs=1, resume=True)
    mmkg.train(grouped, folder, epochs=1, overwrite=True)
    assert mmkg.load(folder).record.settings.training.epochs == 1
    assert (folder / "weights-notes.safetensors").read_text() == "mine"
    assert len(list(folder.iterdir())) == 6


def test_two_trainings_cannot_share_a_folder(grouped, tmp_path):
    with RunFolder(tmp_path).claimed(False, False), pytest.raises(mmkg.InputError, match="Another"):
        mmkg.train(grouped, tmp_path, epochs=1)


@pytest.mark.parametrize("name", ["run", "weights", "graph", "vocabularies"])
@pytest.mark.parametrize("damage", ["cut", "gone"])
def test_a_damaged_file_is_refused_by_name(folder, name, damage):
    (file,) = folder.glob(f"{name}*")
    file.write_bytes(file.read_bytes()[:-9]) if damage == "cut" else file.unlink()
    with pytest.raises(mmkg.InputError, match=f"{file.name}|unfinished run"):
        mmkg.load(folder)


@pytest.mark.parametrize("key", ["calibration", "settings", "modalities", "files", "format"])
def test_a_record_that_lacks_a_part_is_refused(folder, key):
    record = json.loads((folder / "run.json").read_text())
    del record[key]
    (folder / "run.json").write_text(json.dumps(record))
    with pytest.raises(mmkg.InputError, match=r"run\.json is damaged"):
        mmkg.load(folder)


def test_an_edited_record_is_refused(folder):
    text = (folder / "run.json").read_text()
    (folder / "run.json").write_text(text.replace('"scorer": "complex"', '"scorer": "distmult"'))
    with pytest.raises(mmkg.InputError, match=r"run\.json is damaged: its content has changed"):
        mmkg.load(folder)


def flip_last_bit(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize("is_format_1", [False, True])
def test_one_flipped_bit_in_the_weights_is_found(shop, tmp_path, is_format_1):
    folder = shutil.copytree(FORMAT_1 / "run" if is_format_1 else shop.path, tmp_path / "run")
    (file,) = folder.glob("weights-*")
    flip_last_bit(file)
    with pytest.raises(mmkg.InputError, match=f"{file.name} is damaged: its content has changed"):
        mmkg.load(folder)


def test_one_flipped_bit_in_a_checkpoint_is_found(folder):
    flip_last_bit(folder / "checkpoint.safetensors")
    with pytest.raises(mmkg.InputError, match=r"checkpoint\.safetensors is damaged"):
        RunFolder(folder).read_checkpoint()


def test_a_newer_format_is_refused(folder):
    (folder / "run.json").write_text('{"format": 3}')
    with pytest.raises(mmkg.InputError, match=r"run format 3.*Upgrade"):
        mmkg.load(folder)


def test_a_mixer_has_its_columns_in_the_order_of_format_1():
    """The order decides what a seed gives."""
    stored = mmkg.load(FORMAT_1 / "run")
    again = mmkg.train(stored.data, set=stored.record.settings.flat() | {"epochs": 1})
    assert again.record.second_stage.inputs == stored.record.second_stage.inputs


def test_an_unchanged_part_is_not_replaced_but_a_damaged_one_is(tmp_path):
    parts = {"graph.safetensors": b"graph", "weights.safetensors": b"weights"}
    RunFolder(tmp_path).write({}, parts)
    graph, weights = RunFolder(tmp_path).read(*parts)[1]
    before = graph.stat().st_ino
    weights.write_bytes(b"damaged")
    RunFolder(tmp_path).write({}, parts)
    assert (graph.stat().st_ino, weights.read_bytes()) == (before, b"weights")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_path_that_is_not_utf_8_is_named_as_the_cause(folder):
    with pytest.raises(mmkg.InputError, match="is not UTF-8"):
        mmkg.load(folder.rename(folder.with_name("caf\udce9")))
