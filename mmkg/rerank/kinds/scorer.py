"""Evidence from a model that can score every entity at once."""

from collections.abc import Callable

import torch
from torch import Tensor

from mmkg.evaluation.ranks import checked
from mmkg.rerank.evidence import Evidence, stacked
from mmkg.rerank.queries import Queries

LEAST_LOG_PROBABILITY = -30.0


class ScorerEvidence(Evidence):
    """A score for every entity, which also helps to fill the shortlist. Define `logits`.

    The probabilities in its columns are a softmax among the answers that training does not have.
    """

    columns = ("log probability", "probability", "best log probability", "score")
    scores_relations = shows_columns = False

    def logits(self, queries: Queries) -> Tensor:
        """[Q, entities] for the `queries`; by default from the context's model of this name."""
        device = self.context.device
        return self.context.ranker(self.name)(
            queries.entity.to(device), queries.relation.to(device)
        )

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        trained = self.context.trained().of(queries.entity.cpu(), queries.relation.cpu())
        query = torch.arange(len(queries))[:, None]
        return softmax_of(self.logits(queries), trained)[1](query, candidates)


class FirstStage(ScorerEvidence):
    """The link predictor whose shortlist the second stage re-orders."""

    name = "embedding"
    prior = {"log probability": 1.0}


def log_probabilities(logits: Tensor, trained: tuple[Tensor, Tensor]) -> Tensor:
    """Log-softmax among the answers that training does not have."""
    rest = logits.index_put(trained, logits.new_tensor(-1e9))
    peak = rest.amax(1, keepdim=True)
    return logits - (rest.sub_(peak).clamp_(min=-40).exp_().sum(1, keepdim=True).log_() + peak)


def softmax_of(
    logits: Tensor, trained: tuple[Tensor, Tensor]
) -> tuple[Tensor, Callable[[Tensor, Tensor], Tensor]]:
    """All `log_probabilities`, and a function from rows' queries [R, 1] and candidates [R, K] to a
    scorer's columns."""
    logits = checked(logits).detach().float().cpu()
    everyone = log_probabilities(logits, trained)

    def columns(query: Tensor, candidates: Tensor) -> Tensor:
        own = everyone[query, candidates.cpu()].clamp(LEAST_LOG_PROBABILITY, 0)
        best = everyone.amax(1)[query].clamp(max=-LEAST_LOG_PROBABILITY)
        score = logits[query, candidates.cpu()].clamp(-1e3, 1e3)
        return stacked([own, own.exp(), best, score], candidates)

    return everyone, columns
