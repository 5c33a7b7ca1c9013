"""Telling true facts from false ones, each judged by itself."""

from dataclasses import astuple, dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.runtime.fitting import argmin

LEAST_LOG_PROBABILITY = -30.0
LEAST_OF_EACH_LABEL = 10


class FactScores(NamedTuple):
    """[n, 2] each: for a fact as the answer to (head, relation, ?), and to (?, relation, tail)."""

    log_probabilities: Tensor
    """Of the softmax among the answers that training does not have."""
    probabilities: Tensor
    """The calibrated ones, as suggestions have them."""

    @property
    def score(self) -> Tensor:
        return self.log_probabilities.mean(1)

    def unlabelled(self, num_entities: int) -> Tensor:
        """The higher of the two probabilities. A question that makes no sense has a likely answer
        too, so it shrinks as far as either end is less likely than an entity drawn at random."""
        sense = (self.log_probabilities.amin(1).exp() * num_entities).clamp(max=1)
        return self.probabilities.amax(1) * sense


@dataclass(frozen=True)
class FactCalibration:
    """p = sigmoid(higher max(l) + lower min(l) + intercept), for a fact's two log-probabilities."""

    higher: float
    lower: float
    intercept: float

    def __call__(self, scores: FactScores) -> Tensor:
        return (_inputs(scores) @ torch.tensor(astuple(self), dtype=torch.float64)).sigmoid()

    @classmethod
    def fit(cls, scores: FactScores, label: Tensor, weight: Tensor) -> "FactCalibration":
        """On validation facts, true and false, each of which counts by its `weight` [n]."""
        x, target = _inputs(scores), label.double()

        def fields(weights: Tensor) -> Tensor:
            # So that a higher score always means a higher probability.
            return torch.cat([F.softplus(weights[:2]), 10 * weights[2:]])

        def loss(weights: Tensor) -> Tensor:
            misfits = F.binary_cross_entropy_with_logits(
                x @ fields(weights), target, weight.double(), reduction="sum"
            )
            return (misfits + 0.1 * weights.square().sum()) / len(x)

        return cls(*fields(argmin(loss, torch.zeros(3, dtype=torch.float64), 200)).tolist())


def _inputs(scores: FactScores) -> Tensor:
    ordered = scores.log_probabilities.double().sort(1, descending=True).values
    return F.pad(ordered.clamp(LEAST_LOG_PROBABILITY, 0), (0, 1), value=1.0)


def classification(probability: Tensor, label: Tensor) -> dict[str, float]:
    """The "accuracy" of calling a fact true from a `probability` [n] of a half, and the
    "average_precision" of the facts whose `label` [n] is true. Ties are taken together."""
    values, group = (-probability).unique(return_inverse=True)
    true = torch.bincount(group, label.double(), len(values))
    precision = true.cumsum(0) / torch.bincount(group).cumsum(0)
    return {
        "accuracy": ((probability >= 0.5) == label).double().mean().item(),
        "average_precision": (precision @ true / true.sum()).item(),
        "true_facts": int(label.sum()),
        "false_facts": int((~label).sum()),
    }
