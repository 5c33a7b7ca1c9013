import itertools
import json
import statistics

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import mmkg
from mmkg.evaluation.significance import paired_test
from mmkg.training import Callback
from tests.graphs import all_scores, citizen_facts, dataset_of

QUICK = {"model": "complex", "rank": 4, "epochs": 3}
SET = "--model", "complex", "--epochs", 3, "--set", "rank=4"


def test_heads_and_tails_are_reported_apart(shop, cli):
    found, ranks = shop.evaluate(), shop.ranks()
    for side in ("head", "tail"):
        expected = (1 / ranks[ranks["asked"] == side]["rank"]).mean()
        assert found[f"{side}s"]["mrr"] == pytest.approx(expected)
    assert "test, heads" in cli("evaluate", shop.path)


def test_seeds_give_the_mean_and_spread_of_single_trainings(grouped_file, tmp_path, cli):
    assert "±" in cli("train", grouped_file, "--out", tmp_path, "--seeds", 3, "--seed", 4, *SET)
    run, alone = mmkg.load(tmp_path), [mmkg.train(grouped_file, seed=n, **QUICK) for n in (4, 5, 6)]
    figures, seeds = [own.record.metrics["test"]["heads"]["mrr"] for own in alone], run.record.seeds
    assert seeds.seeds == [4, 5, 6]
    assert seeds.mean["test"]["heads"]["mrr"] == pytest.approx(statistics.mean(figures))
    assert seeds.std["test"]["heads"]["mrr"] == pytest.approx(statistics.stdev(figures)) != 0
    assert torch.equal(all_scores(run), all_scores(alone[0]))
    assert torch.equal(all_scores(mmkg.load(tmp_path / "seed-6")), all_scores(alone[2]))
    again = mmkg.train(grouped_file, tmp_path, seed=4, resume=True, **QUICK)
    assert again.record.seeds == seeds
    with pytest.raises(mmkg.InputError, match="by name"):
        mmkg.train(grouped_file, model=run.model, seeds=2)


def test_new_seeds_replace_the_old_ones_and_all_start_from_the_same_run(grouped, tmp_path):
    mmkg.train(grouped, out := tmp_path / "run", seeds=3, **QUICK)
    (out / "seed-1/notes.txt").write_text("mine")
    elsewhere = mmkg.train(grouped, start_from=out, seeds=2, seed=7, epochs=2)
    in_place = mmkg.train(grouped, out, start_from=out, seeds=2, seed=7, epochs=2, overwrite=True)
    assert in_place.record.seeds == elsewhere.record.seeds
    assert sorted(own.name for own in out.glob("seed-*")) == ["seed-1", "seed-8"]
    assert [own.name for own in (out / "seed-1").iterdir()] == ["notes.txt"]


@settings(max_examples=10)
@given(st.lists(st.integers(-3, 5), min_size=2, max_size=8))
def test_the_p_value_is_that_of_all_flips_of_the_signs(differences):
    flips = itertools.product(*((x, -x) for x in differences))
    exact = statistics.mean(abs(sum(own)) >= abs(sum(differences)) for own in flips)
    [found] = paired_test(torch.tensor(differences)[:, None])
    assert found["p_value"] == pytest.approx(exact, abs=0.02)
    half = 1.96 * statistics.stdev(differences) / len(differences) ** 0.5
    assert found["high"] == pytest.approx(statistics.mean(differences) + half, abs=1e-3)


def test_a_paired_test_tells_a_better_run_from_an_equal_one(shop, grouped, tmp_path, cli):
    weak = mmkg.train(grouped, tmp_path, **QUICK | {"epochs": 1})
    found = json.loads(cli("compare", weak.path, shop.path, "--json"))["mrr"]
    assert found["first"] == pytest.approx(weak.evaluate()["mrr"])
    assert found["difference"] == pytest.approx(shop.evaluate()["mrr"] - found["first"])
    assert found["p_value"] < 0.001 < found["low"]
    assert (mmkg.compare(shop, shop)["p_value"] == 1).all()
    assert "95% interval" in cli("compare", weak.path, shop.path)
    others = {"different test facts": mmkg.Dataset.split(grouped.all_in_training().graph, 1)}
    for cause, data in (others | {"different entities": dataset_of(citizen_facts())}).items():
        with pytest.raises(mmkg.InputError, match=cause):
            mmkg.compare(shop, mmkg.train(data, **QUICK))


def test_callbacks_watch_a_training_and_can_end_it(grouped):
    class Log(Callback):
        steps, entries = [], []

        def on_step(self, step, loss, model):
            self.steps.append(step)

        def on_validation(self, entry, model):
            self.entries.append(entry)
            torch.rand(5)

        def on_end(self, run):
            self.run = run

    own = QUICK | {"epochs": 20, "negatives": 8, "validation_steps": 10}
    run = mmkg.train(
        grouped, callbacks=[log := Log(), lambda entry, _: np.int64(entry.step) == 30], **own
    )
    assert (log.steps, log.entries, log.run) == ([*range(1, 31)], run.record.history, run)
    unwatched = mmkg.train(grouped, **own).record.history
    assert [entry.loss for entry in log.entries] == [entry.loss for entry in unwatched[:3]]
    with pytest.raises(mmkg.InputError, match="no callback"):
        mmkg.train(grouped, callbacks=[Log])


def test_tensorboard_gets_the_history_and_the_figures(grouped_file, tmp_path, cli):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli("train", grouped_file, "--out", tmp_path / "run", "--tensorboard", tmp_path / "log", *SET)
    record, log = (
        mmkg.load(tmp_path / "run").record,
        EventAccumulator(str(tmp_path / "log/1-seed-0")),
    )
    logged = [own.value for own in log.Reload().Scalars("training/valid_mrr")]
    assert logged == pytest.approx([entry.valid_mrr for entry in record.history])
    assert log.Scalars("test/mrr")[0].value == pytest.approx(record.metrics["test"]["mrr"])
    mmkg.train(grouped_file, callbacks=mmkg.training.TensorBoard(tmp_path / "log"), **QUICK)
    assert sorted(own.name for own in (tmp_path / "log").iterdir()) == ["1-seed-0", "2-seed-0"]
