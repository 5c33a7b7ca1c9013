import pytest
import torch

import mmkg
from benchmarks.planted_rule import CHAIN, RELATION, write_planted
from tests.graphs import all_scores, named

QUICK = {"epochs": 1, "rank": 4, "shortlist": 32, "mixer": "linear", "lstm_width": 32}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return mmkg.load_dataset(write_planted(tmp_path_factory.mktemp("planted"), chains=100, hops=4))


@pytest.fixture(scope="module")
def run(planted, tmp_path_factory):
    return mmkg.train(planted, tmp_path_factory.mktemp("run"), evidence="lstm", hops=4, **QUICK)


def test_the_window_lstm_finds_a_rule_of_four_hops_that_no_evidence_of_three_does(planted, run):
    assert run.evaluate()["mrr"] > 0.9
    assert mmkg.train(planted, hops=3, **QUICK).evaluate()["mrr"] < 0.2


def test_a_stored_run_with_long_paths_scores_the_same(run):
    assert torch.equal(all_scores(mmkg.load(run.path)), all_scores(run))


@pytest.mark.parametrize("asked", ["head", "tail"])
def test_a_long_path_is_worded_from_head_to_tail(run, asked):
    head, _, tail = named(run.data, run.data.test)[0]
    question = {"head": head, "relation": RELATION, "tail": tail, asked: None}
    best = run.predict(**question, k=1, exclude_known="train", explain=True).iloc[0]
    path = best["paths"][0]
    assert [relation for _, relation, _ in path] == [*CHAIN[:4]]
    assert best["path_names"][0] == head + "".join(f" -{r}-> {t}" for _, r, t in path)
    assert path[-1][2] == tail


def test_all_kinds_of_evidence_go_with_six_hops_and_rules_keep_to_three(planted):
    run = mmkg.train(planted, hops=6, lstm_steps=5, **QUICK)
    names = run.stages.second_stage.mixers["entities"].names
    assert {"lstm/sum 6", "paths/count 6", "rules/sum 3"} < {*names}
    assert "rules/sum 4" not in names
    assert len(run.predict("layer 0 no. 0", RELATION, explain=True)) > 0
