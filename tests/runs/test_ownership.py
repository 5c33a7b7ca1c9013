"""mmkg removes and replaces only what it wrote."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import mmkg
from mmkg.runs import folder as run_folder
from mmkg.runs.folder import RunFolder
from tests.graphs import write_rows

FORMAT_1 = Path(__file__).with_name("format-1")
QUICK = {"model": "complex", "epochs": 1, "rank": 4}
WEIGHTS = safetensors.torch.save({"w": torch.ones(2)}, {"format": "pt"})
MINE = {
    "checkpoint.safetensors": WEIGHTS,
    "checkpoint-final.safetensors": WEIGHTS,
    "checkpoint-links.safetensors": b"no tensors",
    "checkpoint-analogies.safetensors": b"",
    "weights-0123456789ab.safetensors": WEIGHTS,
    "vocabularies-0123456789ab.json": b"{}",
    "run.json": b'{"format": 1, "files": {}, "loss": 0.1}',
    "report.html": b"<!doctype html>\n<title>Missing facts</title>",
}


def put(folder, *names):
    for name in names:
        (folder / name).write_bytes(MINE[name])


def are_whole(folder, *names):
    return all((folder / name).read_bytes() == MINE[name] for name in names)


@pytest.fixture
def newcomers(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("new") / "triples.tsv", [("new", "colour", "item0")])


def test_a_users_files_outlast_every_command(grouped, shop, newcomers, tmp_path):
    names = MINE.keys() - {"run.json", "checkpoint.safetensors"}
    put(tmp_path, *names)
    for flags in ({}, {"resume": True}, {"overwrite": True, "seed": 1}):
        mmkg.train(grouped, tmp_path, **flags, **QUICK)
    put(tmp_path, "checkpoint.safetensors")
    mmkg.add(shop, newcomers, tmp_path, overwrite=True)
    assert are_whole(tmp_path, *names, "checkpoint.safetensors")
    assert len(list(tmp_path.iterdir())) == len(names) + 5


@pytest.mark.parametrize("name", ["run.json", "checkpoint.safetensors"])
@pytest.mark.parametrize("flags", [{}, {"resume": True}, {"overwrite": True}])
@pytest.mark.parametrize("command", ["train", "train_analogies"])
def test_a_file_in_the_way_is_refused_before_the_data_is_read(tmp_path, name, flags, command):
    put(tmp_path, name)
    with pytest.raises(mmkg.InputError, match=f"{name} is in the way"):
        getattr(mmkg, command)(tmp_path / "no data", tmp_path, **flags)
    assert are_whole(tmp_path, name)


@pytest.mark.parametrize("stage", ["final", "analogies", "links"])
def test_a_file_in_the_way_of_a_later_stage_is_refused_as_early(tmp_path, stage):
    put(tmp_path, name := f"checkpoint-{stage}.safetensors")
    train, flags = (mmkg.train, {"final": True}) if stage == "final" else (mmkg.train_analogies, {})
    with pytest.raises(mmkg.InputError, match=f"{name} is in the way"):
        train(tmp_path / "no data", tmp_path, overwrite=True, **flags)
    with pytest.raises(mmkg.InputError, match=f"{name} is in the way"):
        RunFolder(tmp_path).write_checkpoint({}, {}, stage)
    assert are_whole(tmp_path, name)


def test_copies_that_a_user_keeps_of_a_runs_files_stay(grouped, shop, tmp_path):
    mmkg.train(grouped, tmp_path, **QUICK)
    copies = [
        shutil.copy(tmp_path / "checkpoint.safetensors", tmp_path / "checkpoint-final.safetensors"),
        shutil.copy(next(shop.path.glob("weights-*")), tmp_path),
    ]
    mmkg.train(grouped, tmp_path, overwrite=True, **QUICK)
    assert all(Path(copy).exists() for copy in copies)


def test_a_file_under_the_very_name_of_a_new_part_is_refused(shop, tmp_path):
    content = next(shop.path.glob("weights-*"))
    (tmp_path / content.name).write_text("mine")
    with pytest.raises(mmkg.InputError, match=f"{content.name} is in the way"):
        RunFolder(tmp_path).write({}, {"weights.safetensors": content.read_bytes()})


def test_what_a_broken_write_left_goes_with_the_next(tmp_path, monkeypatch):
    folder, write = RunFolder(tmp_path), run_folder.write_atomically

    def all_but_the_record(path, content):
        if path.name == "run.json":
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "write_atomically", all_but_the_record)
        with pytest.raises(KeyboardInterrupt):
            folder.write({}, {"weights.safetensors": b"first"})
    folder.write({}, {"weights.safetensors": b"second"})
    assert len(list(tmp_path.iterdir())) == 2


def test_a_report_replaces_only_an_unedited_report(shop, tmp_path):
    run = mmkg.load(shutil.copytree(shop.path, tmp_path / "run"))
    page = mmkg.write_report(run)
    own = mmkg.write_report(run).read_bytes()
    edited = own.replace(b"<h1>", b"<h1>Notes on ")
    for content in (MINE["report.html"], edited, edited.rpartition(b"\n")[0]):
        page.write_bytes(content)
        with pytest.raises(mmkg.InputError, match=r"report\.html exists"):
            mmkg.write_report(run)
        assert page.read_bytes() == content
    assert mmkg.write_report(run, overwrite=True).read_bytes() == own


@pytest.mark.parametrize("way", ["overwrite", "resume", "add"])
def test_a_report_goes_with_its_run(grouped, shop, newcomers, tmp_path, way):
    page = mmkg.write_report(mmkg.train(grouped, tmp_path, **QUICK))
    if way == "add":
        mmkg.add(shop, newcomers, tmp_path, overwrite=True)
    else:
        mmkg.train(grouped, tmp_path, **QUICK | {way: True, "epochs": 2})
    assert not page.exists()


def test_the_files_of_a_stored_run_of_format_1_are_mmkgs_own(grouped, tmp_path):
    folder = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    shutil.copy(FORMAT_1 / "report-head.html", folder / "report.html")
    shutil.copy(folder / "checkpoint.safetensors", folder / "checkpoint-final.safetensors")
    mmkg.train(grouped, folder, overwrite=True, **QUICK)
    assert len(list(folder.iterdir())) == 5
