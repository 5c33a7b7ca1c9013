import dataclasses
import random

import pandas as pd
import pytest
import torch

import mmkg
from mmkg.evaluation.reliability import calibration_error, reliability
from mmkg.graph.knowledge_graph import with_facts
from mmkg.tasks.links.suspect import error_rate
from tests.graphs import citizen_facts, dataset_of, named

KINDS = {
    "born in": ("person", "city"),
    "lies in": ("city", "country"),
    "knows": ("person", "person"),
}
KINDS["nationality"] = "person", "country"


def facts_in(found):
    return list(found[["head", "relation", "tail"]].itertuples(index=False, name=None))


def test_the_likeliest_facts_are_the_held_out_ones(citizens):
    found, data = citizens.complete(40, exclude_known="train"), citizens.data
    held_out = set(named(data, torch.cat([data.valid, data.test])))
    assert len(set(facts_in(found)) & held_out) >= 30
    assert found["probability"].is_monotonic_decreasing
    assert found["reason"].str.contains("->").mean() > 0.8
    assert facts_in(citizens.complete(10, exclude_known="train")) == facts_in(found)[:10]


def test_each_fact_has_the_heaviest_path_that_predict_gives_it(citizens):
    found = citizens.complete(20, exclude_known="train")
    found = found[found["path"].map(bool)]
    assert len(found) > 15
    for (head, relation, tail), path in zip(facts_in(found), found["path"], strict=True):
        heaviest = []
        for query in ((head, relation, None), (None, relation, tail)):
            own = citizens.predict(*query, k=20, exclude_known="train", explain=True)
            for row in own[(own["head"] == head) & (own["tail"] == tail)].itertuples():
                weighed = zip(row.paths, row.path_weights, strict=True)
                heaviest += [one for one, weight in weighed if weight > row.path_weights[0] - 1e-3]
        assert path in heaviest


def test_only_sensible_and_unknown_facts_are_suggested(citizens):
    everything = citizens.complete(300, exclude_known="train", relations=list(KINDS)[:2])
    born = {
        head
        for head, relation, _ in named(citizens.data, citizens.data.train)
        if relation == "born in"
    }
    assert born.isdisjoint(everything["head"])
    # The held-out facts count as well: with them, everybody has a birthplace and a nationality.
    assert citizens.complete(30, relations=["born in", "nationality"]).empty
    for head, relation, tail in facts_in(everything):
        assert (head.rstrip("0123456789"), tail.rstrip("0123456789")) == KINDS[relation]


def test_limits(citizens):
    found = citizens.complete(
        50, exclude_known="train", candidates="country3", least_probability=0.05
    )
    assert set(found["tail"]) == {"country3"}
    assert found["probability"].min() >= 0.05
    assert citizens.complete(least_probability=1).empty


def test_the_command_writes_a_file_and_never_over_one(shop, cli, tmp_path):
    command = (
        "complete",
        shop.path,
        "--out",
        tmp_path / "a.csv",
        "-k",
        5,
        "--exclude-known",
        "train",
    )
    assert "Wrote 5 facts" in cli(*command)
    assert len(pd.read_csv(tmp_path / "a.csv")) == 5
    assert "--overwrite" in cli(*command, code=2)
    assert ".xlsx" in cli("complete", shop.path, "--out", tmp_path / "a.doc", code=2)


def test_facts_that_contradict_the_rest_are_suspected():
    data = dataset_of(citizen_facts())
    facts, graph = torch.cat(list(data.splits.values())), data.graph
    rows = (facts[:, 1] == graph.relations["nationality"]).nonzero().flatten()[:200:20]
    for row in rows:
        country = int(graph.entities.ids[facts[row, 2]].removeprefix("country"))
        facts[row, 2] = graph.entities[f"country{(country + 5) % 12}"]
    data = dataclasses.replace(data, graph=with_facts(graph, facts))
    found = mmkg.train(data, model="complex", epochs=1).suspect(15, relations="nationality")
    assert len(set(facts_in(found)) & set(named(data, facts[rows]))) >= 8
    assert found["probability"].is_monotonic_decreasing
    assert found["probability"][:5].mean() > 0.1 > found["probability"].iloc[-1]


def test_probabilities_come_true_about_as_often_as_they_say(citizens):
    said, came = torch.tensor([0.1, 0.1, 0.95, 0.95]), torch.tensor([0.0, 0, 1, 0])
    assert calibration_error(said, came) == pytest.approx((0.1 + 0.45) / 2)
    score, fitted = citizens.stages.scorer("entities"), citizens.record.calibration["entities"]
    assert reliability(score, fitted, citizens.data).error < 0.03
    assert reliability(score, dataclasses.replace(fitted, intercept=3), citizens.data).error > 0.1


@pytest.mark.parametrize("final", [False, True])
def test_facts_that_the_data_never_had_come_true_as_often_as_is_said(final, tmp_path):
    facts, draw = citizen_facts(400), random.Random(0)
    given = [fact for fact in facts if fact[1] != "nationality" or draw.random() > 0.3]
    mmkg.train(dataset_of(given), tmp_path, epochs=3, rank=4, shortlist=32, final=final)
    found = mmkg.load(tmp_path).complete(80, relations="nationality")
    came = sum(fact in facts for fact in facts_in(found)) / len(found)
    assert came > 0.9
    assert found["probability"].mean() == pytest.approx(came, abs=0.2)


@pytest.mark.parametrize("rate", [0.012, 0.018, 0.025])
def test_the_share_of_mistakes_is_read_off_the_scores(rate):
    scores, forged = torch.randn(2, 20_000).double() + torch.tensor([[-2], [3]])
    scores[: int(rate * len(scores))] += 5
    assert error_rate(scores, forged) == pytest.approx(rate, abs=0.004)
