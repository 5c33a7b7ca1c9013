import dataclasses
import shlex

import numpy as np
import pytest

import mmkg
from mmkg.tasks.tuning import search
from tests.graphs import named

QUICK = {"model": "complex", "rank": 4, "epochs": 4, "validation_steps": 4}


def without_times(tuned):
    return tuned.trials.drop(columns="seconds")


def test_the_best_settings_go_straight_to_train(grouped_file, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = "--model", "complex", "--epochs", 4, "--set", "rank=4", "validation_steps=4"
    printed = cli("tune", grouped_file, "--out", "search", "--trials", 10, *own)
    cli(*shlex.split(printed.splitlines()[-1])[1:])
    tuned = mmkg.tune(grouped_file, "search", trials=10, **QUICK)
    runs = (
        mmkg.load("run"),
        mmkg.train(grouped_file, **tuned.best),
        mmkg.train(grouped_file, **QUICK),
    )
    figures = [max(entry.valid_mrr for entry in run.record.history) for run in runs]
    assert figures == [tuned.valid_mrr, tuned.valid_mrr, tuned.trials["valid_mrr"][0]]
    assert figures[0] > figures[2]
    assert "rank" not in tuned.trials
    assert {*tuned.trials["state"]} == {"complete", "pruned"}
    pruned = [own for own in tuned.study.trials if own.state.name == "PRUNED"]
    assert min(max(own.intermediate_values) for own in pruned) < QUICK["epochs"]
    assert mmkg.train(grouped_file, settings="search", rank=2).record.settings.model.rank == 2


def test_an_interrupted_search_ends_as_an_unbroken_one(grouped, tmp_path, monkeypatch):
    whole, fit, calls = mmkg.tune(grouped, trials=8, **QUICK), search.fit_first_stage, []

    def breaking(*arguments):
        calls.append(1)
        if len(calls) in (1, 5):
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(search, "fit_first_stage", breaking)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            mmkg.tune(grouped, tmp_path, trials=8, **QUICK)
        with open(tmp_path / "study.log", "a") as journal:
            journal.write('{"op_code": 5, "wor')
    assert without_times(mmkg.tune(grouped, tmp_path, trials=8, **QUICK)).equals(
        without_times(whole)
    )
    assert len(calls) == 10


def test_no_trial_depends_on_the_test_facts(grouped):
    other = dataclasses.replace(grouped, test=grouped.test.flip(1))
    one, two = (mmkg.tune(data, trials=2, **QUICK) for data in (grouped, other))
    assert without_times(one).equals(without_times(two))


def test_a_space_of_ones_own_may_hold_settings_that_diverge(grouped):
    def space(trial):
        return {"learning_rate": trial.suggest_categorical("rate", [1e30])}

    found = mmkg.tune(grouped, trials=2, space=space, **QUICK)
    assert found.trials["valid_mrr"][1] == 0 < found.valid_mrr
    assert "learning_rate" not in found.best
    with pytest.raises(mmkg.InputError, match="first stage's"):
        mmkg.tune(grouped, trials=2, space=lambda _: {"shortlist": 9}, **QUICK)


def test_a_trial_that_cannot_fit_does_not_end_the_search(grouped_file, tmp_path):
    own = {"model": "complex", "epochs": 1, "trials": 3, "columns": "3,2,1"}
    ranks = iter([10**11, np.int64(4)])
    found = mmkg.tune(grouped_file, tmp_path, space=lambda _: {"rank": next(ranks)}, **own)
    assert (found.trials["valid_mrr"] > 0).tolist() == [True, False, True]
    assert named(mmkg.train(grouped_file, settings=tmp_path).data)[0][0] == "colour0"
    with pytest.raises(mmkg.InputError, match="both fixed and searched"):
        mmkg.tune(grouped_file, space=lambda _: {"rank": 8}, **QUICK)


def test_a_folder_goes_on_only_with_the_same_search_and_keeps_a_users_files(grouped, tmp_path):
    mmkg.tune(grouped, tmp_path, trials=2, **QUICK)
    for cause, data, rank in (("settings", grouped, 2), ("data", grouped.graph, 4)):
        with pytest.raises(mmkg.InputError, match=f"other {cause}"):
            mmkg.tune(data, tmp_path, **QUICK | {"rank": rank})
    assert len(mmkg.tune(grouped, tmp_path, trials=1, overwrite=True, **QUICK).trials) == 1
    (mine := tmp_path / "mine").mkdir()
    (mine / "best.json").write_text("[1]")
    with pytest.raises(mmkg.InputError, match="in the way"):
        mmkg.tune(grouped, mine, overwrite=True, **QUICK)
    with pytest.raises(mmkg.InputError, match="settings by name"):
        mmkg.train(grouped, settings=mine)
