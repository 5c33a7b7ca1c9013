"""Evidence from the background graph."""

from collections.abc import Iterator

import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.facts import as_queries, cell_counts, degrees
from mmkg.tasks.analogy.kinds.base import AnalogyEvidence, among
from mmkg.tasks.analogy.kinds.pairs import rows_of
from mmkg.tasks.analogy.likeness import Likeness
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.analogy.terms import AnalogyQueries


class NeighbourEvidence(AnalogyEvidence):
    """How near the candidate is to C, or to what is like C, along links of any relation."""

    name = "graph"

    def __init__(self, analogies: Analogies, likeness: Likeness) -> None:
        super().__init__()
        size, self.likeness = len(analogies.data.graph.entities), likeness
        source, _, target = as_queries(analogies.background).T
        self.neighbours = cell_counts(source, target, size, size).bool().float()
        self.candidates = analogies.candidates
        self.of_candidates = self.neighbours.index_select(0, self.candidates).coalesce()
        self.degree = degrees(analogies.background, size).float()
        self.columns = [
            *("linked", "shared neighbours", "facts", "no fact"),
            *("walks of 2", "walks of 3", "linked to the like of c"),
            *(f"{space} like the neighbours of c" for space in likeness.spaces),
        ]

    def about(self, queries: AnalogyQueries) -> Iterator[Tensor]:
        linked, degree = rows_of(self.neighbours, queries.c.entity), self.degree.unsqueeze(0)
        telling = linked / degree.clamp(min=1).sqrt()
        yield from (linked, (5 * self.of_candidates @ telling.T).T.log1p())
        yield from (degree.log1p(), degree == 0)
        walk = F.normalize(linked, p=1)
        for _ in range(2):
            walk = (self.neighbours @ (walk / degree.clamp(min=1)).T).T
            yield (1000 * walk).log1p()
        yield (50 * self.of_candidates @ self.likeness.nearest(queries).T).T.log1p()
        for space in self.likeness.spaces:
            x = self.likeness.of_entities[space]
            yield F.normalize(telling @ x) @ among(x.T, self.candidates)
