from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmkg.graph.facts import as_queries
from mmkg.paths import build_index, count_rules
from mmkg.paths.index import nothing_hidden
from mmkg.paths.peers import peers_of_query

sparse_graphs = st.lists(
    st.tuples(st.integers(0, 7), st.integers(0, 1), st.integers(0, 7)), min_size=1, max_size=18
)


def counted_slowly(edges, hops):
    paths, joined = [((start,), ()) for start in range(8)], set()
    for _ in range(hops):
        paths = [
            ((*visited, target), (*body, relation))
            for visited, body in paths
            for source, relation, target in edges
            if source == visited[-1] and target not in visited
        ]
        joined |= {(visited[0], body, visited[-1]) for visited, body in paths}
    support, predicted = Counter(), Counter()
    for start, body, end in joined:
        for relation in {r for source, r, _ in edges if source == start and body != (r,)}:
            predicted[body, relation] += 1
            support[body, relation] += (start, relation, end) in edges
    return {rule: (count, predicted[rule]) for rule, count in support.items() if count >= 2}


@given(sparse_graphs, st.integers(1, 3))
def test_rules_equal_a_slow_count(facts, hops):
    facts = torch.tensor(sorted(set(facts)))
    rules = count_rules(build_index(facts, 8), hops)
    found = {
        (tuple(body[body >= 0]), relation): counts
        for body, relation, *counts in zip(
            rules.sequences, rules.suggested, rules.support, rules.predicted, strict=True
        )
    }
    expected = counted_slowly(set(map(tuple, as_queries(facts).tolist())), hops)
    assert {rule: tuple(counts) for rule, counts in found.items()} == expected


def test_a_rule_with_a_constant_counts_the_peers_that_have_an_answer():
    club, city, other_city = 6, 7, 8
    facts = [(player, 0, club) for player in range(6)]
    facts += [(1, 1, city), (2, 1, city), (3, 1, city), (4, 1, other_city)]
    index = build_index(torch.tensor(facts), 9)
    asked = np.array([0]), np.array([2]), np.array([[city, other_city, 5]]), nothing_hidden(1)
    tallies, best_path = peers_of_query(index, *asked)
    assert tallies[0, :, 0] == pytest.approx([3 / (4 + 5), 1 / (4 + 5), 0])
    assert index.facts_along(best_path[0, 1]) == [(0, 0, club), (4, 0, club), (4, 1, other_city)]


def test_a_run_lists_the_rule_that_made_its_graph(citizens):
    best = citizens.rules("nationality", k=3).set_index("body_name").loc["born in + lies in"]
    assert (best["body"], best["backwards"]) == (["born in", "lies in"], [False, False])
    assert best["support"] == best["predicted"] > 100
    assert best["confidence"] == pytest.approx(best["support"] / (best["predicted"] + 5))
