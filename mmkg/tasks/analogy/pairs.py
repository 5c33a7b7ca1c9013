"""What the training pairs and the graph's links say of C and each entity."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import as_queries, cell_counts
from mmkg.tasks.analogy.questions import Analogies

SHARPNESS = 12.0


class PairEvidence:
    def __init__(self, analogies: Analogies) -> None:
        self.size = size = len(analogies.data.graph.entities)
        self.is_drawn = analogies.is_drawn
        self.pairs = pairs = analogies.pairs.unique(dim=0)
        # The row of a pair stands in the place of an answer.
        first, _, second = pairs.T
        rows, nothing = torch.arange(len(pairs)), torch.zeros_like(first)
        self.leaving, self.reaching = (
            KnownAnswers(torch.stack([end, nothing, rows], 1), ask=lambda facts: facts)
            for end in (first, second)
        )
        self.partners = cell_counts(first, second, size, size).bool().float()
        self.answered = self.partners.T.coalesce()
        self.as_first, self.as_second = (
            torch.bincount(end, minlength=size) for end in self.partners.indices()
        )
        relations = 2 * len(analogies.data.graph.relations)
        self.answers_by_relation = cell_counts(second, pairs[:, 1], size, relations)
        source, _, target = as_queries(analogies.background).T
        self.neighbours = cell_counts(source, target, size, size).bool().float()
        self.degree = torch.bincount(source, minlength=size).float()

    def __call__(self, c: Tensor, chances: Tensor) -> dict[str, Tensor]:
        """Columns [Q, entities]. `c` is -1 for a text or a picture, which has no pairs or links."""
        fitting, reverse = torch.zeros(2, len(c), self.size)
        row, pair = self.leaving.of(c, torch.zeros_like(c))
        _, relation, partner = self.pairs[pair].T
        fitting.index_put_((row, partner), chances[row, relation], accumulate=True)
        row, pair = self.reaching.of(c, torch.zeros_like(c))
        reverse[row, self.pairs[pair, 0]] = 1
        padded = F.pad(chances, (0, self.answers_by_relation.size(1) - chances.size(1)))
        return {
            "pairs/paired": self._rows(self.partners, c),
            "pairs/paired by this relation": fitting,
            "pairs/paired the other way": reverse,
            "pairs/is in any": (self.as_first + self.as_second > 0).expand_as(reverse),
            "pairs/answers of this relation": (self.answers_by_relation @ padded.T).T.log1p(),
        }

    def of_others(self, is_own: Tensor, like_c: Tensor) -> dict[str, Tensor]:
        """From the pairs that do not start at C, which `is_own` [Q, entities] marks: how often each
        entity answers, whether it occurs at all, and whether it answers for entities like C."""
        answers = self.as_second - (self.answered @ is_own.T.float()).T
        near = (SHARPNESS * like_c * ~is_own).softmax(1) * ~is_own
        # A drawn pair is there both ways round, so its answer always occurs.
        occurs = {} if self.is_drawn else {"others/is in any": answers + self.as_first > 0}
        return {
            "others/answers": answers.log1p(),
            **occurs,
            "others/answers the like of c": (50 * (self.answered @ near.T).T).log1p(),
        }

    def links(self, c: Tensor) -> dict[str, Tensor]:
        """From the background graph."""
        linked = self._rows(self.neighbours, c)
        shared = self.neighbours @ (linked / self.degree.clamp(min=1).sqrt()).T
        return {
            "graph/linked": linked,
            "graph/shared neighbours": (5 * shared.T).log1p(),
            "graph/facts": self.degree.log1p().expand_as(linked),
            "graph/no fact": (self.degree == 0).expand_as(linked),
        }

    @staticmethod
    def _rows(matrix: Tensor, c: Tensor) -> Tensor:
        return matrix.index_select(0, c.clamp(min=0)).to_dense() * (c >= 0).unsqueeze(1)
