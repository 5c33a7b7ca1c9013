"""From scores to the chance that a suggestion is a held-out fact."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.evaluation.ranks import ScoreAll, checked, chunk_size
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import as_queries

TOP_CANDIDATES = 20
PRIOR_STRENGTH = 1.0


@dataclass(frozen=True)
class Calibration:
    """p = sigmoid(slope * log-odds + intercept), from a candidate's softmax odds among the
    entities that are not training answers. The defaults are that softmax itself."""

    slope: float = 1.0
    intercept: float = 0.0

    def probabilities(self, scores: Tensor, trained: tuple[Tensor, Tensor]) -> Tensor:
        """`trained` lists the training answers (see `KnownAnswers.of`). They get 0."""
        odds = _log_odds(_without(scores, trained).double().softmax(1))
        return _without(self.slope * odds + self.intercept, trained).sigmoid()

    @classmethod
    def fit(
        cls,
        score_all: ScoreAll,
        data: Dataset,
        ask: Callable[[Tensor], Tensor] = as_queries,
        most_questions: int = 4000,
        device: torch.device | str = "cpu",
        in_time: Callable[[], bool] = lambda: True,
    ) -> "Calibration":
        """Fit on the top candidates for a sample of the validation questions."""
        valid = data.of_trained_relations(data.held_out("valid"))
        if not len(valid):
            return cls()
        trained, held_out = KnownAnswers(data.train, device, ask), KnownAnswers(valid, device, ask)
        questions = ask(valid)[:, :2].unique(dim=0)
        order = torch.randperm(len(questions), generator=torch.Generator().manual_seed(0))
        shares: list[Tensor] = []
        labels = []
        for chunk in questions[order[:most_questions]].split(chunk_size(len(data.graph.entities))):
            if shares and not in_time():
                break
            entity, relation = chunk.to(device).unbind(1)
            scores = _without(checked(score_all(entity, relation)), trained.of(entity, relation))
            share, columns = scores.softmax(1).topk(min(TOP_CANDIDATES, scores.size(1)))
            right = torch.zeros_like(scores, dtype=torch.bool)
            right[held_out.of(entity, relation)] = True
            shares.append(share[share > 0])
            labels.append(right.gather(1, columns)[share > 0])
        return cls._logistic(_log_odds(torch.cat(shares).cpu().double()), torch.cat(labels).cpu())

    @classmethod
    def _logistic(cls, odds: Tensor, labels: Tensor) -> "Calibration":
        """A weak pull towards the defaults keeps a handful of labels from giving extremes."""
        # The slope's logarithm, so that a higher score always means a higher probability.
        weights = torch.zeros(2, dtype=torch.float64, requires_grad=True)
        optimizer = torch.optim.LBFGS([weights], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            logits = weights[0].exp() * odds + weights[1]
            misfit = F.binary_cross_entropy_with_logits(logits, labels.double(), reduction="sum")
            value = (misfit + PRIOR_STRENGTH * weights.square().sum()) / max(len(labels), 1)
            value.backward()
            return value.detach()

        optimizer.step(loss)
        return cls(weights[0].exp().item(), weights[1].item())


def _without(scores: Tensor, cells: tuple[Tensor, Tensor]) -> Tensor:
    return scores.index_put(cells, scores.new_tensor(-torch.inf))


def _log_odds(share: Tensor) -> Tensor:
    return share.clamp(1e-30, 1 - 1e-6).logit()
