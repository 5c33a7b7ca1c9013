import json
import pickle
import random
import shutil
import time
from dataclasses import replace

import pandas as pd
import psutil
import pytest
import torch

import mmkg
from mmkg.runs.folder import RunFolder
from mmkg.runs.names import CHECKPOINT, part_file, shards_of
from mmkg.runs.ownership import own_checkpoint
from mmkg.runs.storage import read_record
from mmkg.tasks.memory import estimate
from mmkg.tasks.plan import Plan
from tests.graphs import citizen_facts, write_rows
from tests.torchrun import needs_loopback, outputs, torchrun, two_nodes
from tests.training.shard_jobs import (
    FIRST_STAGE,
    QUERY,
    SETTINGS,
    answers,
    likeness,
    printed,
    table,
    training,
)

pytestmark = needs_loopback
JOBS = "-m", "tests.training.shard_jobs"
ENTITIES = 8372
THIRDS = [2791, 2791, 2790]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Listed entities make half of the table large enough to be updated by rows. They sort between
    the others, so that every shard has answers."""
    folder, draw, facts = tmp_path_factory.mktemp("shards"), random.Random(0), citizen_facts()
    ids = sorted({end for head, _, tail in facts for end in (head, tail)})
    write_rows(folder / "data/triples.tsv", facts)
    idle = [f"{ids[n % len(ids)]} {n}" for n in range(ENTITIES - len(ids))]
    write_rows(folder / "data/entities.tsv", [("id",), *zip(sorted(ids + idle))])
    # Each entity's vector tells its country.
    country = {head: tail for head, _, tail in facts if tail.startswith("country")}
    codes = {own: [f"{draw.gauss(0, 1):.3f}" for _ in range(4)] for own in ids}
    vectors = [(own, *codes[country.get(own, own)]) for own in ids]
    write_rows(folder / "data/vectors.csv", [("id", *"abcd"), *vectors], ",")
    write_rows(folder / "wrong.tsv", facts[:200:3])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMKG_CACHE", str(folder / "cache"))
        yield folder


def stored_progress(folder):
    state = own_checkpoint(folder / "run" / CHECKPOINT, "")
    return state["progress"] if state else {"history": []}


@pytest.fixture(scope="module")
def death(folder):
    """Every step is saved, so the second node most likely dies within a checkpoint."""
    first, second = two_nodes("-m", "mmkg", *training(folder, checkpoint_seconds=0))
    while first.poll() is None and not stored_progress(folder)["history"]:
        time.sleep(0.05)
    for process in (*psutil.Process(second.pid).children(), second):
        process.kill()
    (_, errors), _ = outputs(first, second)
    return first.returncode, errors, stored_progress(folder)


def found_by(folder, job, *launchers):
    """What each process found."""
    for launcher, (_, errors) in zip(launchers, outputs(*launchers), strict=True):
        assert launcher.returncode == 0, errors
    return [pickle.loads(file.read_bytes()) for file in sorted(folder.glob(f"{job}-*"))]


@pytest.fixture(scope="module")
def two(folder, death):
    (folder / "run/notes.safetensors").write_text("mine")
    return found_by(folder, "on_two_nodes", *two_nodes(*JOBS, "on_two_nodes", folder))


@pytest.fixture(scope="module")
def alone(folder):
    return mmkg.train(folder / "data", folder / "alone", shard=True, **FIRST_STAGE)


@pytest.fixture(scope="module")
def three(folder, two, alone):
    mmkg.add(alone, out=folder / "removed", remove=folder / "wrong.tsv")
    for name in ("unbroken", "alone"):
        shutil.copytree(folder / name, folder / f"{name}-copy")
    job = torchrun("--standalone", "--nproc-per-node=3", *JOBS, "on_three", folder)
    return found_by(folder, "on_three", job)


def joined(three, key):
    return torch.cat([found[key] for found in three])


def test_the_survivor_of_a_death_says_how_to_go_on(death):
    code, errors, _ = death
    assert code
    assert errors.count("Error: This job stops") == errors.count("with --resume") == 1
    assert "gloo/transport" not in errors
    assert "mmkg/training" not in errors


def test_the_resumed_job_equals_an_unbroken_one(folder, death, two):
    resumed, unbroken = mmkg.load(folder / "run"), mmkg.load(folder / "unbroken")
    assert table(resumed).equal(table(unbroken))
    histories = ([replace(e, seconds=0) for e in run.record.history] for run in (resumed, unbroken))
    assert next(histories) == next(histories)
    # Only a job that went on from the checkpoint has its clock readings.
    assert resumed.record.history[0].seconds == death[2]["history"][0]["seconds"]
    assert [found["resumed"].count("The run is in") for found in two] == [1, 0]


def test_both_stages_learn_on_shards_as_in_one_process(folder, two):
    sharded = read_record(RunFolder(folder / "run"))
    whole = mmkg.train(folder / "data", **SETTINGS).record
    assert sharded.history[-1].loss == pytest.approx(whole.history[-1].loss, rel=0.15)
    assert sharded.metrics["test"]["mrr"] == pytest.approx(whole.metrics["test"]["mrr"], abs=0.05)
    assert sharded.second_stage.inputs == whole.second_stage.inputs


def test_a_folder_that_a_node_cannot_see_is_refused(folder, two):
    assert all("Not all machines see" in found["unshared"] for found in two)
    assert not [*folder.glob("disk-*")]


def test_the_folder_keeps_only_listed_files_and_the_users(folder, two):
    run = RunFolder(folder / "run")
    lists = run.read()[0], run.read_checkpoint()[0]
    # Two processes; the weights, their average, the best ones and Adagrad's sums.
    assert [len(shards_of(own)) for own in lists] == [2, 8]
    listed = {part_file(run.path, *item).name for own in lists for item in own["files"].items()}
    others = {"run.json", CHECKPOINT, "notes.safetensors"}
    assert {file.name for file in run.path.iterdir()} == listed | others
    assert all(len(x) < ENTITIES / 2 for n, x in run.read_checkpoint()[1].items() if x.dim() > 1)


@pytest.mark.parametrize("name", ["run", "removed"])
def test_three_processes_answer_as_one_does(folder, three, name):
    assert [found[f"rows of {name}"] for found in three] == THIRDS
    for key, wanted in answers(mmkg.load(folder / name)).items():
        for found in three:
            nested = ["evidence_weights", "modality_weights", "path_weights"]
            own, other = (
                x.drop(columns=nested, errors="ignore") for x in (found[name][key], wanted)
            )
            pd.testing.assert_frame_equal(own, other, check_exact=key == "ranks", atol=1e-4)


def test_one_process_of_a_job_may_open_and_ask_a_run_by_itself(folder, three):
    assert three[1]["rows when apart"] == ENTITIES
    assert len(pd.read_csv(folder / "apart.csv"))


def test_likeness_is_the_same_from_shards_whatever_each_process_asks(folder, three):
    wanted = likeness(mmkg.load(folder / "run"), 101)
    for found in three:
        assert found["likeness"].allclose(wanted[: len(found["likeness"])], atol=1e-5)


def test_commands_print_once(folder, three):
    figures = json.loads(printed("evaluate", folder / "run", "--json"))
    assert json.loads(three[0]["evaluate"]) == figures
    assert figures["mrr"] == read_record(RunFolder(folder / "run")).metrics["test"]["mrr"]
    assert three[0]["predict"] == printed("predict", folder / "run", *QUERY)
    assert not any(found["evaluate"] or found["predict"] for found in three[1:])


def test_ranking_sends_no_scores(three):
    assert all(0 < found["bytes for a query"] < 4 * THIRDS[0] / 10 for found in three)


@pytest.mark.parametrize("name", ["unbroken", "alone"])
def test_three_processes_resume_what_fewer_saved(folder, three, name):
    assert joined(three, f"{name} restored").equal(table(mmkg.load(folder / name)))


def test_one_process_resumes_shards_and_removes_them(folder, two, tmp_path):
    copy = shutil.copytree(folder / "unbroken", tmp_path / "run")
    run = mmkg.train(folder / "data", copy, resume=True, **FIRST_STAGE)
    assert table(run).equal(table(mmkg.load(folder / "unbroken")))
    assert not [*copy.glob("*shard*")]


def test_shards_go_on_from_an_earlier_run(folder, three):
    assert joined(three, "taken over").equal(table(mmkg.load(folder / "unbroken")))


def test_a_large_graph_is_sharded_unless_that_is_forbidden_or_impossible(three):
    assert [found["rows by default"] for found in three] == THIRDS
    assert three[0]["rows if forbidden"] == three[0]["rows with layers"] == ENTITIES


def test_shards_train_folds_and_a_final_fit(folder, three):
    record = mmkg.load(folder / "final").record
    assert record.first_fit.by_modality
    assert record.second_stage.fold_facts


def test_the_check_of_memory_counts_only_a_shard(grouped, monkeypatch):
    plan = Plan.make(grouped.graph, "complex", None, {})
    monkeypatch.setattr("mmkg.runtime.processes.count", lambda: 4)
    whole, shard = (
        estimate(grouped.graph, own, False)["a lower rank"]
        for own in (plan, replace(plan, is_sharded=True))
    )
    assert shard == pytest.approx(whole / 4, rel=0.05)


def test_a_lookup_gets_its_rows_and_their_owners_the_mean_gradient(three):
    weights, grads, ids, rows = map(torch.cat, zip(*(own["lookup"] for own in three), strict=True))
    assert len(weights.unique()) == 20
    assert rows.equal(weights[ids])
    assert grads[:, 0].allclose(ids.bincount() / 3)


def test_a_run_on_shards_is_not_changed(three):
    assert "without torchrun" in three[0]["grown"]


def test_a_damaged_shard_is_refused_by_name(folder, two, tmp_path):
    copy = shutil.copytree(folder / "unbroken", tmp_path / "run")
    shard = next(copy.glob("weights-shard-1-*"))
    shard.write_bytes(shard.read_bytes()[:-4] + b"1234")
    with pytest.raises(mmkg.InputError, match=f"{shard.name} is damaged"):
        mmkg.load(copy)


@pytest.mark.parametrize(
    "changes",
    [
        {"model": "rgcn"},
        {"model": "rsme"},
        {"negatives": 0},
        {"scorer": "conv", "path_vector": True},
    ],
)
def test_what_cannot_be_sharded_is_refused_if_forced(grouped, changes):
    with pytest.raises(mmkg.InputError, match="shard=true is not possible with"):
        mmkg.train(grouped, shard=True, **changes)


def test_a_run_stored_whole_opens_without_the_slow_import(three):
    assert not three[0]["imported"]
