import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.graph.facts import no_facts
from mmkg.graph.knowledge_graph import with_facts
from mmkg.graph.packing import pack, unpack
from tests.graphs import grouped_facts, named
from tests.labelled import Row, labelled, rows_of

ends, weights = st.sampled_from("abcdef"), st.sampled_from([None, 0.0, 0.5, 2.0])
some_rows = st.lists(
    st.builds(Row, ends, st.sampled_from("rs"), ends, st.booleans(), weights), max_size=60
)
ANCHOR = Row("x", "r", "y")


def settled(rows):
    found = set()
    for fact in {row[:3] for row in rows}:
        label = all(row.label for row in rows if row[:3] == fact)
        own = {row.weight for row in rows if row[:4] == (*fact, label)} - {None}
        found.add(Row(*fact, label, max(own, default=None)))
    return found


def test_indexing_keeps_the_columns_aligned():
    facts = mmkg.Facts(torch.arange(9).view(3, 3), torch.arange(3.0), torch.arange(3) != 1)
    for rows in (1, slice(1, 2), [1], ~facts.label):
        one = facts[rows]
        assert one.triples.tolist() == [[3, 4, 5]]
        assert (len(one), one.weight.tolist(), one.label.tolist()) == (1, [1], [False])
    with pytest.raises(mmkg.InputError, match=r"\[n\] weights"):
        mmkg.Facts(facts.triples, torch.ones(2))
    with pytest.raises(mmkg.InputError, match="must be bool"):
        mmkg.Facts(facts.triples, label=torch.ones(3))


@given(some_rows, st.integers(0, 3))
def test_drawn_splits_keep_each_fact_once_whatever_the_order(rows, seed):
    rows = [ANCHOR, *rows]
    data, turned = labelled(seed, train=rows), labelled(seed, train=rows[::-1])
    assert rows_of(data) == settled(rows)
    assert sum(len(data.facts(split)) for split in data.splits) == len(settled(rows))
    assert named(data, data.false_facts) == sorted(r[:3] for r in settled(rows) if not r.label)
    assert all(rows_of(data, split) == rows_of(turned, split) for split in data.splits)
    assert data.warnings == turned.warnings


@given(some_rows, some_rows, some_rows)
def test_supplied_splits_stay_through_packing_and_join_by_rule(train, valid, test):
    splits = {"train": [ANCHOR, *train], "valid": valid, "test": test}
    data = labelled(**splits)
    for own in (data, unpack(*pack(data, []))):
        assert all(rows_of(own, split) == settled(rows) for split, rows in splits.items())
    joined = {row[:3]: row for row in rows_of(data.all_in_training(), "train")}
    supplied = [row for rows in splits.values() for row in settled(rows)]
    assert joined.keys() == {row[:3] for row in supplied}
    for fact, row in joined.items():
        own = [other for other in supplied if other[:3] == fact]
        in_train = own[0] in settled(splits["train"])
        assert row.label == (own[0].label if in_train else all(other.label for other in own))
        given = [other.weight for other in own if other.label == row.label]
        assert row.weight == next((weight for weight in given if weight is not None), None)


def test_false_facts_are_drawn_too_and_leave_the_true_split_alone():
    false = [(f"item{n}", "colour", f"colour{(n + 1) % 6}", False) for n in range(90)]
    plain, data = labelled(train=grouped_facts()), labelled(train=grouped_facts() + false)
    assert all(map(torch.equal, plain.splits.values(), data.splits.values()))
    assert [len(data.facts(split).false) for split in data.splits] == [72, 9, 9]


def test_choices_among_repeats_are_reported():
    rows = [("a", "r", "b", True, 1), ("a", "r", "b", True, 2), ("b", "r", "c")]
    data = labelled(train=[*rows, ("b", "r", "c", False)], valid=[("a", "r", "b", False)])
    assert data.warnings == [
        "Dropped 1 repeated fact in the train split.",
        "1 fact in the train split with different weights, of which the largest is kept: "
        "(a, r, b).",
        "1 fact in the train split given as both true and false, and taken as false: (b, r, c).",
    ]
    warnings = mmkg.inspect(data)["warnings"]
    assert "1 fact true in one split and false in another: (a, r, b)." in warnings
    with pytest.raises(mmkg.InputError, match="marked as false"):
        labelled(train=[("a", "r", "b", False)])


def test_a_weight_follows_its_fact_into_another_split():
    data = labelled(train=[(*fact, True, n) for n, fact in enumerate(grouped_facts())])
    graph = with_facts(data.graph, torch.cat([data.train, data.test]))
    moved = dataclasses.replace(data, graph=graph, valid=no_facts(), test=data.valid)
    assert rows_of(moved) == rows_of(data)


def test_plain_facts_pack_to_the_tensors_that_checkpoints_know(grouped):
    assert pack(grouped, [])[1].keys() == {
        *("facts/train", "facts/valid", "facts/test", "entity/numbers")
    }
