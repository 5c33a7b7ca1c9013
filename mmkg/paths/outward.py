"""Paths from given entities to wherever they lead."""

import numpy as np

from mmkg.paths.index import SHORT_HOPS, PathIndex
from mmkg.runtime.compiled import compiled


def random_walks(index: PathIndex, count: int, hops: int = SHORT_HOPS, seed: int = 0) -> np.ndarray:
    """Draw walks as `[count, max(3, hops)]` edges, padded with -1.

    A walk starts at the source of a random edge, and ends before it repeats an entity. Each step
    draws one of the entity's relations and then one of its edges, so that a relation with many
    edges does not crowd out the others.

    Args:
        index: The graph to walk.
        count: How many walks.
        hops: The most edges of a walk.
        seed: Seeds the draws.
    """
    random = np.random.default_rng(seed)
    edges = np.full((count, max(hops, SHORT_HOPS)), -1, np.int32)
    visited = [index.source[random.integers(len(index.source), size=count)]]
    alive = np.ones(count, bool)
    for hop in range(hops):
        here = visited[-1]
        group = random.integers(index.first_group[here], index.first_group[here + 1])
        edge = random.integers(index.group_start[group], index.group_start[group + 1])
        alive &= (np.stack(visited) != index.target[edge]).all(0)
        edges[alive, hop] = edge[alive]
        visited.append(index.target[edge])
    return edges


def ends_of(index: PathIndex, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last entity of each path."""
    last = edges[:, 0]
    for later in edges.T[1:]:
        last = np.where(later >= 0, later, last)
    return index.source[edges[:, 0]].astype(np.int64), index.target[last].astype(np.int64)


@compiled
def paths_from(index: PathIndex, starts: np.ndarray, hops: int, most_paths: int) -> np.ndarray:
    """`[paths, 3]` edges: for each start, up to `most_paths` of each length that repeat no entity.

    Where there are more, each path passes on an even share of the room, and spreads that evenly
    over its last entity's relations.
    """
    target, first_group, group_start = index.target, index.first_group, index.group_start
    found = np.full((len(starts) * hops * most_paths + 1, SHORT_HOPS), -1, np.int32)
    size = 1
    for start in starts:
        # Row 0 is the path without edges.
        low, high = 0, 1
        for hop in range(hops):
            opened = size
            for parent in range(low, high):
                entity = target[found[parent, hop - 1]] if hop else start
                earlier = target[found[parent, 0]] if hop else start
                room = opened + most_paths - size
                share = min(room, room // (high - parent) + 1)
                whole = index.start[entity + 1] - index.start[entity] <= share
                groups = first_group[entity + 1] - first_group[entity]
                # Turned by the path, so that different paths see different edges of a hub.
                turn = start * 7919 + (found[parent, hop - 1] if hop else 0)
                for nth in range(groups):
                    group = first_group[entity] + (turn + nth) % groups
                    members = group_start[group + 1] - group_start[group]
                    taken = members if whole else min(members, -(-share // (groups - nth)))
                    share -= taken
                    for member in range(taken):
                        edge = group_start[group] + (turn + member) % members
                        reached = target[edge]
                        if reached != start and reached != earlier and reached != entity:
                            for before in range(hop):
                                found[size, before] = found[parent, before]
                            found[size, hop] = edge
                            size += 1
                    if share <= 0:
                        break
            low, high = opened, size
    return found[1:size]
