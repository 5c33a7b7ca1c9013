import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

import mmkg
from mmkg.graph.facts import as_queries, distinct
from mmkg.graph.knowledge_graph import build_graph
from mmkg.graph.vocabulary import Vocabulary
from mmkg.rerank import Queries, WalkEvidence
from tests.graphs import dataset_of, random_facts, small_graphs


def walked(facts, size, entities, gone=()):
    evidence, names = WalkEvidence(), Vocabulary([*map(str, range(size))])
    evidence.fit(build_graph(names, Vocabulary("abc"), facts))
    queries = Queries(entities, torch.zeros_like(entities))
    queries.hidden[:, : len(gone)] = torch.tensor(gone)
    return evidence(queries, torch.arange(size).repeat(len(entities), 1)).expm1().numpy() / 1e4


@given(small_graphs, st.data())
def test_the_chances_are_those_of_the_walks_matrix(facts, data):
    facts = distinct(torch.tensor([*facts, (8, 2, 8)]))
    gone = data.draw(st.lists(st.integers(0, len(facts) - 2), max_size=3, unique=True))
    kept = facts[[row for row in range(len(facts)) if row not in gone]]
    ways, edges = np.bincount(as_queries(facts)[:, 0], minlength=10) + 1, np.eye(10)
    np.add.at(edges, tuple(as_queries(kept)[:, ::2].T.numpy()), 1)
    chance, wanted = np.eye(10), []
    for _ in range(8):
        shares = chance / ways
        chance = (shares * (shares >= 1e-4)) @ edges
        wanted.append(chance * np.sqrt(ways[:, None] / ways))
    found = walked(facts, 10, torch.arange(10), gone)
    np.testing.assert_allclose(found, np.stack(wanted, 2)[..., [2, 4, 7]], atol=1e-5)


def test_a_walk_fills_a_large_star_and_ends_at_a_larger_one():
    for leaves, is_passed in ((4_000, True), (30_000, False)):
        facts = torch.tensor([(0, 0, leaf) for leaf in range(1, leaves + 1)])
        found = walked(facts, leaves + 1, torch.tensor([0, 0]))
        assert (found[..., 0] > 0).all() == found.any() == is_passed


def test_only_a_sparse_graph_has_walks(citizens):
    dense = mmkg.train(dataset_of(random_facts()), epochs=1, rank=4, mixer="prior", shortlist=4)
    assert "walks" in citizens.stages.second_stage.evidence
    assert "walks" not in dense.stages.second_stage.evidence
