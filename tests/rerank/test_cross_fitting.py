"""A mixer that is fitted on folds of the training facts, and on no validation fact."""

from dataclasses import replace

import pytest
import torch

import mmkg
from mmkg.rerank import Evidence, fit
from tests.graphs import all_scores, citizen_facts, dataset_of, named

QUICK = {"epochs": 1, "rank": 4, "shortlist": 32, "evidence": "rules", "mixer": "linear"}


@pytest.fixture(scope="module")
def data():
    return dataset_of(citizen_facts())


class Remembers(Evidence):
    """Goes on learning in a second fit, so it would know a fold's facts if it were used again."""

    columns = ("known",)

    def fit(self, graph):
        if not hasattr(self, "known"):
            self.known = torch.zeros(graph.num_nodes, graph.num_nodes)
        head, _, tail = graph.facts.T
        self.known[head, tail] = self.known[tail, head] = 1

    def forward(self, queries, candidates):
        return self.known[queries.entity[:, None], candidates, None]


def test_each_fold_is_asked_of_stages_that_never_saw_it(data, monkeypatch):
    asked, examples_of = [], fit.examples_of

    def watched(stages, kind, facts, *rest):
        if kind == "entities":
            asked.append((stages, facts))
        return examples_of(stages, kind, facts, *rest)

    monkeypatch.setattr(fit, "examples_of", watched)
    run = mmkg.train(data, mixer_folds=3, **QUICK | {"evidence": [Remembers(), "rules"]})
    train, folds = {*named(data, data.train)}, [{*named(data, facts)} for _, facts in asked]
    assert [len(fold) / len(train) for fold in folds] == pytest.approx([0.1] * 3, abs=0.005)
    assert len(set.union(*folds) & train) == sum(map(len, folds))
    for (stages, facts), fold in zip(asked, folds, strict=True):
        assert {*named(data, stages.data.train)} == train - fold
        assert stages.model is not run.stages.model
        assert stages.second_stage.evidence["Remembers"].known[*facts[:, ::2].T].mean() < 0.1


def test_other_validation_facts_give_the_same_scores_and_the_rule_is_learned(data):
    settings = QUICK | {"mixer_folds": 2}
    run, other = (mmkg.train(own, **settings) for own in (data, replace(data, valid=data.test)))
    assert torch.equal(all_scores(run), all_scores(other))
    choice = run.record.second_stage.choices["entities"]
    assert choice.mixer == "linear"
    assert choice.shortlist_mrr["linear"] > choice.shortlist_mrr["none"] + 0.1
    usual = (mmkg.train(own, **QUICK) for own in (data, replace(data, valid=data.test)))
    assert not torch.equal(*map(all_scores, usual))


def test_callbacks_see_the_runs_own_training_alone(data):
    seen = []
    run = mmkg.train(data, mixer_folds=1, callbacks=lambda *told: seen.append(told), **QUICK)
    assert len(seen) == len(run.record.history)


def test_a_model_that_cannot_start_afresh_is_refused(citizens):
    for given in ({"start_from": citizens}, {"model": citizens.stages.model, "rerank": True}):
        with pytest.raises(mmkg.InputError, match="mixer_folds trains the first stage afresh"):
            mmkg.train(citizens.data, mixer_folds=1, **given)


def test_going_on_from_such_a_run_keeps_its_mixer_where_too_little_is_held_out(data):
    run = mmkg.train(data, mixer_folds=1, final=True, **QUICK)
    later = mmkg.train(data, start_from=run, epochs=1)
    assert later.record.second_stage.choices["entities"].mixer == "linear"
    assert later.record.calibration == run.record.calibration


def test_a_finished_run_is_not_resumed_with_folds_for_which_the_time_is_too_short(data, tmp_path):
    limit = 3 * mmkg.train(data, tmp_path, **QUICK).record.training_seconds
    with pytest.raises(mmkg.InputError, match="used up that time limit"):
        mmkg.train(data, tmp_path, resume=True, mixer_folds=5, time_limit=limit, **QUICK)
