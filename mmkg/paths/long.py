"""Paths of four to six hops: where a sample of the start's short paths meets one of the end's."""

import numpy as np

from mmkg.paths.index import SHORT_HOPS, PathIndex, is_hidden
from mmkg.runtime.compiled import compiled

# A start is searched from once, and each of its many ends too, so those get less room.
START_OVER_END = 8


@compiled
def long_paths(
    index: PathIndex,
    starts: np.ndarray,
    ends: np.ndarray,
    hidden: np.ndarray,
    most_paths: np.ndarray,
    most_edges: int,
) -> np.ndarray:
    """Rows of a pair and its path's edges, with `most_paths[n]` at most of 4 + n hops for a pair.

    Neither side's sample depends on the other, so all the ends of a start are searched alike.
    """
    target, inverse, depth, width = index.target, index.inverse, len(most_paths), ends.shape[1]
    out = np.empty((SHORT_HOPS, most_edges, SHORT_HOPS), np.int32)
    back = np.empty((depth, max(1, most_edges // START_OVER_END), SHORT_HOPS), np.int32)
    # For each entity, a linked list of the start's paths of three edges that reach it.
    waiting, following = np.full(len(index.rank), -1, np.int32), np.empty(most_edges, np.int32)
    found, size = np.empty((0, 1 + SHORT_HOPS + depth), np.int32), 0

    for query in range(len(starts)):
        start, stubs = starts[query], out[-1]
        reached = _grow(index, start, hidden, query, out)[-1]
        for stub in range(reached - 1, -1, -1):
            tip = target[stubs[stub, -1]]
            following[stub], waiting[tip] = waiting[tip], stub
        needed = size + width * most_paths.sum()
        if needed > len(found):
            found = np.concatenate((found, np.full((needed, found.shape[1]), -1, np.int32)))

        for column in range(width if reached else 0):
            end = ends[query, column]
            counts = _grow(index, end, hidden, query, back)
            for level in range(depth):
                full = size + most_paths[level]
                for rest in range(counts[level]):
                    stub = waiting[target[back[level, rest, level]]]
                    while stub >= 0 and size < full:
                        one, two, is_simple = target[stubs[stub, 0]], target[stubs[stub, 1]], True
                        for hop in range(level + 1):
                            passed = target[back[level, rest, hop - 1]] if hop else end
                            is_simple &= (passed != start) & (passed != one) & (passed != two)
                        if is_simple:
                            found[size, 0] = query * width + column
                            for hop in range(SHORT_HOPS):
                                found[size, 1 + hop] = stubs[stub, hop]
                            for hop in range(level + 1):
                                edge = back[level, rest, level - hop]
                                found[size, 1 + SHORT_HOPS + hop] = inverse[edge]
                            size += 1
                        stub = following[stub]

        for stub in range(reached):
            waiting[target[stubs[stub, -1]]] = -1
    return found[:size]


@compiled
def _grow(
    index: PathIndex, root: int, hidden: np.ndarray, query: int, tree: np.ndarray
) -> np.ndarray:
    """Fills `tree[n]` with paths of n + 1 edges from the `root`, and counts them. Each path passes
    on an even share of the room that is left."""
    begin, target, fact, near_edge = index.start, index.target, index.fact, index.near_edge
    counts = np.zeros(len(tree), np.int64)
    for level in range(len(tree)):
        size, parents = 0, counts[level - 1] if level else 1
        for parent in range(parents):
            entity = target[tree[level - 1, parent, level - 1]] if level else root
            earlier = target[tree[level - 1, parent, 0]] if level else root
            room = tree.shape[1] - size
            share = min(room, room // (parents - parent) + 1)
            for at in range(begin[entity], min(begin[entity + 1], begin[entity] + share)):
                edge = near_edge[at]
                if target[edge] in (root, earlier, entity) or is_hidden(fact[edge], hidden, query):
                    continue
                for hop in range(level):
                    tree[level, size, hop] = tree[level - 1, parent, hop]
                tree[level, size, level] = edge
                size += 1
        counts[level] = size
    return counts
