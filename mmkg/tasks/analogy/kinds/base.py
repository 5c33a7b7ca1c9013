"""What the kinds of evidence about analogies share."""

from collections.abc import Iterable

from torch import Tensor

from mmkg.rerank.evidence import Evidence, stacked
from mmkg.tasks.analogy.terms import AnalogyQueries

LEAST_LOG_PROBABILITY = -16.0
RELATIONS_TRIED = 3
LEAST_CHANCE = 0.05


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


def likely_relations(chances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A query's row, a query relation and its chance, for the few that are worth trying."""
    best, relations = chances.topk(min(RELATIONS_TRIED, chances.size(1)))
    row, place = (best >= best[:, :1].clamp(max=LEAST_CHANCE)).nonzero().T
    return row, relations[row, place], best[row, place]


def named(x: Tensor, names: list[str], wanted: list[str]) -> Tensor:
    """The `wanted` columns of `x` [Q, K, names]. A stored mixer may know only some."""
    return x if names == wanted else x[..., [names.index(name) for name in wanted]]
