"""Evidence from the training pairs."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import cell_counts
from mmkg.tasks.analogy.kinds.base import AnalogyEvidence, likely_relations
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.analogy.terms import AnalogyQueries

MOST_COUNTED = 8
# Worth so many candidates, which are taken to answer as often as they have.
SMOOTHING = 2.0


class PairEvidence(AnalogyEvidence):
    """Whether training pairs C and the candidate, and how often the candidate answers."""

    name = "pairs"
    columns = (
        *("paired", "paired by this relation", "paired the other way"),
        *("is in any", "answers of this relation", "expected to answer"),
    )

    def __init__(self, analogies: Analogies) -> None:
        super().__init__()
        self.size = size = len(analogies.data.graph.entities)
        self.pairs = pairs = analogies.pairs.unique(dim=0)
        # The row of a pair stands in the place of an answer.
        entity, _, answer = pairs.T
        rows, nothing = torch.arange(len(pairs)), torch.zeros_like(entity)
        self.leaving, self.reaching = (
            KnownAnswers(torch.stack([end, nothing, rows], 1), ask=lambda facts: facts)
            for end in (entity, answer)
        )
        self.partners = cell_counts(entity, answer, size, size).bool().float()
        self.answered = self.partners.T.index_select(0, analogies.candidates).coalesce()
        """[candidates, entities]: whose partner each candidate is."""
        self.as_entity, self.as_answer = (
            torch.bincount(end, minlength=size) for end in self.partners.indices()
        )
        relations = 2 * len(analogies.data.graph.relations)
        counts = cell_counts(answer, pairs[:, 1], size, relations)
        self.answers_by_relation = counts.index_select(0, analogies.candidates).coalesce()

    def about(self, queries: AnalogyQueries) -> list[Tensor]:
        c, chances = queries.c.entity, queries.chances
        fitting, reverse = torch.zeros(2, len(c), self.size)
        row, pair = self.leaving.of(c, torch.zeros_like(c))
        _, relation, partner = self.pairs[pair].T
        fitting.index_put_((row, partner), chances[row, relation], accumulate=True)
        row, pair = self.reaching.of(c, torch.zeros_like(c))
        reverse[row, self.pairs[pair, 0]] = 1
        padded = F.pad(chances, (0, self.answers_by_relation.size(1) - chances.size(1)))
        is_in_any = (self.as_entity + self.as_answer > 0).unsqueeze(0)
        answers = (self.answers_by_relation @ padded.T).T.log1p()
        return [
            rows_of(self.partners, c),
            fitting,
            reverse,
            is_in_any,
            answers,
            self._expected(chances),
        ]

    def _expected(self, chances: Tensor) -> Tensor:
        """The logarithm of a candidate's share in the relation's missing facts, by Robbins's rule:
        those with k facts get as many as those with k + 1 have. So a person who has a birthplace is
        not expected to get another, and a popular town is."""
        row, relation, chance = likely_relations(chances)
        tried, place = relation.unique(return_inverse=True)
        counts = self.answers_by_relation.index_select(1, tried).to_dense().T
        k = counts.long().clamp(max=MOST_COUNTED + 1)
        having = torch.zeros(len(tried), MOST_COUNTED + 3).scatter_add_(1, k, torch.ones(k.shape))
        gained = (k + 1) * having.gather(1, k + 1) + SMOOTHING * (k + 0.1)
        expected = counts.where(k >= MOST_COUNTED, gained / (having.gather(1, k) + SMOOTHING))
        shares = (expected / expected.mean(1, keepdim=True))[place] * chance.unsqueeze(1)
        return (torch.zeros(len(chances), k.size(1)).index_add_(0, row, shares) + 0.01).log()


def rows_of(matrix: Tensor, entity: Tensor) -> Tensor:
    """Of a sparse matrix. A text or a picture, which is -1, has a row of zeros."""
    return matrix.index_select(0, entity.clamp(min=0)).to_dense() * (entity >= 0).unsqueeze(1)
