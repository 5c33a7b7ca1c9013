"""Paths between given pairs of entities, met in the middle."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mmkg.paths.index import (
    MOST_HOPS,
    SHORT_HOPS,
    PathIndex,
    first_at_least,
    is_hidden,
    nothing_hidden,
)
from mmkg.paths.long import long_paths
from mmkg.runtime.compiled import compiled, in_parts

# A binary search costs about as much as scanning this many edges.
SEARCH_COST = 12


@dataclass(frozen=True)
class Paths:
    """The paths that `paths_between` found, sorted by pair and then by length."""

    pair: np.ndarray
    """`[paths]` the place of each path's end in the flattened `ends`."""
    edges: np.ndarray
    """`[paths, max(3, hops)]` edges of the index from start to end, padded with -1."""


def paths_between(
    index: PathIndex,
    starts: ArrayLike,
    ends: ArrayLike,
    hops: int = SHORT_HOPS,
    hidden: ArrayLike | None = None,
    most_paths: tuple[int, ...] = (64, 64, 16),
    most_edges: int = 2048,
) -> Paths:
    """Paths of 1 to `hops` edges that visit no entity twice, from each start to each of its ends.

    Args:
        index: The graph to walk.
        starts: `[Q]` entities.
        ends: `[Q]` or `[Q, K]` entities.
        hops: The most edges of a path, up to 6.
        hidden: `[Q]` or `[Q, any number]` rows of facts that a start's paths may walk in neither
            direction, or -1. Give a training fact its own row.
        most_paths: How many are kept for a pair, by length. The last holds for longer ones too.
        most_edges: How many are followed from either side; for paths of over three hops, an
            eighth as many from the end. Past these limits the paths are a sample that favours
            entities of low degree.
    """
    if not 1 <= hops <= MOST_HOPS:
        raise ValueError(f"A path has 1 to {MOST_HOPS} hops, not {hops}.")
    first = np.array(starts, np.int64)
    if not len(first):
        return Paths(np.empty(0, np.int32), np.empty((0, max(hops, SHORT_HOPS)), np.int32))
    last = np.array(ends, np.int64, order="C").reshape(len(first), -1)
    if min(first.min(), last.min()) < 0 or max(first.max(), last.max()) >= len(index.rank):
        raise IndexError("A start or an end is not an entity of the index.")
    given = np.reshape([] if hidden is None else hidden, (len(first), -1))
    hidden_rows = nothing_hidden(len(first), given.shape[1])
    hidden_rows[:, : given.shape[1]] = given
    limits = np.array([*most_paths, *most_paths[-1:] * hops][:hops])

    def search(rows: slice) -> np.ndarray:
        pairs = index, first[rows], last[rows], hidden_rows[rows]
        found = _search(*pairs, limits[:SHORT_HOPS], most_edges)
        if hops > SHORT_HOPS:
            short = np.pad(found, ((0, 0), (0, hops - SHORT_HOPS)), constant_values=-1)
            found = np.concatenate([short, long_paths(*pairs, limits[SHORT_HOPS:], most_edges)])
            found = found[found[:, 0].argsort(kind="stable")]
        found[:, 0] += rows.start * last.shape[1]
        return found

    found = np.concatenate(in_parts(search, len(first)))
    return Paths(found[:, 0], found[:, 1:])


@compiled
def _search(
    index: PathIndex,
    starts: np.ndarray,
    ends: np.ndarray,
    hidden: np.ndarray,
    most_paths: np.ndarray,
    most_edges: int,
) -> np.ndarray:
    """Rows of (pair, edge, edge, edge). A *stub* is a path's start, which waits for a last edge."""
    begin, target, fact, inverse = index.start, index.target, index.fact, index.inverse
    rank, near_edge, near_rank = index.rank, index.near_edge, index.near_rank
    hops, width = len(most_paths), ends.shape[1]
    # Each stub has two edges, the rank of its tip, and the previous stub with the same tip.
    stubs = np.empty((SHORT_HOPS, most_edges, 4), np.int32)
    counts = np.zeros(SHORT_HOPS, np.int64)
    waiting = np.full((SHORT_HOPS, len(rank)), -1, np.int32)
    found = np.empty((16 * ends.size, 4), np.int32)
    size = 0

    for query in range(len(starts)):
        start = starts[query]
        _grow_stubs(index, start, hidden, query, hops, stubs, counts, waiting)
        needed = size + width * most_paths.sum()
        if needed > len(found):
            found = np.concatenate((found, np.empty((needed, 4), np.int32)))

        for column in range(width):
            end = ends[query, column]
            low, high = begin[end], begin[end + 1]
            for level in range(hops if end != start else 0):
                full = size + most_paths[level]
                # Go through whichever side is smaller, and look the other one up.
                by_stub = level == 0 or counts[level] * SEARCH_COST < high - low
                for step in range(counts[level] if by_stub else min(high - low, most_edges)):
                    if by_stub:
                        tip = stubs[level, step, 2]
                        if waiting[level, tip] != step:
                            continue
                        at = first_at_least(near_rank, low, high, tip)
                    else:
                        at = low + step
                        tip = near_rank[at]
                        if waiting[level, tip] < 0 or (step and near_rank[at - 1] == tip):
                            continue
                    while at < high and near_rank[at] == tip and tip != rank[end]:
                        last, stub = inverse[near_edge[at]], waiting[level, tip]
                        at += 1
                        while stub >= 0 and size < full:
                            one, two = stubs[level, stub, 0], stubs[level, stub, 1]
                            stub = stubs[level, stub, 3]
                            if is_hidden(fact[last], hidden, query):
                                break
                            if level < 2 or target[one] != end:
                                found[size, 0] = query * width + column
                                found[size, 1], found[size, 2], found[size, 3] = one, two, -1
                                found[size, level + 1] = last
                                size += 1
                    if size == full:
                        break

        for level in range(hops):
            for stub in range(counts[level]):
                waiting[level, stubs[level, stub, 2]] = -1
    return found[:size]


@compiled
def _grow_stubs(
    index: PathIndex,
    start: int,
    hidden: np.ndarray,
    query: int,
    hops: int,
    stubs: np.ndarray,
    counts: np.ndarray,
    waiting: np.ndarray,
) -> None:
    """The stubs of no, one and two edges. Each passes on an even share of the room that is left."""
    begin, target, fact, near_edge = index.start, index.target, index.fact, index.near_edge
    stubs[0, 0, 0], stubs[0, 0, 1], stubs[0, 0, 2], stubs[0, 0, 3] = -1, -1, index.rank[start], -1
    waiting[0, index.rank[start]] = 0
    counts[0] = 1
    for level in range(1, hops):
        size = 0
        for parent in range(counts[level - 1]):
            one = stubs[level - 1, parent, 0]
            entity = start if level == 1 else target[one]
            room = stubs.shape[1] - size
            share = min(room, room // (counts[level - 1] - parent) + 1)
            for at in range(begin[entity], min(begin[entity + 1], begin[entity] + share)):
                edge, tip = near_edge[at], index.near_rank[at]
                if target[edge] in (start, entity) or is_hidden(fact[edge], hidden, query):
                    continue
                stubs[level, size, 0] = edge if level == 1 else one
                stubs[level, size, 1] = -1 if level == 1 else edge
                stubs[level, size, 2], stubs[level, size, 3] = tip, waiting[level, tip]
                waiting[level, tip] = size
                size += 1
        counts[level] = size
