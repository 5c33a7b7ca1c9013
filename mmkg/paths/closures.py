"""What a path encoder learns from: sampled paths, and the relations that join their ends."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmkg.paths.between import paths_between
from mmkg.paths.bodies import body_keys, distinct_bodies
from mmkg.paths.index import SHORT_HOPS, PathIndex
from mmkg.paths.outward import ends_of, random_walks
from mmkg.paths.rules import links_between

WALKS_PER_EDGE = 10
MOST_WALKS = 1_000_000
MOST_EDGES_CLOSED = 50_000


@dataclass(frozen=True)
class Closures:
    """`body`, `closer` and `times` are the columns of one table, which is sorted by body."""

    sequences: np.ndarray
    """`[bodies, hops]` the query relations of each distinct body, padded with -1."""
    body: np.ndarray
    closer: np.ndarray
    """A query relation that joins the ends of a path with this body; `num_relations` for none."""
    times: np.ndarray

    @cached_property
    def counts(self) -> np.ndarray:
        """`[bodies]` the sum of each one's `times`."""
        return np.bincount(self.body, self.times)

    @cached_property
    def lengths(self) -> np.ndarray:
        return (self.sequences >= 0).sum(1)


def sample_closures(index: PathIndex, hops: int, seed: int) -> Closures:
    """From random walks and all their beginnings. A long walk hardly ever ends at a neighbour of
    its start, so long paths between the ends of facts are added."""
    none = index.num_relations
    walks = random_walks(index, min(WALKS_PER_EDGE * len(index.source), MOST_WALKS), hops, seed)
    samples = [
        np.where(np.arange(walks.shape[1]) <= hop, walks[walks[:, hop] >= 0], np.int32(-1))
        for hop in range(hops)
    ]
    if hops > SHORT_HOPS:
        closed = np.random.default_rng(seed).permutation(len(index.source))[:MOST_EDGES_CLOSED]
        ends = index.source[closed], index.target[closed]
        found = paths_between(index, *ends, hops, index.fact[closed]).edges
        samples.append(found[found[:, SHORT_HOPS] >= 0])
    edges = np.concatenate(samples)
    body, sequences = distinct_bodies(index, edges, body_keys(index, edges), sort=True)
    path, closer = links_between(index, *ends_of(index, edges))
    # A single edge does not close itself.
    other = (edges[path, 1] >= 0) | (index.relation[edges[path, 0]] != closer)
    path, closer = path[other], closer[other]
    still_open = np.bincount(path, minlength=len(body)) == 0
    outcomes = [body[path] * (none + 1) + closer, body[still_open] * (none + 1) + none]
    distinct, times = np.unique(np.concatenate(outcomes), return_counts=True)
    return Closures(sequences, *np.divmod(distinct, none + 1), times)
