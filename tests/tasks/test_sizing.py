"""The default model's width, by the graph's size and the time limit."""

import pytest

import mmkg
from mmkg.models import sizing
from mmkg.tasks.tuning import search
from tests.graphs import dataset_of, random_facts

QUICK = {"epochs": 1, "rerank": False}


@pytest.fixture
def dense(monkeypatch):
    """It counts as large enough, and needs a limit of about 120 seconds."""
    monkeypatch.setattr(sizing, "LEAST_FACTS_FOR_WIDE", 2000)
    monkeypatch.setattr(sizing, "FACTS_PER_SECOND", 20)
    return dataset_of(random_facts())


def rank_of(*given, **settings):
    return mmkg.train(*given, **QUICK | settings).record.settings.model.rank


@pytest.mark.parametrize(
    ("settings", "rank"),
    [
        ({}, 384),
        ({"time_limit": "200"}, 384),
        ({"time_limit": 100}, 64),
        ({"rank": 8}, 8),
        ({"scorer": "transe"}, 64),
        ({"model": "complex"}, 64),
    ],
)
def test_the_default_model_is_wide_where_there_is_time(dense, settings, rank):
    assert rank_of(dense, **settings) == rank


def test_a_graph_with_few_facts_in_all_or_for_each_entity_stays_narrow(dense):
    assert rank_of(dataset_of(random_facts(count=2000))) == 64
    assert rank_of(dataset_of(random_facts(entities=1000, count=3500))) == 64


@pytest.mark.parametrize(("first", "then", "rank"), [(100, None, 64), (200, 100, 384)])
def test_a_resumed_run_keeps_its_width_under_another_limit(dense, tmp_path, first, then, rank):
    assert rank_of(dense, tmp_path, time_limit=first) == rank
    assert rank_of(dense, tmp_path, time_limit=then, epochs=2, resume=True) == rank


def test_seeds_that_are_added_later_have_the_first_ones_width(dense, tmp_path):
    rank_of(dense, tmp_path, time_limit=100)
    assert rank_of(dense, tmp_path, resume=True, seeds=2) == 64
    assert mmkg.load(tmp_path / "seed-1").record.settings.model.rank == 64


def test_tuning_tries_the_width_that_training_would_have(dense, monkeypatch):
    ranks, fit = [], search.fit_first_stage

    def watched(data, plan, *rest):
        ranks.append(plan.settings.model.rank)
        return fit(data, plan, *rest)

    monkeypatch.setattr(search, "fit_first_stage", watched)
    mmkg.tune(dense, trials=1, time_limit=100, epochs=1)
    mmkg.tune(dense, trials=1, time_limit=100, epochs=1, space=lambda trial: {"n3": 0.1})
    assert ranks == [384, 384]
