"""Is the candidate like the known answers, and the asker like those who have this answer?"""

from collections.abc import Mapping

import numpy as np

from mmkg.paths.index import PathIndex, edges_of, is_hidden
from mmkg.rerank.questions import Columns, Questions
from mmkg.runtime.compiled import in_parts, inlined, vectorised

MOST_COMPARED = 24
MEASURES = ("pair", "nearest answer", "mean answer", "nearest asker", "mean asker")


def likeness(index: PathIndex, spaces: Mapping[str, np.ndarray], asked: Questions) -> Columns:
    """`spaces` holds a unit vector for each entity, or zeros, under each name."""
    columns: Columns = {}
    for name, vectors in spaces.items():

        def compare(rows: slice, vectors: np.ndarray = vectors) -> np.ndarray:
            return _compare(index, vectors, *asked.rows(rows))

        cosines = np.concatenate(in_parts(compare, len(asked.first)), 1)
        columns |= {f"likeness/{m} {name}": c for m, c in zip(MEASURES, cosines, strict=True)}
    return columns


@inlined
def _dot(vectors: np.ndarray, one: int, other: int) -> float:
    total = np.float32(0)
    for channel in range(vectors.shape[1]):
        total += vectors[one, channel] * vectors[other, channel]
    return float(total)


@vectorised
def _compare(
    index: PathIndex,
    vectors: np.ndarray,
    entities: np.ndarray,
    relations: np.ndarray,
    candidates: np.ndarray,
    hidden: np.ndarray,
) -> np.ndarray:
    target, fact, group_start = index.target, index.fact, index.group_start
    first_group, group_relation = index.first_group, index.group_relation
    cosines = np.zeros((len(MEASURES), *candidates.shape), np.float32)
    for query in range(len(entities)):
        for column in range(candidates.shape[1]):
            asker, candidate = entities[query], candidates[query, column]
            cosines[0, query, column] = _dot(vectors, asker, candidate)
            for side in range(2):
                owner, other = (candidate, asker) if side else (asker, candidate)
                low, high = edges_of(
                    first_group, group_relation, group_start, owner, relations[query] ^ side
                )
                nearest, total, seen = 0.0, 0.0, 0
                for edge in range(low, min(high, low + MOST_COMPARED)):
                    if not is_hidden(fact[edge], hidden, query):
                        cosine = _dot(vectors, other, target[edge])
                        nearest, total, seen = max(nearest, cosine), total + cosine, seen + 1
                cosines[1 + 2 * side, query, column] = nearest
                cosines[2 + 2 * side, query, column] = total / max(seen, 1)
    return cosines
