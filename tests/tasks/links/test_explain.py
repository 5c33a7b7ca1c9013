import dataclasses

import pytest
import torch

import mmkg
from mmkg.graph.knowledge_graph import with_facts
from mmkg.rerank.stages import Stages
from mmkg.tasks.run import Run
from tests.graphs import dataset_of, grouped_facts, items_of_five_kinds, named


def without_facts(run, facts):
    """The same weights, on a graph that lacks these facts."""
    graph, stages = run.data.graph, run.stages
    gone = [[graph.entities[h], graph.relations[r], graph.entities[t]] for h, r, t in facts]
    kept = torch.tensor([fact for fact in run.data.train.tolist() if fact not in gone])
    data = dataclasses.replace(run.data, graph=with_facts(graph, kept))
    return Run(
        Stages(data, run.model, stages.modalities, stages.device, True, stages.second_stage),
        run.record,
    )


def held_out_nationalities(run):
    return [fact for fact in named(run.data, run.data.test) if fact[1] == "nationality"]


@pytest.mark.parametrize("asked", ["head", "relation", "tail"])
def test_taking_a_listed_paths_facts_away_lowers_the_score(citizens, asked):
    trained, checked = set(named(citizens.data, citizens.data.train)), 0
    for fact in held_out_nationalities(citizens)[:8]:
        question = dict(zip(("head", "relation", "tail"), fact, strict=True)) | {asked: None}
        best = citizens.predict(**question, k=1, exclude_known="train", explain=True).iloc[0]
        assert best["path_weights"] == sorted(best["path_weights"], reverse=True)
        for path in best["paths"]:
            assert set(map(tuple, path)) <= trained
            assert best["head"] in path[0]
            assert best["tail"] in path[-1]
            after = without_facts(citizens, path).predict(**question, k=None, exclude_known=False)
            assert after.set_index(asked)["score"][best[asked]] < best["score"]
            checked += 1
    assert checked >= 5


def test_the_rule_that_made_the_graph_is_the_usual_reason(citizens):
    first_reasons = []
    for person, relation, _ in held_out_nationalities(citizens):
        best = citizens.predict(person, relation, k=1, exclude_known="train", explain=True).iloc[0]
        first_reasons += best["path_names"][:1]
        if [step[1] for path in best["paths"][:1] for step in path] == ["born in", "lies in"]:
            city = best["paths"][0][0][2]
            assert first_reasons[-1] == f"{person} -born in-> {city} -lies in-> {best['tail']}"
    assert sum("-born in->" in reason for reason in first_reasons) > len(first_reasons) / 2 > 5


def test_explaining_changes_no_answer(citizens):
    plain = citizens.predict("person3", "nationality")
    assert citizens.predict("person3", "nationality", explain=True)[plain.columns].equals(plain)


@pytest.mark.parametrize("rerank", [False, True])
def test_the_modality_that_holds_the_answer_gets_the_weight(tmp_path, rerank):
    data = items_of_five_kinds(tmp_path)
    nodes = data.graph["entity"]
    nodes.x_image = torch.eye(5)[torch.arange(205) % 5] + 0.1 * torch.randn(205, 5)
    nodes.x_text = torch.randn(205, 5)
    nodes.has_image = nodes.has_text = torch.arange(205) < 200
    run = mmkg.train(data, epochs=15, rank=8, rerank=rerank)
    best = run.predict("item190", "kind", exclude_known="train", explain=True).iloc[0]
    assert best["tail"] == "kind0"
    assert best["modality_weights"]["image"] > max(0.5, 3 * best["modality_weights"]["text"])


@pytest.mark.parametrize("rerank", [False, True])
def test_a_modalitys_weight_is_its_part_of_the_log_probability_among_new_answers(rerank):
    data = dataset_of(grouped_facts(30))
    nodes = data.graph["entity"]
    nodes.x_text, nodes.has_text = torch.randn(54, 8), torch.ones(54, dtype=torch.bool)
    run = mmkg.train(data, epochs=5, rank=8, rerank=rerank, mixer="prior" if rerank else "auto")
    question = {"relation": "maker", "tail": "maker1", "k": None, "exclude_known": "train"}
    whole = run.predict(**question, explain=True).set_index("head")
    blank = Run(run.stages.without("text"), run.record).predict(**question).set_index("head")
    shares = [torch.tensor(t["score"][whole.index].tolist()).log_softmax(0) for t in (whole, blank)]
    weights = torch.tensor([own["text"] for own in whole["modality_weights"]])
    torch.testing.assert_close(weights, shares[0] - shares[1], atol=1e-3, rtol=1e-3)
