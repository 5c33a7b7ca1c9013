import pytest
import torch

import mmkg
from tests.graphs import named


def facts_in(table):
    return set(zip(table["head"], table["relation"], table["tail"], strict=True))


def test_known_facts_are_hidden_as_asked_and_no_score_changes(shop):
    tables = [
        shop.predict(relation="maker", tail="maker2", k=None, exclude_known=hidden)
        for hidden in (False, "train", True)
    ]
    everything, untrained, new = map(facts_in, tables)
    assert len(everything) == 114
    assert untrained == everything - set(named(shop.data, shop.data.train))
    assert new == everything - set(named(shop.data))
    assert len(new) < len(untrained) < len(everything)
    for table in tables:
        assert table["score"].is_monotonic_decreasing
        assert len(table.merge(tables[0])) == len(table)
    assert tables[1]["probability"].is_monotonic_decreasing


def test_the_best_suggestion_is_usually_the_held_out_fact_and_says_so(shop):
    asked = named(shop.data, shop.data.test)
    best = [
        shop.predict(head, relation, k=1, exclude_known="train").iloc[0]
        for head, relation, _ in asked
    ]
    accuracy = sum(row["tail"] == fact[2] for row, fact in zip(best, asked, strict=True)) / 36
    assert accuracy > 0.8
    assert sum(row["probability"] for row in best) / 36 == pytest.approx(accuracy, abs=0.15)


def test_the_relation_between_two_entities_is_predicted_and_evaluated(shop):
    ranks = []
    for head, relation, tail in named(shop.data, shop.data.test):
        found = shop.predict(head=head, tail=tail, k=None, exclude_known="train")
        assert sorted(found["relation"]) == ["colour", "maker", "shelf", "size"]
        ranks.append(1 + found["relation"].tolist().index(relation))
    figures = shop.evaluate()["relations"]
    assert figures["queries"] == 36
    assert figures["mrr"] == pytest.approx(sum(1 / rank for rank in ranks) / 36)
    assert figures["mrr"] > 0.9


@pytest.mark.parametrize("typed", ["Oak table", " oak TABLE ", "ITEM0"])
def test_a_name_stands_for_its_id(shop, typed):
    assert shop.predict(typed, "has colour").equals(shop.predict("item0", "colour"))


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"head": "Oak tabel", "relation": "colour"}, "Did you mean 'Oak table'"),
        ({"head": "item0", "relation": "color"}, "Did you mean 'colour'"),
        ({"head": "Stool", "relation": "colour"}, "ids 'item1', 'item2'"),
        ({"head": "item0"}, "Give two of"),
        ({"head": "item0", "relation": "colour", "tail": "colour0"}, "Give two of"),
        ({"head": "item0", "relation": "colour", "k": 0}, "at least 1"),
        ({"head": "item0", "relation": "colour", "exclude_known": "test"}, "exclude_known"),
    ],
)
def test_a_wrong_question_is_explained(shop, question, message):
    with pytest.raises(mmkg.InputError, match=message):
        shop.predict(**question)


def test_a_relation_that_a_subgraph_left_without_facts_is_never_suggested(grouped):
    none = {("entity", "r1", "entity"): torch.zeros(0, dtype=torch.long)}
    run = mmkg.train(grouped.graph.edge_subgraph(none), epochs=1, rank=4)
    with pytest.raises(mmkg.InputError, match="'maker' has no training fact"):
        run.predict("item0", "maker")
    found = run.predict("item0", tail="maker0", k=None, exclude_known=False)
    assert sorted(found["relation"]) == ["colour", "shelf", "size"]
    assert "maker" not in {*run.complete()["relation"]}
