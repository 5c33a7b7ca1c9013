import torch
from hypothesis import given
from hypothesis import strategies as st

from mmkg.graph.split import hold_out
from tests.graphs import small_graphs


def as_set(facts):
    return set(map(tuple, facts.tolist()))


@given(small_graphs, st.integers(0, 5))
def test_a_split_is_a_fair_partition(facts, seed):
    parts = hold_out(torch.tensor(facts), 2, seed)
    train, valid, test = map(as_set, parts)
    assert train | valid | test == set(facts)
    assert sum(map(len, parts)) == len(set(facts))
    entities = {entity for head, _, tail in train for entity in (head, tail)}
    for part in (valid, test):
        for head, relation, tail in part:
            assert {head, tail} <= entities
            assert relation in {fact[1] for fact in train}
            assert (tail, relation, head) in part or (tail, relation, head) not in facts


@given(small_graphs, st.randoms())
def test_the_order_of_rows_does_not_matter(facts, random):
    shuffled = random.sample(facts, len(facts))
    for one, other in zip(*(hold_out(torch.tensor(f), 2) for f in (facts, shuffled)), strict=True):
        assert torch.equal(one, other)


def test_a_tenth_goes_to_each_part_and_the_seed_chooses_it():
    facts = torch.cartesian_prod(torch.arange(20), torch.arange(2), torch.arange(20, 45))
    assert [len(part) for part in hold_out(facts, 2)] == [800, 100, 100]
    assert as_set(hold_out(facts, 2, seed=0)[2]) != as_set(hold_out(facts, 2, seed=1)[2])
