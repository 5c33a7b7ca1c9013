"""A *body* is the sequence of query relations along a path, packed into one number."""

import numpy as np
import pandas as pd

from mmkg.paths.index import SHORT_HOPS, PathIndex
from mmkg.runtime.compiled import compiled


def bodies_of(index: PathIndex, edges: np.ndarray) -> np.ndarray:
    """`[paths]` rule bodies: the query relations along each path, packed into one integer.

    Args:
        index: The graph that the paths are in.
        edges: `[paths, 3]` edges of the index, padded with -1.
    """
    return _pack(index.relation, np.ascontiguousarray(edges), index.num_relations + 1)


def body_keys(index: PathIndex, edges: np.ndarray) -> np.ndarray:
    """`[paths]` numbers that are equal where the bodies are: `bodies_of` for short paths. Longer
    bodies may not fit in one number, so theirs hold only among these `edges`."""
    early = bodies_of(index, edges[:, :SHORT_HOPS])
    if edges.shape[1] <= SHORT_HOPS:
        return early
    late = bodies_of(index, edges[:, SHORT_HOPS:])
    return pd.factorize(late, sort=True)[0] * len(edges) + pd.factorize(early, sort=True)[0]


def distinct_bodies(
    index: PathIndex, edges: np.ndarray, keys: np.ndarray, sort: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """From paths and their `body_keys`: each path's body as a row of the second result, which has
    the query relations of each distinct one, padded with -1."""
    row, distinct = pd.factorize(keys, sort=sort)
    example = np.empty(len(distinct), np.int64)
    example[row] = np.arange(len(row))
    walked = edges[example]
    return row, np.where(walked >= 0, index.relation[walked], -1).astype(np.int64)


def sequences_of(bodies: np.ndarray, num_relations: int) -> np.ndarray:
    """Unpack rule bodies into `[bodies, 3]` query relations, padded with -1.

    Args:
        bodies: `[bodies]` integers from `bodies_of`.
        num_relations: The index's `num_relations`.
    """
    base = num_relations + 1
    return np.stack([bodies // base**hop % base - 1 for hop in range(SHORT_HOPS)], 1)


@compiled
def _pack(relation: np.ndarray, edges: np.ndarray, base: int) -> np.ndarray:
    bodies = np.zeros(len(edges), np.int64)
    for path in range(len(edges)):
        for hop in range(edges.shape[1] - 1, -1, -1):
            if edges[path, hop] >= 0:
                bodies[path] = bodies[path] * base + relation[edges[path, hop]] + 1
    return bodies
