"""Evidence from the question alone."""

import torch
from torch import Tensor

from mmkg.rerank.evidence import Evidence, stacked
from mmkg.tasks.analogy.terms import AnalogyQueries


class GivenEvidence(Evidence):
    """Whether the candidate is one of the question's own terms."""

    name = "given"
    columns = ("is a", "is b", "is c", "repeats the example")

    def forward(self, queries: AnalogyQueries, candidates: Tensor) -> Tensor:
        a, b, c = terms = torch.stack([own.entity for own in queries.terms]).unsqueeze(2)
        return stacked(
            [*(terms == candidates), (b == candidates) & (a == c) & (a >= 0)], candidates
        )
