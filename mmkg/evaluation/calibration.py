"""From scores to the chance that a suggestion is a held-out fact."""

from collections.abc import Callable
from dataclasses import astuple, dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.evaluation.ranks import ScoreAll, checked, chunk_size
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import as_queries

TOP_CANDIDATES = 20
KNEE = -2.0
PRIOR_STRENGTH = 1.0


@dataclass(frozen=True)
class Calibration:
    """p = sigmoid(f(log-odds) + per_answer log(1 + training answers) + intercept), from a
    candidate's softmax odds among the entities that are not training answers. f has `slope` below
    `KNEE`, and `steepening` times that above it. The defaults are the softmax itself."""

    slope: float = 1.0
    intercept: float = 0.0
    steepening: float = 1.0
    per_answer: float = 0.0
    """A question with many known answers tends to lack several, which a softmax cannot say."""

    def probabilities(
        self, scores: Tensor, trained: tuple[Tensor, Tensor], columns: Tensor | None = None
    ) -> Tensor:
        """`trained` lists the training answers (see `KnownAnswers.of`). They get 0."""
        shares = _without(scores, trained).log_softmax(1)
        shares = shares if columns is None else shares.gather(1, columns)
        answers = torch.bincount(trained[0], minlength=len(scores)).unsqueeze(1)
        logits = _logits(_log_odds(shares.double().exp()), answers, *astuple(self))
        return logits.sigmoid().where(shares > -torch.inf, 0)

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
        parts: list[tuple[Tensor, ...]] = []
        for chunk in questions[order[:most_questions]].split(chunk_size(len(data.graph.entities))):
            if parts and not in_time():
                break
            entity, relation = chunk.to(device).unbind(1)
            known = trained.of(entity, relation)
            scores = _without(checked(score_all(entity, relation)), known)
            share, columns = scores.softmax(1).topk(min(TOP_CANDIDATES, scores.size(1)))
            right = torch.zeros_like(scores, dtype=torch.bool)
            right[held_out.of(entity, relation)] = True
            answers = torch.bincount(known[0], minlength=len(share))[:, None].expand_as(share)
            parts.append(tuple(x[share > 0] for x in (share, answers, right.gather(1, columns))))
        shares, answers, labels = (torch.cat(x).cpu().double() for x in zip(*parts, strict=True))
        return cls._logistic(_log_odds(shares), answers, labels)

    @classmethod
    def _logistic(cls, odds: Tensor, answers: Tensor, labels: Tensor) -> "Calibration":
        """A weak pull towards the defaults keeps a handful of labels from giving extremes."""

        def fields(weights: Tensor) -> tuple[Tensor, ...]:
            # Logarithms of the slopes, so that a higher score always means a higher probability.
            return weights[0].exp(), weights[1], weights[2].exp(), weights[3]

        def loss(weights: Tensor) -> Tensor:
            logits = _logits(odds, answers, *fields(weights))
            misfit = F.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
            return (misfit + PRIOR_STRENGTH * weights.square().sum()) / max(len(labels), 1)

        return cls(*map(float, fields(minimised(loss, torch.zeros(4, dtype=torch.float64)))))


def minimised(loss: Callable[[Tensor], Tensor], start: Tensor, steps: int = 60) -> Tensor:
    """The few weights at which a smooth loss is least."""
    weights = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=steps, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        value = loss(weights)
        value.backward()
        return value.detach()

    optimizer.step(closure)
    return weights.detach()


def _logits(odds: Tensor, answers: Tensor, *fields: Tensor | float) -> Tensor:
    slope, intercept, steepening, per_answer = fields
    bent = odds + (steepening - 1) * (odds - KNEE).relu()
    return slope * bent + per_answer * answers.log1p() + intercept


def _without(scores: Tensor, cells: tuple[Tensor, Tensor]) -> Tensor:
    return scores.index_put(cells, scores.new_tensor(-torch.inf))


def _log_odds(share: Tensor) -> Tensor:
    return share.clamp(1e-30, 1 - 1e-6).logit()
