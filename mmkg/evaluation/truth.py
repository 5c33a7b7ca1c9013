"""From the chance that a fact is held out to the chance that it is true.

A suggestion that is not held out may be true and never recorded. Facts are taken to go unrecorded
at random, and the surest suggestions to be true. The share of those that are held out then tells
how many true facts there are for each held-out one.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.runtime.fitting import argmin

SUREST_SHARE, LEAST_SUREST = 0.1, 10
# Where even the surest suggestions are mostly wrong, that must not pass for facts gone unrecorded.
MOST_UNRECORDED_PER_SUPPLIED, MOST_HELD_OUT = 0.25, 0.95
# Keeps the surest in their order, and short of certainty.
DOUBT = 0.02


@dataclass(frozen=True)
class Truth:
    """What a graph's held-out facts say about its missing ones.

    Attributes:
        slope, intercept: From the log-odds of a validation fact to those of any held-out fact.
        held_out: The share of the true facts outside training that are held out.
    """

    slope: float
    intercept: float
    held_out: float

    def __call__(self, chance: Tensor, is_unsupplied: bool) -> Tensor:
        """It rises with the `chance` of a validation fact. `is_unsupplied` says that the facts are
        known not to be held out, which makes all but the surest less likely."""
        held_out = (self.slope * chance.double().logit(1e-30) + self.intercept).sigmoid()
        true = (1 - DOUBT) * (held_out / self.held_out).clamp(max=1) + DOUBT * held_out
        return true * (1 - self.held_out) / (1 - true * self.held_out) if is_unsupplied else true

    @classmethod
    def fit(cls, chance: Tensor, is_held_out: Tensor, held_out: int, supplied: int) -> "Truth":
        """On the likeliest suggestions, in that order, of a graph with so many facts."""
        odds, labels = chance.double().logit(1e-9), is_held_out.double()

        def logits(weights: Tensor) -> Tensor:
            return weights[0].exp() * odds + weights[1]

        def loss(weights: Tensor) -> Tensor:
            misfit = F.binary_cross_entropy_with_logits(logits(weights), labels, reduction="sum")
            return (misfit + weights.square().sum()) / len(labels)

        weights = argmin(loss, torch.zeros(2, dtype=torch.float64))
        surest = logits(weights)[: max(LEAST_SUREST, int(SUREST_SHARE * held_out))].sigmoid()
        least = held_out / (held_out + MOST_UNRECORDED_PER_SUPPLIED * supplied)
        share = min(max(float(surest.mean()), least), MOST_HELD_OUT)
        return cls(float(weights[0].exp()), float(weights[1]), share)
