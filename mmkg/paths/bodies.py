"""A *body* is the sequence of query relations along a path, packed into one number."""

import numpy as np

from mmkg.paths.index import MOST_HOPS, PathIndex
from mmkg.runtime.compiled import compiled


def bodies_of(index: PathIndex, edges: np.ndarray) -> np.ndarray:
    """`[paths]` rule bodies: the query relations along each path, packed into one integer.

    Args:
        index: The graph that the paths are in.
        edges: `[paths, 3]` edges of the index, padded with -1.
    """
    return _pack(index.relation, np.ascontiguousarray(edges), index.num_relations + 1)


def sequences_of(bodies: np.ndarray, num_relations: int) -> np.ndarray:
    """Unpack rule bodies into `[bodies, 3]` query relations, padded with -1.

    Args:
        bodies: `[bodies]` integers from `bodies_of`.
        num_relations: The index's `num_relations`.
    """
    base = num_relations + 1
    return np.stack([bodies // base**hop % base - 1 for hop in range(MOST_HOPS)], 1)


@compiled
def _pack(relation: np.ndarray, edges: np.ndarray, base: int) -> np.ndarray:
    bodies = np.zeros(len(edges), np.int64)
    for path in range(len(edges)):
        for hop in range(edges.shape[1] - 1, -1, -1):
            if edges[path, hop] >= 0:
                bodies[path] = bodies[path] * base + relation[edges[path, hop]] + 1
    return bodies
