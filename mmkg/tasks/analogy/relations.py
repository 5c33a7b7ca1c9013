"""Which relation an example pair shows."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import as_queries
from mmkg.runtime.tensors import sampled
from mmkg.tasks.analogy.likeness import mean_cosine
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.analogy.terms import AnalogyQueries

SHARPNESS = 20.0
MOST_PAIRS_COMPARED = 100_000
# What is left to the likeness of other pairs when the graph itself links the example's two.
DOUBT = 0.05
# No example rules a relation out by itself, so examples that disagree leave the matter open.
LEAST_RATIO = 0.01


class RelationGuesser:
    """A fact that links A and B names their relation. Otherwise the training pairs vote, each as
    far as its ends are like A and B. Its queries must have been `compared`."""

    def __init__(self, analogies: Analogies, num_relations: int) -> None:
        self.pairs = sampled(analogies.pairs.unique(dim=0), MOST_PAIRS_COMPARED)
        self.links = KnownAnswers(analogies.data.train, ask=lambda f: as_queries(f)[:, [0, 2, 1]])
        self.num_relations = num_relations

    def __call__(self, queries: AnalogyQueries) -> Tensor:
        """The chance of each query relation [Q, relations]."""
        votes = self.votes(queries)
        tally = torch.zeros(self.num_relations, votes.size(1)).index_add_(
            0, self.pairs[:, 1], votes
        )
        chances = DOUBT * F.normalize(tally.T, p=1)
        chances[self.linking(queries)] += 1
        return F.normalize(chances, p=1)

    def linking(self, queries: AnalogyQueries) -> tuple[Tensor, Tensor]:
        """A query's row and a query relation, for each training fact that links its A and B."""
        return self.links.of(*(own.entity for own in queries.terms[:2]))

    def votes(self, queries: AnalogyQueries) -> Tensor:
        """[pairs, Q], the strongest being 1."""
        like_a, like_b = map(mean_cosine, queries.vectors[:2], queries.cosines[:2])
        head, _, tail = self.pairs.T
        # Transposed, since gathering whole rows is far quicker than gathering columns.
        votes = (like_a.T.contiguous()[head] + like_b.T.contiguous()[tail]).mul_(SHARPNESS)
        return votes.sub_(votes.amax(0)).clamp_(min=-40).exp_()


def jointly(chances: Sequence[Tensor], shares: Tensor) -> Tensor:
    """[1, relations] for several examples of one relation, from each one's, by Bayes's rule.

    `shares` [relations] are those of the training facts. Three capitals thus speak for "capital"
    rather than for "lies in", of which they would be a rare choice.
    """
    if len(chances) == 1:
        return chances[0]
    ratios = torch.stack(list(chances)) / shares.clamp(min=1e-30) * (shares > 0)
    return ((ratios + LEAST_RATIO).log().sum(0) + shares.log()).softmax(1)
