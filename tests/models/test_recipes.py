import pytest
import torch
from hypothesis import given, settings

import mmkg
from tests.graphs import (
    all_scores,
    dataset_of,
    items_of_five_kinds,
    random_facts,
    small_graphs,
)


@pytest.mark.parametrize(
    ("choice", "least_mrr"),
    [
        ({"rerank": True}, 0.9),
        ({}, 0.9),
        ({"model": "distmult"}, 0.9),
        ({"model": "transe"}, 0.8),
        ({"model": "rotate"}, 0.8),
        ({"model": "rgcn"}, 0.8),
        ({"scorer": "conv"}, 0.8),
        ({"graph_layers": 1, "graph_layer": "wgcn"}, 0.8),
        ({"graph_layers": 2, "scorer": "conv"}, 0.5),
    ],
    ids=str,
)
def test_each_kind_of_model_learns_a_rule_and_reloads(grouped, tmp_path, choice, least_mrr):
    run = mmkg.train(grouped, tmp_path, epochs=30, rank=16, **{"rerank": False} | choice)
    assert run.evaluate()["mrr"] > least_mrr
    assert torch.equal(all_scores(mmkg.load(tmp_path)), all_scores(run))


def test_random_facts_score_at_chance():
    figures = mmkg.train(dataset_of(random_facts()), epochs=15, rank=16, shortlist=32).evaluate()
    assert figures["mr"] == pytest.approx(72, abs=7)
    assert figures["mrr"] < 0.06


@settings(max_examples=25)
@given(small_graphs)
def test_any_graph_with_a_fact_trains_and_answers(facts):
    data = dataset_of(facts)
    head, relation, tail = facts[0]
    run = mmkg.train(data, epochs=2, rank=4, lstm_width=4)
    assert len(run.predict(head, tail=tail, exclude_known=False, explain=True)) > 0
    found = run.predict(head, relation, k=None, exclude_known=False, explain=True)
    assert sorted(found["tail"]) == data.graph.entities.ids
    assert found["probability"].between(0, 1).all()


def test_a_graph_without_a_fair_split_says_why_it_has_no_figure():
    run = mmkg.train(dataset_of([("a", "r", "b"), ("c", "r", "d")]), max_epochs=200)
    assert run.record.history[-1].epoch == 200
    assert run.record.metrics == {"valid": None, "test": None}
    with pytest.raises(mmkg.InputError, match=r"no accuracy figure.*too few facts"):
        run.evaluate()


@pytest.mark.parametrize("modality", ["text", "image", "number"])
def test_features_place_entities_that_have_no_facts(tmp_path, modality):
    data = items_of_five_kinds(tmp_path)
    nodes = data.graph["entity"]
    nodes[f"x_{modality}"] = torch.eye(5)[torch.arange(205) % 5] + 0.1 * torch.randn(205, 5)
    nodes[f"has_{modality}"] = torch.arange(205) < 200
    nodes[f"x_{modality}"][200:] = torch.nan
    assert mmkg.train(data, epochs=20, rank=8).evaluate()["mrr"] > 0.9
    assert mmkg.train(data, epochs=20, rank=8, model="complex").evaluate()["mrr"] < 0.3


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"model": "complx"}, "Did you mean 'complex'"),
        ({"model": torch.nn.Linear(1, 1)}, "not a link predictor"),
        ({"set": {"rnak": 3}}, "Did you mean 'rank'"),
        ({"rank": "big"}, "rank cannot be .big.*integer"),
        ({"rank": 0}, "equal to 1|greater than 0"),
        ({"n3": "nan"}, "finite"),
        ({"scorer": "tucker"}, "be .complex"),
        ({"modalities": "structure,images"}, "Did you mean 'image'"),
        ({"modalities": ["text"]}, "No entity has the modality 'text'"),
        ({"without": "drect"}, "Did you mean 'direct'"),
        ({"window": 4}, "window"),
        ({"device": "abacus"}, "--device cpu"),
    ],
)
def test_a_wrong_choice_is_refused_before_anything_is_written(grouped, tmp_path, choice, message):
    with pytest.raises(mmkg.InputError, match=message):
        mmkg.train(grouped, tmp_path / "run", **choice)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("entities", "rate"), [(150, 0.04), (3000, 0.1)])
def test_a_distance_scorer_takes_longer_steps_where_entities_have_few_facts(entities, rate):
    data = dataset_of(random_facts(entities))
    run = mmkg.train(data, model="transe", epochs=1, rank=2)
    assert run.record.settings.training.learning_rate == rate
