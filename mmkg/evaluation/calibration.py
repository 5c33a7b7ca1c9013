"""From scores to the chance that a suggestion is a held-out fact."""

from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.evaluation.ranks import checked
from mmkg.runtime.fitting import argmin

TOP_CANDIDATES = 20
KNEE = -2.0
PRIOR_STRENGTH = 1.0
Scored = tuple[Tensor, tuple[Tensor, Tensor], tuple[Tensor, Tensor]]
"""Scores [Q, C], and as (query, candidate) cells the training answers and the held-out ones."""


@dataclass(frozen=True)
class Calibration:
    """Turns a candidate's score into the probability that it is a held-out fact:

        p = sigmoid(f(log-odds) + per_answer log(1 + training answers) + intercept)

    The odds are its softmax's, among the entities that are not training answers. f has `slope`
    below log-odds of -2, and `steepening` times that above. The defaults are the softmax itself.

    `intercept` shifts all alike. `per_answer` is there since a query with many known answers tends
    to lack several.
    """

    slope: float = 1.0
    intercept: float = 0.0
    steepening: float = 1.0
    per_answer: float = 0.0

    def probabilities(
        self, scores: Tensor, trained: tuple[Tensor, Tensor], columns: Tensor | None = None
    ) -> Tensor:
        """Probabilities for `scores` `[Q, C]`, or only for their `columns` `[Q, K]`. The `trained`
        answers, as `KnownAnswers.of` lists them, get 0."""
        log_p = _without(scores, trained).log_softmax(1)
        log_p = log_p if columns is None else log_p.gather(1, columns)
        answers = torch.bincount(trained[0], minlength=len(scores)).unsqueeze(1)
        return self.of_log_probabilities(log_p, answers)

    def of_log_probabilities(self, log_p: Tensor, answers: Tensor) -> Tensor:
        """For `log_p` of any shape, the softmax's, whose queries have so many known `answers`."""
        logits = _logits(_log_odds(log_p.double().exp()), answers, *astuple(self))
        return logits.sigmoid().where(log_p > -torch.inf, 0)

    @classmethod
    def fit(
        cls, batches: Iterable[Scored], in_time: Callable[[], bool] = lambda: True
    ) -> "Calibration":
        """Fit on the top candidates of validation queries, while `in_time`. Each of the `batches`
        has scores `[Q, C]`, then the training and the held-out answers as (rows, columns)."""
        parts = []
        for scores, trained, answers in batches:
            scores = _without(checked(scores), trained)
            share, columns = scores.softmax(1).topk(min(TOP_CANDIDATES, scores.size(1)))
            right = torch.zeros_like(scores, dtype=torch.bool)
            right[answers] = True
            known = torch.bincount(trained[0], minlength=len(share))[:, None].expand_as(share)
            parts.append([x[share > 0] for x in (share, known, right.gather(1, columns))])
            if not in_time():
                break
        if not parts:
            return cls()
        shares, known, labels = (torch.cat(x).double() for x in zip(*parts, strict=True))
        return cls._logistic(_log_odds(shares), known, labels)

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

        return cls(*map(float, fields(argmin(loss, torch.zeros(4, dtype=torch.float64)))))


def _logits(odds: Tensor, answers: Tensor, *fields: Tensor | float) -> Tensor:
    slope, intercept, steepening, per_answer = fields
    bent = odds + (steepening - 1) * (odds - KNEE).relu()
    return slope * bent + per_answer * answers.log1p() + intercept


def _without(scores: Tensor, cells: tuple[Tensor, Tensor]) -> Tensor:
    return scores.index_put(cells, scores.new_tensor(-torch.inf))


def _log_odds(share: Tensor) -> Tensor:
    return share.clamp(1e-30, 1 - 1e-6).logit()
