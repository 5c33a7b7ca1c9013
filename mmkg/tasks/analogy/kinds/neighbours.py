"""Evidence from the background graph."""

from torch import Tensor

from mmkg.graph.facts import as_queries, cell_counts, degrees
from mmkg.tasks.analogy.kinds.base import AnalogyEvidence
from mmkg.tasks.analogy.kinds.pairs import rows_of
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.analogy.terms import AnalogyQueries


class NeighbourEvidence(AnalogyEvidence):
    """Whether C and the candidate are linked or share neighbours, and the candidate's degree."""

    name = "graph"
    columns = ("linked", "shared neighbours", "facts", "no fact")

    def __init__(self, analogies: Analogies) -> None:
        super().__init__()
        size = len(analogies.data.graph.entities)
        source, _, target = as_queries(analogies.background).T
        self.neighbours = cell_counts(source, target, size, size).bool().float()
        self.of_candidates = self.neighbours.index_select(0, analogies.candidates).coalesce()
        self.degree = degrees(analogies.background, size).float()

    def about(self, queries: AnalogyQueries) -> list[Tensor]:
        linked, degree = rows_of(self.neighbours, queries.c.entity), self.degree.unsqueeze(0)
        shared = self.of_candidates @ (linked / degree.clamp(min=1).sqrt()).T
        return [linked, (5 * shared.T).log1p(), degree.log1p(), degree == 0]
