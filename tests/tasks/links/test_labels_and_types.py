import math

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import HeteroData

import mmkg
from benchmarks.planted_labels import with_false_facts, with_types, with_weights
from mmkg.evaluation.classification import FactCalibration, FactScores, classification
from mmkg.graph.entity_types import RDF_TYPE
from mmkg.graph.weights import importance
from tests.graphs import dataset_of, grouped_facts, named, write_rows
from tests.labelled import QUICK, Row, labelled, rows_of

FIRST_STAGE = {"rerank": False, "rank": 16}
SECOND_STAGE = {"rank": 8, "epochs": 5, "mixer": "linear"}


def test_weights_keep_noise_from_drowning_the_sure_facts(tmp_path):
    plain, weighted = (
        mmkg.train(with_weights(tmp_path, used), epochs=40, **FIRST_STAGE).record.metrics["test"]
        for used in (False, True)
    )
    assert weighted["mrr"] > 1.5 * plain["mrr"]


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([0.2, 0.6, math.nan], [1 / 3, 1, 5 / 3]),
        ([0, math.e - 1, math.e**2 - 1], [0, 1, 2]),
        ([-1, 0.5, 3], [1, 1, 1]),
        ([0, 0, 0], [1, 1, 1]),
    ],
)
def test_each_relation_has_its_own_scale_of_weights(weights, expected):
    triples = torch.tensor([[0, 0, 1], [0, 0, 2], [0, 0, 3], [0, 2, 1]])
    found = importance(mmkg.Facts(triples, torch.tensor([*weights, 500.0])))
    assert found.tolist() == pytest.approx([*expected, 1])


@pytest.mark.parametrize("shape", [{}, {"negatives": 4}, {"graph_layers": 1, "negatives": 4}])
def test_training_pushes_a_likely_false_fact_down(shape):
    false = [(f"item{n}", "colour", f"colour{n % 6}") for n in range(0, 90, 5)]
    rows = [f for f in grouped_facts() if f not in false] + [(*f, False) for f in false]
    data = labelled(train=rows, valid=[])
    ignored, used = (
        mmkg.train(data, epochs=30, false_weight=weight, **FIRST_STAGE, **shape).score(false)
        for weight in (0, 4)
    )
    assert used["score"].mean() < ignored["score"].mean() - 1
    assert used["known"].all()
    assert not used["probability"].any()


def test_false_facts_help_to_tell_others_from_true_ones(tmp_path):
    own = {"evidence": "counts,false", **SECOND_STAGE}
    plain, told = (
        mmkg.train(with_false_facts(tmp_path / "data", used), tmp_path / str(used), **own)
        for used in (False, True)
    )
    before, after = (run.record.metrics["test"]["classification"] for run in (plain, told))
    assert after["average_precision"] > before["average_precision"] + 0.1
    assert after["accuracy"] > before["accuracy"] + 0.1
    assert (after["true_facts"], after["false_facts"]) == (400, 400)

    found = mmkg.load(told.path).score(tmp_path / "data/test.csv")["probability"]
    label = pd.read_csv(tmp_path / "data/test.csv")["label"]
    assert ((found >= 0.5) == label).mean() == pytest.approx(after["accuracy"], abs=0.005)
    assert found.mean() == pytest.approx(0.5, abs=0.07)


def test_no_score_depends_on_the_test_labels(tmp_path):
    folder = with_false_facts(tmp_path, True)
    asked, first = pd.read_csv(folder / "test.csv"), mmkg.train(folder, **QUICK)
    asked.assign(label=1 - asked["label"]).to_csv(folder / "test.csv", index=False)
    assert first.record.fact_calibration
    assert first.score(asked).equals(mmkg.train(folder, **QUICK).score(asked))


def test_a_false_fact_that_an_earlier_run_learned_from_is_no_test():
    rows = [
        *grouped_facts(30),
        *(Row(f"item{n}", "size", f"item{n + 1}", False) for n in range(29)),
    ]
    first = mmkg.train(labelled(train=rows), **QUICK)
    later = mmkg.train(labelled(1, train=rows), start_from=first, epochs=1)
    assert not rows_of(first.data, "train", "valid") & rows_of(later.data, "test")
    assert rows_of(later.data) == rows_of(first.data)


def test_facts_that_move_into_training_keep_their_weights():
    rows = [Row(*fact, True, 0.25) for fact in grouped_facts(30)]
    first = mmkg.train(labelled(train=rows), **QUICK)
    later = mmkg.train(labelled(1, train=rows), start_from=first, epochs=1)
    assert later.stages.context.flat.edge_weight.unique().tolist() == [0.25]


