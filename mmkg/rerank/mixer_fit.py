"""Fitting a mixer on held-out queries, and choosing among mixers by cross-validation."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.rerank.mixer import FOLDS, Mixer, kind_of
from mmkg.runtime.device import quick_products
from mmkg.runtime.fitting import argmin, minimise

LEAST_QUERIES = {"linear": 20, "network": 200}
QUERIES_PER_STEP = 128
EPOCHS = {"linear": 3, "network": 5}
LEAST_STEPS = {"linear": 40, "network": 150}
LEARNING_RATE = {"linear": 0.02, "network": 0.008}
# Precisions of Gaussian priors: a group needs many queries to depart from the shared weights.
SHARED_PRECISION = 5.0
GROUP_PRECISION = {"linear": 30.0, "network": 150.0}
LAYER_PRECISION = 15.0
QUERIES_PER_PASS = 512
MOST_QUERIES_FOR_DROPPING = 4000
MASKED = -1e4


@dataclass(frozen=True)
class Examples:
    """Queries that have an answer among their candidates."""

    x: Tensor
    """[Q, K, inputs]."""
    group: Tensor
    fold: Tensor
    right: Tensor
    """[Q, K]: the answers."""
    wrong: Tensor
    """[Q, K]: the negatives."""

    @classmethod
    def cat(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(tensor[rows] for tensor in vars(self).values()))

    def losses(self, scores: Tensor) -> Tensor:
        """For each answer, the cross-entropy against its query's negatives."""
        negatives = scores.masked_fill(~self.wrong, MASKED)
        peak = negatives.detach().amax(1, keepdim=True)
        total = (negatives - peak).clamp(min=-40).exp().sum(1, keepdim=True).log() + peak
        return F.softplus((total - scores)[self.right])

    def reciprocal_ranks(self, scores: Tensor) -> Tensor:
        row, column = self.right.nonzero().T
        negatives = scores.masked_fill(~self.wrong, -torch.inf)[row]
        target = scores[row, column].unsqueeze(1)
        return 1 / (1 + (negatives > target).sum(1) + (negatives == target).sum(1) / 2)

    @torch.no_grad()
    def held_out_scores(self, mixer: Mixer) -> Tensor:
        parts = (t.split(QUERIES_PER_PASS) for t in (self.x, self.group, self.fold))
        return torch.cat(list(map(mixer, *parts)))


@dataclass(frozen=True)
class MixerChoice:
    """What cross-validation found."""

    mixer: str
    """"network", "linear", "prior" or "none"."""
    dropped: list[str]
    """The kinds of evidence that did harm."""
    shortlist_mrr: dict[str, float] | None
    """For each mixer that was tried."""


def fit_mixer(
    mixer: Mixer,
    examples: Examples,
    share_left: Callable[[], float],
    shrinkage: float = 1,
    layer_precision: float = 0,
) -> None:
    """All weights, by Adam on batches. `share_left` tells how much of the time is left.
    `shrinkage` multiplies the priors' precisions, and the network's layers have their own."""
    kind = "network" if mixer.network else "linear"
    spread, mean = torch.std_mean(examples.x[:2000].flatten(0, 1).float(), 0)
    mixer.mean.copy_(mean)
    # The floor keeps an input that is rare here from being huge when it does occur.
    mixer.scale.copy_(torch.where(spread > 0, 1 / spread.clamp(min=0.1), 0))
    others = [mixer.sees(at, examples.fold).nonzero().flatten() for at in range(mixer.members)]
    answers, size = int(examples.right.sum()), min(QUERIES_PER_STEP, len(examples))

    def loss() -> Tensor:
        total = shrinkage * SHARED_PRECISION / 2 * mixer.shared.square().sum()
        total = total + shrinkage * GROUP_PRECISION[kind] / 2 * mixer.by_group.square().sum()
        for layer in (mixer.input_layer, mixer.hidden_layer) if layer_precision else ():
            total = total + layer_precision / 2 * layer.square().sum()
        for at, rows in enumerate(others):
            if len(rows):
                batch = examples[rows[torch.randint(len(rows), (size,))]]
                losses = batch.losses(mixer.member(at, batch.x, batch.group))
                total = total + losses.sum() * len(examples) / size
        return total / answers

    steps = max(LEAST_STEPS[kind], EPOCHS[kind] * math.ceil(len(examples) * (1 - 1 / FOLDS) / size))
    used = mixer.parameters() if mixer.network else (mixer.shared, mixer.by_group)
    optimizer = torch.optim.Adam(used, LEARNING_RATE[kind], fused=True)
    with quick_products() if mixer.network else nullcontext():
        minimise(loss, optimizer, steps, 2 / 3, share_left)


