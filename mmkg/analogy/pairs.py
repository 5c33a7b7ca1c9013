"""What the training pairs and the graph's links say of C and each entity."""

import torch
from torch import Tensor

from mmkg.analogy.questions import Analogies
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import as_queries


class PairEvidence:
    def __init__(self, analogies: Analogies) -> None:
        self.size = size = len(analogies.data.graph.entities)
        self.pairs = pairs = analogies.pairs.unique(dim=0)
        # The row of a pair stands in the place of an answer.
        first, _, second = pairs.T
        rows, nothing = torch.arange(len(pairs)), torch.zeros_like(first)
        self.leaving, self.reaching = (
            KnownAnswers(torch.stack([end, nothing, rows], 1), ask=lambda facts: facts)
            for end in (first, second)
        )
        self.as_first, self.as_second = (torch.bincount(e, minlength=size) for e in (first, second))
        relations = 2 * len(analogies.data.graph.relations)
        self.answers_by_relation = _matrix(second, pairs[:, 1], size, relations)
        source, _, target = as_queries(analogies.background).T
        self.neighbours = _matrix(source, target, size, size).bool().float()
        self.degree = torch.bincount(source, minlength=size).float()

    def __call__(self, c: Tensor, chances: Tensor) -> dict[str, Tensor]:
        """Columns [Q, entities]. `c` is -1 for a text or a picture, which has no pairs or links."""
        shape = len(c), self.size
        paired, fitting, reverse = (torch.zeros(shape) for _ in range(3))
        row, pair = self.leaving.of(c, torch.zeros_like(c))
        _, relation, partner = self.pairs[pair].T
        paired[row, partner] = 1
        fitting.index_put_((row, partner), chances[row, relation], accumulate=True)
        row, pair = self.reaching.of(c, torch.zeros_like(c))
        reverse[row, self.pairs[pair, 0]] = 1

        linked = self.neighbours @ (torch.arange(self.size).unsqueeze(1) == c).float()
        shared = self.neighbours @ (linked / self.degree.clamp(min=1).sqrt().unsqueeze(1))
        padded = torch.nn.functional.pad(
            chances, (0, self.answers_by_relation.size(1) - chances.size(1))
        )
        return {
            "pairs/paired": paired,
            "pairs/paired by this relation": fitting,
            "pairs/paired the other way": reverse,
            "pairs/answers": self.as_second.log1p().expand(shape),
            "pairs/is in any": (self.as_first + self.as_second > 0).expand(shape),
            "pairs/answers of this relation": (self.answers_by_relation @ padded.T).T.log1p(),
            "graph/linked": linked.T,
            "graph/shared neighbours": (5 * shared.T).log1p(),
            "graph/facts": self.degree.log1p().expand(shape),
            "graph/no fact": (self.degree == 0).expand(shape),
        }


def _matrix(rows: Tensor, columns: Tensor, *shape: int) -> Tensor:
    cells = torch.stack([rows, columns])
    return torch.sparse_coo_tensor(
        cells, torch.ones(len(rows)), shape, check_invariants=False
    ).coalesce()
