"""What the kinds of evidence about analogies share."""

from collections.abc import Iterable

from torch import Tensor

from mmkg.rerank.evidence import Evidence, stacked
from mmkg.tasks.analogy.terms import AnalogyQueries

LEAST_LOG_PROBABILITY = -16.0


class AnalogyEvidence(Evidence):
    """There is no shortlist: every query has all the run's candidates, in ascending order."""

    def about(self, queries: AnalogyQueries) -> Iterable[Tensor]:
        """For each column, [Q, entities] or [Q, candidates]."""
        raise NotImplementedError

    def forward(self, queries: AnalogyQueries, candidates: Tensor) -> Tensor:
        return stacked([among(x, candidates[0]) for x in self.about(queries)], candidates)


def among(x: Tensor, candidates: Tensor) -> Tensor:
    return x if x.size(1) == len(candidates) else x[:, candidates]


def log_probability(scores: Tensor) -> Tensor:
    return scores.log_softmax(1).clamp(min=LEAST_LOG_PROBABILITY)
