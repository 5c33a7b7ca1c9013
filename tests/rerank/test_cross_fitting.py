"""A mixer that learns from folds of the training facts, with or without the validation facts."""

from dataclasses import replace

import pytest
import torch

import mmkg
from mmkg.rerank import Evidence, fit
from mmkg.rerank.mixer_choice import choose_mixer
from mmkg.rerank.mixer_fit import Examples
from tests.graphs import all_scores, citizen_facts, dataset_of, named

QUICK = {"epochs": 1, "rank": 4, "shortlist": 32, "evidence": "rules", "mixer": "linear"}
ALONE = {"mixer_validation": False}
ONE_FOLD = ALONE | {"mixer_folds": 1}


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
    run = mmkg.train(data, mixer_folds=3, **QUICK | ALONE | {"evidence": [Remembers(), "rules"]})
    train, folds = {*named(data, data.train)}, [{*named(data, facts)} for _, facts in asked]
    assert [len(fold) / len(train) for fold in folds] == pytest.approx([0.1] * 3, abs=0.005)
    assert len(set.union(*folds) & train) == sum(map(len, folds))
    for (stages, facts), fold in zip(asked, folds, strict=True):
        assert {*named(data, stages.data.train)} == train - fold
        assert stages.model is not run.stages.model
        assert stages.second_stage.evidence["Remembers"].known[*facts[:, ::2].T].mean() < 0.1


def test_other_validation_facts_give_the_same_scores_and_the_rule_is_learned(data):
    settings = QUICK | ALONE | {"mixer_folds": 2}
    run, other = (mmkg.train(own, **settings) for own in (data, replace(data, valid=data.test)))
    assert torch.equal(all_scores(run), all_scores(other))
    choice = run.record.second_stage.choices["entities"]
    assert choice.mixer == "linear"
    assert choice.shortlist_mrr["linear"] > choice.shortlist_mrr["none"] + 0.1
    usual = (mmkg.train(own, **QUICK) for own in (data, replace(data, valid=data.test)))
    assert not torch.equal(*map(all_scores, usual))


def test_callbacks_see_the_runs_own_training_alone(data):
    seen = []
    run = mmkg.train(data, callbacks=lambda *told: seen.append(told), **QUICK | ONE_FOLD)
    assert len(seen) == len(run.record.history)


def test_a_model_that_cannot_start_afresh_is_refused(citizens):
    for given in ({"start_from": citizens}, {"model": citizens.stages.model, "rerank": True}):
        with pytest.raises(mmkg.InputError, match="mixer_folds trains the first stage afresh"):
            mmkg.train(citizens.data, **ONE_FOLD, **given)


def test_going_on_from_such_a_run_keeps_its_mixer_where_too_little_is_held_out(data):
    run = mmkg.train(data, final=True, **QUICK | ONE_FOLD)
    later = mmkg.train(data, start_from=run, epochs=1)
    assert later.record.second_stage.choices["entities"].mixer == "linear"
    assert later.record.calibration == run.record.calibration


def test_a_finished_run_is_not_resumed_with_folds_for_which_the_time_is_too_short(data, tmp_path):
    limit = 3 * mmkg.train(data, tmp_path, **QUICK).record.training_seconds
    with pytest.raises(mmkg.InputError, match="used up that time limit"):
        mmkg.train(data, tmp_path, resume=True, mixer_folds=5, time_limit=limit, **QUICK | ALONE)


