"""Which training facts a fold holds."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmkg.graph.facts import distinct, mirrored, no_facts
from mmkg.rerank.folds import training_fold

facts = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2), st.integers(0, 9)), min_size=1)


def ring(start, relation, steps=(1, 2), size=500):
    heads = torch.arange(size).repeat(len(steps))
    tails = (heads + torch.tensor(steps).repeat_interleave(size)) % size
    return torch.stack([start + heads, torch.full_like(heads, relation), start + tails], 1)


KINDS = {
    "plain": ring(0, 0),
    "mirrored": torch.cat([ring(1000, 1), mirrored(ring(1000, 1))]),
    "linked": torch.cat([ring(2000, 2), mirrored(ring(2000, 3))]),
    "alone": torch.tensor([(0, 4, 3000 + at) for at in range(1000)]),
}
HELD_OUT = {
    "plain": (5, 0, 100),
    "mirrored": (1, 0, 0),
    "linked": (0, 7, 1),
    "alone": (9999, 0, 1),
}
TRAIN = torch.cat([*KINDS.values()])


@pytest.mark.parametrize("kind", KINDS)
def test_a_fold_has_only_the_kinds_of_fact_that_are_held_out(kind):
    is_held = training_fold(TRAIN, 0, torch.tensor([HELD_OUT[kind]]))
    for name, own in zip(KINDS, is_held.split([*map(len, KINDS.values())]), strict=True):
        assert own.float().mean() == (pytest.approx(0.2, abs=0.04) if name == kind else 0)


def test_a_fold_has_the_held_out_shares_and_a_tenth_of_the_facts():
    like = torch.tensor([HELD_OUT["linked"]] * 3 + [HELD_OUT["mirrored"]] * 2)
    _, of_mirrored, of_linked, _ = training_fold(TRAIN, 1, like).split([1000, 2000, 2000, 1000])
    assert [of_mirrored.sum(), of_linked.sum()] == pytest.approx([240, 360], rel=0.12)


def test_without_held_out_facts_to_be_like_a_fold_is_empty():
    assert not training_fold(TRAIN, 0, no_facts()).any()


@given(facts, st.none() | facts)
def test_folds_never_overlap_and_leave_a_fact_to_train_on(train, like):
    train, like = distinct(torch.tensor(train)), like and torch.tensor(like)
    folds = torch.stack([training_fold(train, fold, like) for fold in range(10)])
    assert folds.sum(0).max() <= 1
    assert not folds.all(1).any()
