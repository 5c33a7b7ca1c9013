import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmkg.paths import build_index, paths_between, random_walks
from mmkg.paths.bodies import body_keys, distinct_bodies
from tests.graphs import small_graphs

UNLIMITED = (10_000,)
RING = [(n, 0, (n + 1) % 8) for n in range(8)]


def indexed(facts, entities=8):
    facts = torch.tensor(sorted(set(facts)))
    return facts, build_index(facts, entities)


def rows_walked(index, edges):
    return tuple(index.fact[edges[edges >= 0]].tolist())


@pytest.mark.parametrize("hops", range(1, 7))
@given(small_graphs, st.lists(st.integers(-1, 12), max_size=6))
def test_paths_equal_those_of_networkx(hops, facts, hidden):
    facts, index = indexed(facts if hops <= 3 else [*facts[:12], *RING])
    graph = nx.MultiGraph()
    graph.add_nodes_from(range(8))
    graph.add_edges_from(
        (h, t, row) for row, (h, _, t) in enumerate(facts.tolist()) if row not in hidden
    )
    expected = [
        (8 * start + end, tuple(row for *_, row in path))
        for start in range(8)
        for end in range(8)
        if start != end
        for path in nx.all_simple_edge_paths(graph, start, end, hops)
    ]
    ends = np.tile(np.arange(8), (8, 1))
    paths = paths_between(index, range(8), ends, hops, [hidden] * 8, UNLIMITED, 10_000)
    found = [(p, rows_walked(index, e)) for p, e in zip(paths.pair, paths.edges, strict=True)]
    assert sorted(found) == sorted(expected)
    order = [(pair, len(rows)) for pair, rows in found]
    assert order == sorted(order)


def test_a_sample_of_long_paths_is_bounded_and_does_not_depend_on_the_other_ends():
    _, index = indexed(map(tuple, torch.randint(60, (900, 3)).tolist()), 60)
    limits = {"hops": 6, "most_paths": (3,), "most_edges": 256}
    together = paths_between(index, [0], [range(60)], **limits)
    assert np.bincount(together.pair * 7 + (together.edges >= 0).sum(1)).max() == 3
    assert (together.edges[:, 5] >= 0).sum() > 100
    for end in range(60):
        alone = paths_between(index, [0], [end], **limits)
        assert np.array_equal(alone.edges, together.edges[together.pair == end])


def test_long_bodies_are_told_apart_where_one_number_could_not_hold_them():
    facts = torch.randint(30, (200, 3))
    facts[:, 1] = facts[:, 1] % 2 + 5000
    _, index = indexed(map(tuple, facts.tolist()), 30)
    edges = random_walks(index, 3000, hops=6)
    row, sequences = distinct_bodies(index, edges, body_keys(index, edges))
    assert np.array_equal(sequences[row], np.where(edges >= 0, index.relation[edges], -1))
    assert len(np.unique(sequences, axis=0)) == len(sequences) < len(edges)


@given(small_graphs)
def test_a_training_fact_sees_neither_itself_nor_its_inverse(facts):
    facts, index = indexed(facts)
    for starts, ends in ((facts[:, 0], facts[:, 2]), (facts[:, 2], facts[:, 0])):
        paths = paths_between(index, starts.numpy(), ends.numpy(), hidden=np.arange(len(facts)))
        for own, edges in zip(paths.pair, paths.edges, strict=True):
            assert own not in rows_walked(index, edges)


def test_a_hub_gives_a_bounded_sample_of_real_paths():
    _, index = indexed([(hub, 0, leaf) for hub in (0, 1) for leaf in range(2, 5000)], 5000)
    paths = paths_between(index, [0], [1], most_paths=(5, 20, 5))
    assert len({rows_walked(index, edges) for edges in paths.edges}) == len(paths.edges) == 20
    assert (index.target[paths.edges[:, 0]] == index.source[paths.edges[:, 1]]).all()
    assert (index.target[paths.edges[:, 1]] == 1).all()


@pytest.mark.parametrize("hops", [3, 5])
def test_threads_change_no_path(monkeypatch, hops):
    _, index = indexed(map(tuple, torch.randint(40, (400, 3)).tolist()), 40)
    starts, ends = torch.randint(40, (2, 500)).numpy()
    found = []
    for threads in (1, 3):
        monkeypatch.setattr("torch.get_num_threads", lambda threads=threads: threads)
        paths = paths_between(index, starts, ends, hops)
        found.append((paths.pair.tolist(), paths.edges.tolist()))
    assert found[0] == found[1]


def test_the_index_grows_with_the_facts_and_not_the_square_of_the_entities():
    sizes = []
    for entities in (1000, 10_000):
        _, index = indexed([(n, n % 3, n * 7 % entities) for n in range(entities)], entities)
        sizes.append(sum(array.nbytes for array in index[:-1]))
    assert sizes[1] < 11 * sizes[0]


@given(small_graphs)
def test_walks_are_seeded_paths_that_repeat_no_entity(facts):
    _, index = indexed(facts)
    walks = random_walks(index, 30, 6, seed=1)
    assert np.array_equal(walks, random_walks(index, 30, 6, seed=1))
    for edges in (walk[walk >= 0] for walk in walks):
        assert (index.target[edges[:-1]] == index.source[edges[1:]]).all()
        visited = [*index.source[edges[:1]], *index.target[edges]]
        assert len(set(visited)) == len(visited)


def test_an_entity_outside_the_index_is_refused():
    with pytest.raises(IndexError):
        paths_between(indexed([(0, 0, 1)])[1], [0], [8])
