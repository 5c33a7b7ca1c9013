import random

import pandas as pd
import pytest
import torch

import mmkg
from mmkg.graph.facts import as_queries
from mmkg.graph.knowledge_graph import build_graph
from mmkg.graph.vocabulary import Vocabulary
from mmkg.rerank import Context, NumberEvidence, Queries
from mmkg.runtime.budget import Budget
from tests.graphs import write_rows

QUICK = {"epochs": 2, "rank": 4, "mixer_folds": 0, "feature_steps": 10, "mixer": "linear"}
PEOPLE = 120


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A work is made 30 to 34 years after its maker's birth. Sizes and owners tell nothing."""
    draw, folder = random.Random(0), tmp_path_factory.mktemp("works")
    born = [draw.randrange(1500, 1950) for _ in range(PEOPLE)]
    rows = [(f"person{n}", str(year), "", str(draw.random())) for n, year in enumerate(born)]
    facts = []
    for n in range(600):
        maker = draw.randrange(PEOPLE)
        year = str(born[maker] + draw.randrange(30, 35)) if n % 20 else ""
        rows.append((f"work{n}", "", year, str(draw.random())))
        facts.append((f"work{n}", "made by", f"person{maker}"))
        facts.append((f"work{n}", "owned by", f"person{draw.randrange(PEOPLE)}"))
    write_rows(folder / "triples.tsv", facts)
    write_rows(folder / "entities.tsv", [("id", "born", "made", "size"), *rows])
    return mmkg.load_dataset(folder)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    mmkg.train(data, out, modalities="structure,number", **QUICK)
    return mmkg.load(out)


def test_only_a_pair_of_columns_that_tells_something_is_kept(data):
    evidence, graph = NumberEvidence(), data.graph
    evidence.fit(graph)
    made_by = int(graph.relations.positions(["made by"]))
    assert evidence.log_ratios.any(2).nonzero().tolist() == [[made_by, 0]]
    assert [graph.number_names[at] for at in evidence.pairs[made_by, 0]] == ["made", "born"]


def test_a_usual_difference_counts_alike_from_both_ends_and_a_gap_not_at_all(data):
    evidence, graph = NumberEvidence(), data.graph
    evidence.fit(graph)
    real = data.train[data.train[:, 1] == graph.relations.positions(["made by"])]
    facts = torch.cat([real, torch.column_stack([real[:, :2], real[:, 2].roll(40)])])
    entity, relation, answer = as_queries(facts).T
    tails, heads = evidence(Queries(entity, relation), answer[:, None])[:, 0, 0].chunk(2)
    assert torch.equal(tails, heads)
    made, born = (graph["entity"].numbers[:, graph.number_names.index(n)] for n in ("made", "born"))
    age = made[facts[:, 0]] - born[facts[:, 2]]
    assert age.isnan().any()
    assert not tails[age.isnan()].any()
    assert tails[(age >= 30) & (age <= 34)].mean() > 2
    assert tails[(age < 30) | (age > 34)].max() < -1


def test_differences_raise_the_accuracy_of_a_stored_run(data, run):
    plain = mmkg.train(data, modalities="structure,number", without="numbers", **QUICK)
    assert run.evaluate()["mrr"] > plain.evaluate()["mrr"] + 0.08
    assert run.evaluate()["mrr"] == pytest.approx(run.record.metrics["test"]["mrr"])


@pytest.mark.parametrize("asked", ["head", "tail"])
def test_an_explanation_names_both_numbers(run, asked):
    ends = [(None, f"person{n}") if asked == "head" else (f"work{n}", None) for n in range(8)]
    found = pd.concat([run.predict(head, "made by", tail, explain=True) for head, tail in ends])
    graph, named = run.data.graph, found["reasons"].map(lambda own: "usual amount" in str(own))
    assert 0 < named.sum() < len(found)
    for row in found[named].itertuples():
        assert f"made of {row.head} and born of {row.tail} differ by a usual amount" in row.reasons
        work, person = graph["entity"].numbers[graph.entities.positions([row.head, row.tail])]
        made, born = map(graph.number_names.index, ("made", "born"))
        assert 30 <= work[made] - person[born] <= 34
        assert row.modality_weights["number"] > 0


def test_a_run_without_the_modality_reads_no_number(data):
    run = mmkg.train(data, modalities="structure", **QUICK)
    assert "numbers" not in run.stages.second_stage.evidence


def fitted(numbers, facts, seconds=None):
    names = Vocabulary([*map(str, range(len(numbers)))])
    graph = build_graph(names, Vocabulary([*map(str, range(facts[:, 1].max() + 1))]), facts)
    graph["entity"].numbers, evidence = numbers.double(), NumberEvidence()
    evidence.attach(Context(graph))
    evidence.context.budget = Budget(seconds)
    evidence.fit(graph)
    return evidence


def pairs_of_entities(count, relations=1):
    at = torch.arange(count)
    return torch.stack([at, at * relations // count, at + count], 1)


def test_the_one_telling_pair_among_many_columns_is_found_if_there_is_time():
    numbers, facts = torch.randn(800, 30), pairs_of_entities(400)
    numbers[400:, 29] = numbers[:400, 17] + 1
    assert fitted(numbers, facts).pairs[0].tolist() == [[17, 29], [0, 0], [0, 0], [0, 0]]
    assert not fitted(numbers, facts, seconds=0).log_ratios.any()


def test_random_numbers_give_no_pair():
    assert not fitted(torch.randn(60_000, 6), pairs_of_entities(30_000, 100)).log_ratios.any()


def test_a_difference_beyond_all_real_ones_is_not_usual():
    numbers = torch.rand(801, 1) * 100
    numbers[400:800], numbers[800] = numbers[:400] * 3, 1e9
    evidence, first = fitted(numbers, pairs_of_entities(400)), torch.zeros(1, dtype=torch.long)
    assert evidence.log_ratios.any()
    assert evidence(Queries(first, first), torch.tensor([[800]]))[0, 0, 0] < 0