def test_a_few_false_validation_facts_among_many_true_ones_calibrate():
    true, false = grouped_facts(), [(f"item{n}", "size", "item0", False) for n in range(10)]
    data = labelled(train=true[:200], valid=true[200:] + false)
    assert mmkg.train(data, mixer_facts=5, **QUICK).record.fact_calibration


def test_a_validation_fact_counts_by_its_weight():
    scores, label = FactScores(*torch.full((2, 400, 2), -3.0)), torch.arange(400) % 2 == 0
    fitted = FactCalibration.fit(scores, label, 0.5 + label)
    assert fitted(scores)[0].item() == pytest.approx(0.75, abs=0.01)


@given(st.lists(st.tuples(st.sampled_from([0, 0.3, 0.5, 0.9]), st.booleans())))
def test_average_precision_is_the_mean_precision_at_each_true_fact(rows):
    rows = [*rows, (0.3, True)]
    found = classification(*map(torch.tensor, zip(*rows, strict=True)))
    above = [[own for p, own in rows if p >= least] for least, label in rows if label]
    assert found["average_precision"] == pytest.approx(
        sum(sum(a) / len(a) for a in above) / len(above)
    )
    assert found["accuracy"] == pytest.approx(sum((p >= 0.5) == own for p, own in rows) / len(rows))


def test_types_tell_of_entities_without_facts_and_limit_the_answers(tmp_path, cli):
    own = {"evidence": "types", **SECOND_STAGE}
    plain, typed = (
        mmkg.train(with_types(tmp_path / "data", used), tmp_path / str(used), **own)
        for used in (False, True)
    )
    assert plain.evaluate()["heads"]["mrr"] < 0.3 < 0.9 < typed.evaluate()["heads"]["mrr"]
    assert mmkg.load(typed.path).evaluate() == typed.evaluate()
    # No thing of an odd type is ever owned under this relation.
    last = typed.predict("team0", "owns0", k=None)["tail"][-600:].str.extract(r"(\d+)")[0]
    assert (last.astype(int) % 2).mean() > 0.95

    wanted = {f"thing{n}" for n in range(1200) if n % 8 in (3, 5)}
    asked = {"k": None, "types": ["Type3", "type5"]}
    assert {*typed.predict("team0", "owns0", **asked)["tail"]} == wanted
    assert {*typed.predict_many([("team0", "owns0", None)], **asked)["tail"]} == wanted
    asking = "predict", typed.path, "--head", "team0", "--relation", "owns0", "--type"
    assert "team7" in cli(*asking, "group7")
    assert "Did you mean" in cli(*asking, "typo3", code=2)
    with pytest.raises(mmkg.InputError, match="No entity has a type"):
        plain.predict("team0", "owns0", types="type3")


def test_a_stated_rdf_type_limits_answers_too():
    stated = [(f"colour{n}", RDF_TYPE[0], "Warm" if n < 2 else "Cold") for n in range(6)]
    data = dataset_of(grouped_facts() + stated)
    run = mmkg.train(data, epochs=20, **FIRST_STAGE)
    warm = {head for head, _, tail in named(data, data.train) if tail == "Warm"}
    assert {*run.predict("item3", "colour", types="warm")["tail"]} == warm != set()
    found = run.complete(relations="colour", types="Warm", exclude_known="train", questions=50)
    assert set() < {*found["tail"]} <= warm


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("Type", ["city; capital", "n/a"], [("capital", "city"), ()]),
        (":LABEL", [":City:Capital", "Country"], [("Capital", "City"), ("Country",)]),
        ("class", ["['x', 'y']", "z"], [("x", "y"), ("z",)]),
        ("type", ["b", "Bee"], [(), ()]),
    ],
)
def test_types_are_read_unless_they_repeat_facts(tmp_path, column, cells, expected):
    write_rows(tmp_path / "triples.tsv", [("a", "type", "b"), ("b", "type", "b")])
    rows = [("id", "name", column), ("a", "Ay", cells[0]), ("b", "Bee", cells[1])]
    write_rows(tmp_path / "entities.tsv", rows)
    data = mmkg.load_dataset(tmp_path)
    assert data.graph["entity"].types == expected
    assert mmkg.load_dataset(mmkg.to_networkx(data)).graph["entity"].types == expected
    assert data.graph.subgraph({"entity": torch.tensor([1])})["entity"].types == expected[1:]


def test_pygs_node_types_are_types():
    graph = HeteroData(author={"num_nodes": 1}, paper={"num_nodes": 2})
    graph["author", "wrote", "paper"].edge_index = torch.tensor([[0, 0], [0, 1]])
    for own in (graph, graph.to_homogeneous()):
        assert mmkg.load_dataset(own).graph["entity"].types == [("author",), *[("paper",)] * 2]