@pytest.fixture(scope="module")
def larger():
    """With few validation facts, and enough training facts for a fold."""
    data = dataset_of(citizen_facts(people=500))
    return replace(data, valid=data.valid[:: len(data.valid) // 9])


def test_by_default_folds_teach_a_mixer_for_which_the_validation_facts_are_too_few(larger):
    run, alone = (mmkg.train(larger, **QUICK | own) for own in ({}, {"mixer_folds": 0}))
    stage = run.record.second_stage
    assert stage.fold_facts == pytest.approx([len(larger.train) / 10] * 3, rel=0.2)
    assert stage.choices["entities"].has_folds
    assert alone.record.second_stage.choices["entities"].mixer == "prior"
    assert run.evaluate()["mrr"] > 0.3


def test_a_run_with_folds_opens_with_the_same_scores(larger, tmp_path):
    run = mmkg.train(larger, tmp_path, **QUICK | {"mixer": "auto", "mixer_folds": 2})
    assert run.record.second_stage.choices["entities"].has_folds
    assert torch.equal(all_scores(mmkg.load(tmp_path)), all_scores(run))
    assert mmkg.load(tmp_path).record.second_stage == run.record.second_stage


def test_no_fold_is_begun_that_the_time_limit_would_cut(larger, monkeypatch):
    monkeypatch.setattr(fit, "FOLD_MARGIN", 1e9)
    assert not mmkg.train(larger, time_limit=600, **QUICK).record.second_stage.fold_facts
    assert mmkg.train(larger, **QUICK).record.second_stage.fold_facts


def test_no_fold_is_trained_by_default_where_it_could_mislead_or_serves_nothing(
    larger, monkeypatch
):
    earlier, asked = mmkg.train(larger, **QUICK | {"mixer_folds": 1}), []
    monkeypatch.setattr(fit, "_is_worth_it", lambda *given: asked.append(given))
    for given in (
        QUICK | {"evidence": [Remembers(), "rules"]},
        QUICK | {"mixer": "prior"},
        QUICK | {"model": "complex", "rerank": True},
        {"start_from": earlier, "epochs": 1, "shortlist": 16},
    ):
        mmkg.train(larger, **given)
    assert not asked
    mmkg.train(larger, **QUICK)
    assert asked


def test_a_mixer_without_any_examples_is_refused(data):
    with pytest.raises(mmkg.InputError, match=r"mixer_validation.*mixer_folds above 0"):
        mmkg.train(data, mixer_folds=0, **QUICK | ALONE)


def _examples(count, telling):
    """The answer is the candidate with the most in the `telling` one of two columns."""
    x = torch.randn(count, 40, 3).index_fill(2, torch.tensor(0), 0)
    right = x[..., telling] == x[..., telling].amax(1, keepdim=True)
    return Examples(x, torch.zeros(count, dtype=torch.long), torch.arange(count) % 4, right, ~right)


@pytest.mark.parametrize(("telling", "has_folds"), [(1, True), (2, False)])
def test_folds_are_left_out_if_they_teach_what_does_not_hold_for_validation(telling, has_folds):
    prior = {"embedding/score": 1.0, "one/x": 0.0, "other/x": 0.0}
    given = _examples(300, 1), prior, 1, 300, lambda: 1, "auto", [_examples(1500, telling)]
    _, choice = choose_mixer(*given)
    assert choice.has_folds == has_folds
    assert choice.shortlist_mrr[choice.mixer + " with folds" * has_folds] > 0.8


@pytest.mark.parametrize("size", [8, 40, 64])
def test_sampled_negatives_stand_for_all_of_them(size):
    one = _examples(1, 1)
    one.wrong[0, :5] = False
    many = one[torch.zeros(4000, dtype=torch.long)]
    sampled, offset = many.sampled(2 * many.x[..., 2], size)
    assert sampled.x.size(1) == min(size, 40)
    assert torch.equal(sampled.x[sampled.right], many.x[many.right])
    scores = sampled.x[..., 1:].sum(2) + offset
    total = one.x[one.wrong][:, 1:].sum(1).exp().sum().item()
    assert scores[sampled.wrong].exp().sum().item() / len(many) == pytest.approx(total, rel=0.05)


def test_a_query_with_many_answers_keeps_negatives():
    one = _examples(1, 1)
    one.right[0, :30], one.wrong[0, :30] = True, False
    sampled, _ = one.sampled(one.x[..., 2], 8)
    assert sampled.right.sum() == sampled.wrong.sum() == 4


@pytest.mark.parametrize("change", [{"rerank": False}, {"mixer": "prior"}])
def test_a_runs_settings_may_be_given_again_where_folds_serve_nothing(data, change):
    run = mmkg.train(data, epochs=1, **change)
    settings = run.record.settings.flat()
    assert mmkg.train(data, **settings).record.settings == run.record.settings
    mmkg.train(data, **settings | {"mixer_folds": 0})


def test_a_runs_settings_may_be_given_again_with_from(larger):
    run = mmkg.train(larger, **QUICK)
    later = mmkg.train(larger, start_from=run, **run.record.settings.flat() | {"shortlist": 16})
    assert not later.record.second_stage.fold_facts


def test_a_finished_run_is_not_resumed_under_a_limit_that_would_cost_its_folds(larger, tmp_path):
    limit = 1.1 * mmkg.train(larger, tmp_path, **QUICK).record.training_seconds
    with pytest.raises(mmkg.InputError, match="used up that time limit"):
        mmkg.train(larger, tmp_path, resume=True, time_limit=limit, **QUICK)
