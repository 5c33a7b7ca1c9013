import json
import time

import psutil
import pytest

import mmkg
from mmkg.runs.folder import RunFolder
from mmkg.runs.names import CHECKPOINT
from tests.graphs import citizen_facts, write_rows
from tests.torchrun import needs_loopback, torchrun


@needs_loopback
def test_two_processes_train_as_one_does_and_resume_after_a_death(gallery, tiny, tmp_path):
    # Listed entities make the table large enough to travel by rows.
    data = tmp_path / "data"
    write_rows(data / "triples.tsv", citizen_facts())
    names = [(f"city{n}", f"tin {n}") for n in range(60)] + [(f"x{n}", "") for n in range(4096)]
    write_rows(data / "entities.tsv", [("id", "name"), *names])
    (data / "images").mkdir()
    for n in range(20):
        (data / f"images/person{n}.png").write_bytes((gallery / f"images/item{n}.png").read_bytes())
    settings = {"epochs": 30, "rank": 16, "feature_steps": 30, "checkpoint_seconds": 0.5, **tiny}
    arguments = (
        *("--standalone", "--nproc-per-node=2", "-m", "mmkg", "train"),
        data,
        "--out",
        tmp_path / "run",
        "--resume",
        "--set",
        *(f"{k}={v}" for k, v in settings.items()),
    )

    job = torchrun(*arguments)
    while not (tmp_path / "run" / CHECKPOINT).exists():
        assert job.poll() is None, job.communicate()[1]
        time.sleep(0.05)
    next(c for c in psutil.Process(job.pid).children() if c.environ()["RANK"] == "1").kill()
    assert "with --resume" in job.communicate(timeout=120)[1]
    assert job.returncode
    assert not RunFolder(tmp_path / "run").is_finished()

    job = torchrun(*arguments)
    printed, errors = job.communicate(timeout=300)
    assert job.returncode == 0, errors
    assert printed.count("The run is in") == 1
    shared, alone = mmkg.load(tmp_path / "run"), mmkg.train(data, **settings)
    stored = json.loads((tmp_path / "run/run.json").read_bytes())["metrics"]["test"]
    assert stored["mrr"] == pytest.approx(shared.evaluate()["mrr"], abs=1e-3)
    assert stored["mrr"] == pytest.approx(alone.record.metrics["test"]["mrr"], abs=0.05)
    one, two = (run.record.history[-1].loss for run in (alone, shared))
    assert two == pytest.approx(one, rel=0.15)
    features = (run.data.graph["entity"].x_image for run in (alone, shared))
    assert next(features).allclose(next(features), atol=1e-5)
