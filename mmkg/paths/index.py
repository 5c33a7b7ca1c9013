"""Training facts and their inverses, laid out for walking."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor

from mmkg.graph.facts import as_queries
from mmkg.runtime.bounds import are_positions, are_starts
from mmkg.runtime.compiled import inlined

SHORT_HOPS = 3
"""Up to this length paths are enumerated and rules counted. Longer paths are only sampled."""
MOST_HOPS = 6


class PathIndex(NamedTuple):
    """Every fact as an edge each way, in compressed rows. Its size is linear in the facts.

    Edges are sorted by source and relation. A *group* is the edges that share both; its order is
    random, so its first few are a sample. The `near` arrays list each entity's edges once more, by
    their targets' `rank`: a random order in which a target's chance to come early falls with its
    degree, as a path through a hub says little.
    """

    start: np.ndarray
    """Entity e has the edges start[e] to start[e + 1], in both orders."""
    source: np.ndarray
    """`[edges]` the entity that each edge leaves."""
    relation: np.ndarray
    """`[edges]` query relations: 2r along a fact, 2r + 1 against it."""
    target: np.ndarray
    """`[edges]` the entity that each edge reaches."""
    fact: np.ndarray
    """`[edges]` the row of the edge's fact."""
    inverse: np.ndarray
    """`[edges]` the same fact's edge in the other direction."""
    group: np.ndarray
    """`[edges]` the group of each edge."""
    group_start: np.ndarray
    """Group g has the edges group_start[g] to group_start[g + 1]."""
    group_relation: np.ndarray
    """`[groups]` the query relation of each group."""
    first_group: np.ndarray
    """Entity e has the groups first_group[e] to first_group[e + 1]."""
    rank: np.ndarray
    """`[entities]` each entity's place in the random order."""
    near_edge: np.ndarray
    """`[edges]` the edges, sorted by source and by their target's rank."""
    near_rank: np.ndarray
    """`[edges]` the rank of the target of each `near_edge`."""
    near_trait: np.ndarray
    """`[edges]` the `group` of each `near_edge`'s inverse, which leads to all with that trait."""
    num_relations: int
    """Query relations, so twice the graph's."""

    @property
    def degree(self) -> np.ndarray:
        """`[entities]` the number of edges that leave each entity."""
        return np.diff(self.start)

    @property
    def longest_body(self) -> int:
        """The most hops whose relations, with one more, fit in a 64-bit number."""
        return min(SHORT_HOPS, int(62 / np.log2(self.num_relations + 1)) - 1)

    def facts_along(self, edges: np.ndarray) -> list[tuple[int, int, int]]:
        """The (head, relation, tail) facts of one path, whichever way they were walked.

        Args:
            edges: `[hops]` edges, padded with -1.
        """
        forward = [self.inverse[e] if self.relation[e] % 2 else e for e in edges if e >= 0]
        return [
            (int(self.source[e]), int(self.relation[e]) // 2, int(self.target[e])) for e in forward
        ]


def build_index(
    facts: Tensor, num_entities: int, seed: int = 0, num_relations: int = 0
) -> PathIndex:
    """Lay out facts for path search and rule counting.

    Args:
        facts: `[F, 3]` distinct rows of (head, relation, tail), on the CPU.
        num_entities: How many entities the graph has.
        seed: Decides which edges a search sees where it cannot follow all.
        num_relations: How many query relations the graph has, if its last ones have no fact.
    """
    random = np.random.default_rng(seed)
    edges = as_queries(facts).numpy()
    count, num_relations = len(edges), max(num_relations, 2 * (int(facts[:, 1].max()) + 1))
    shuffled = random.permutation(count)
    keys = (edges[:, 0] * num_relations + edges[:, 1])[shuffled]
    by_key = keys.argsort(kind="stable")
    order, keys = shuffled[by_key], keys[by_key]
    source, relation, target = edges[order].T

    position = np.empty(count, np.int64)
    position[order] = np.arange(count)
    opens_group = np.diff(keys, prepend=-1) > 0
    entities = np.arange(num_entities + 1)
    start = source.searchsorted(entities)
    rank = (random.exponential(size=num_entities) * np.diff(start)).argsort(kind="stable").argsort()
    near_edge = (source * num_entities + rank[target]).argsort(kind="stable")
    arrays = {
        "start": start,
        "source": source,
        "relation": relation,
        "target": target,
        "fact": order % len(facts),
        "inverse": position[(order + len(facts)) % count],
        "group": opens_group.cumsum() - 1,
        "group_start": np.append(opens_group.nonzero()[0], count),
        "group_relation": relation[opens_group],
        "first_group": source[opens_group].searchsorted(entities),
        "rank": rank,
        "near_edge": near_edge,
        "near_rank": rank[target[near_edge]],
    }
    arrays["near_trait"] = arrays["group"][arrays["inverse"][near_edge]]
    narrow = {name: np.ascontiguousarray(array, np.int32) for name, array in arrays.items()}
    return PathIndex(**narrow, num_relations=num_relations)


def is_index(arrays: Mapping[str, np.ndarray], entities: int, facts: int, relations: int) -> bool:
    """Whether these are a `PathIndex`'s arrays, with every position in a graph of these sizes."""
    if arrays.keys() != {*PathIndex._fields[:-1]}:
        return False
    edges, groups = 2 * facts, len(arrays["group_relation"])
    starts = {
        "start": (entities, edges),
        "group_start": (groups, edges),
        "first_group": (entities, groups),
    }
    positions = {
        **dict.fromkeys(("source", "target", "near_rank"), (edges, entities)),
        **dict.fromkeys(("inverse", "near_edge"), (edges, edges)),
        **dict.fromkeys(("group", "near_trait"), (edges, groups)),
        "relation": (edges, relations),
        "fact": (edges, facts),
        "group_relation": (groups, relations),
        "rank": (entities, entities),
    }
    return all(
        are_starts(x, *starts[name]) if name in starts else are_positions(x, *positions[name])
        for name, x in arrays.items()
    )


def nothing_hidden(queries: int, width: int = 0) -> np.ndarray:
    """Kernels take, for each query, three or more rows of facts that it may not walk, or -1."""
    return np.full((queries, max(width, SHORT_HOPS)), -1, np.int64)


@inlined
def is_hidden(fact: int, hidden: np.ndarray, query: int) -> bool:
    found = (fact == hidden[query, 0]) | (fact == hidden[query, 1]) | (fact == hidden[query, 2])
    for column in range(SHORT_HOPS, hidden.shape[1]):
        found |= fact == hidden[query, column]
    return found


@inlined
def first_at_least(values: np.ndarray, low: int, high: int, wanted: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def edges_of(
    first_group: np.ndarray,
    group_relation: np.ndarray,
    group_start: np.ndarray,
    entity: int,
    relation: int,
) -> tuple[int, int]:
    """The range of an entity's edges under one query relation; it may be empty."""
    end = first_group[entity + 1]
    group = first_at_least(group_relation, first_group[entity], end, relation)
    found = (group < end) and (group_relation[group] == relation)
    return group_start[group], group_start[group + found]