@dataclass(frozen=True)
class Prior:
    """Where weights start, and stay for lack of queries. They are drawn towards it with this
    `precision`, in units of each input's spread but at least `least_spread`."""

    weights: Mapping[str, float]
    precision: float
    least_spread: float

    def of(self, names: Sequence[str]) -> Tensor:
        return torch.tensor([float(self.weights.get(name, 0)) for name in names])


def fit_group(
    mixer: Mixer, group: int, examples: Examples, prior: Prior, offset: Tensor, weight: Tensor
) -> None:
    """One group's weights in a linear mixer, to convergence: for few queries, with one answer each.

    `offset` [Q, K] is the logarithm of how many candidates each stands for, and `weight` [Q] how
    much each query counts.
    """
    start = prior.of(mixer.names)
    scale = 1 / examples.x.flatten(0, 1).std(0).nan_to_num().clamp(min=prior.least_spread)
    for at in range(mixer.members):
        own = weight * mixer.sees(at, examples.fold)

        def loss(change: Tensor, own: Tensor = own) -> Tensor:
            misfit = own @ examples.losses(examples.x @ (start + scale * change) + offset)
            return (misfit + prior.precision * change.square().sum()) / own.sum().clamp(min=1)

        mixer.by_group.data[at, group] = start + scale * argmin(loss, torch.zeros_like(start))


def choose_mixer(
    examples: Examples,
    prior: Mapping[str, float],
    num_groups: int,
    answers: int,
    share_left: Callable[[], float],
    forced: str = "auto",
) -> tuple[Mixer, MixerChoice]:
    """The mixer that ranks held-out folds best.

    `prior` has a weight for each column, of which the first is the first stage's score. `answers`
    counts the validation answers, with those that no shortlist holds.
    """
    names = list(prior)
    mixers = {
        "prior": Mixer(names, num_groups, prior),
        "none": Mixer(names, num_groups, {names[0]: 1}),
    }
    for kind, ends_at in (("linear", 0.8), ("network", 0.15)):
        if forced in ("auto", kind) and len(examples) >= LEAST_QUERIES[kind]:
            mixers[kind] = Mixer(names, num_groups, prior, kind == "network")
            left = _until(share_left, ends_at)
            fit_mixer(mixers[kind], examples, left, layer_precision=LAYER_PRECISION)
    if not len(examples):
        chosen = "none" if forced == "none" else "prior"
        return mixers[chosen], MixerChoice(chosen, [], None)

    ranks = {
        kind: examples.reciprocal_ranks(examples.held_out_scores(mixers[kind])) for kind in mixers
    }
    chosen = max((kind for kind in ranks if kind != "none"), key=lambda kind: ranks[kind].sum())
    # A stricter test, so that chance alone seldom costs a run its explanations.
    if _clearly_positive(ranks["none"] - ranks[chosen], standard_errors=2):
        chosen = "none"
    chosen = forced if forced in mixers else chosen
    dropped = [] if chosen == "none" else _drop_harmful_kinds(mixers[chosen], examples)
    mrr = {kind: found.sum().item() / answers for kind, found in ranks.items()}
    return mixers[chosen], MixerChoice(chosen, dropped, mrr)


def _until(share_left: Callable[[], float], end: float) -> Callable[[], float]:
    """The share that is left of the time from now until `share_left` falls to `end`."""
    span = max(share_left() - end, 1e-9)
    return lambda: (share_left() - end) / span


def _clearly_positive(gains: Tensor, standard_errors: float = 1) -> bool:
    return len(gains) > 1 and bool(gains.mean() > standard_errors * gains.std() / len(gains) ** 0.5)


def _drop_harmful_kinds(mixer: Mixer, examples: Examples) -> list[str]:
    """Drop each kind of evidence without which the held-out folds are better predicted."""
    sample = examples[:MOST_QUERIES_FOR_DROPPING]
    losses, dropped = sample.losses(sample.held_out_scores(mixer)), []
    for kind in sorted({kind_of(name) for name in mixer.names} - {kind_of(mixer.names[0])}):
        trial = copy.deepcopy(mixer)
        trial.drop(kind)
        without = sample.losses(sample.held_out_scores(trial))
        if _clearly_positive(losses - without):
            mixer.drop(kind)
            losses = without
            dropped.append(kind)
    return dropped
