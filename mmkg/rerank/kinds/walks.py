"""Evidence from random walks, which reach further than paths do."""

import numpy as np
from torch import Tensor

from mmkg.paths.index import PathIndex, is_hidden
from mmkg.rerank.evidence import Evidence, stacked
from mmkg.rerank.queries import Queries
from mmkg.runtime.compiled import compiled, in_parts

STEPS = (3, 5, 8)
# A smaller chance is not passed along an edge, so a step follows at most 10,000 of them.
LEAST_CHANCE = 1e-4


class WalkEvidence(Evidence):
    """The chance that a random walk from the query's entity is at the candidate after 3, 5 and 8
    steps, normalised by both degrees. A step stays, or takes any one edge, with equal chances."""

    name = "walks"
    columns = tuple(f"{steps} steps" for steps in STEPS)
    scores_relations = shows_columns = False

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        index, (entity, _, *others) = self.context.index, queries.arrays(candidates)
        parts = in_parts(
            lambda rows: _walk(index, *(x[rows] for x in (entity, *others))), len(queries)
        )
        return stacked([*np.log1p(np.concatenate(parts, 1) / np.float32(LEAST_CHANCE))], candidates)


@compiled
def _walk(
    index: PathIndex, entities: np.ndarray, candidates: np.ndarray, hidden: np.ndarray
) -> np.ndarray:
    start, target, fact = index.start, index.target, index.fact
    found = np.empty((len(STEPS), *candidates.shape), np.float32)
    chance, most = np.zeros(len(index.rank), np.float32), int(2 / LEAST_CHANCE)
    # The entities that are reached, and of those the ones that pass a share on.
    reached, passing = np.empty(most, np.int32), np.empty(most, np.int32)
    shares = np.empty(most, np.float32)
    for query, entity in enumerate(entities):
        chance[entity], reached[0], count, read = 1, entity, 1, 0
        hides = hidden[query].max() >= 0
        for step in range(1, STEPS[-1] + 1):
            passers = 0
            for at in reached[:count]:
                shares[passers] = chance[at] / np.float32(start[at + 1] - start[at] + 1)
                passing[passers], chance[at] = at, 0
                passers += shares[passers] >= LEAST_CHANCE
            count = passers
            for place in range(passers):
                reached[place], chance[passing[place]] = passing[place], shares[place]
            for place in range(passers):
                for edge in range(start[passing[place]], start[passing[place] + 1]):
                    if not (hides and is_hidden(fact[edge], hidden, query)):
                        reached[count] = target[edge]
                        count += chance[target[edge]] == 0
                        chance[target[edge]] += shares[place]
            if step == STEPS[read]:
                ways = np.float32(start[entity + 1] - start[entity] + 1)
                for column, at in enumerate(candidates[query]):
                    scale = np.sqrt(ways / np.float32(start[at + 1] - start[at] + 1))
                    found[read, query, column] = chance[at] * scale
                read += 1
        chance[reached[:count]] = 0
    return found
