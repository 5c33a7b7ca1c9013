"""Fitting mixers on validation questions, and choosing among them by cross-validation."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mmkg.rerank.mixer import FIRST_STAGE, FOLDS, Mixer, kind_of
from mmkg.runtime.device import quick_products

LEAST_QUESTIONS = {"linear": 20, "network": 200}
QUESTIONS_PER_STEP = 128
EPOCHS = {"linear": 3, "network": 5}
LEAST_STEPS = {"linear": 40, "network": 150}
LEARNING_RATE = {"linear": 0.02, "network": 0.008}
# Precisions of Gaussian priors: a relation needs many questions to depart from the shared weights.
SHRINKAGE = {
    "linear": {"shared": 5.0, "by_relation": 30.0},
    "network": {"shared": 5.0, "by_relation": 150.0},
}
QUESTIONS_PER_PASS = 512
MOST_QUESTIONS_FOR_DROPPING = 4000
MASKED = -1e4


@dataclass(frozen=True)
class Examples:
    """Validation questions that have an answer among their candidates."""

    x: Tensor
    relation: Tensor
    fold: Tensor
    right: Tensor
    """[Q, K]: the validation answers."""
    wrong: Tensor
    """[Q, K]: candidates that are neither those nor training answers."""

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Tensor | slice) -> "Examples":
        return Examples(*(tensor[rows] for tensor in vars(self).values()))

    def losses(self, scores: Tensor) -> Tensor:
        """For each answer, the cross-entropy against its question's wrong candidates."""
        rivals = scores.masked_fill(~self.wrong, MASKED)
        peak = rivals.detach().amax(1, keepdim=True)
        total = (rivals - peak).clamp(min=-40).exp().sum(1, keepdim=True).log() + peak
        return torch.nn.functional.softplus((total - scores)[self.right])

    def reciprocal_ranks(self, scores: Tensor) -> Tensor:
        row, column = self.right.nonzero().T
        rivals = scores.masked_fill(~self.wrong, -torch.inf)[row]
        target = scores[row, column].unsqueeze(1)
        return 1 / (1 + (rivals > target).sum(1) + (rivals == target).sum(1) / 2)

    def held_out_scores(self, mixer: Mixer) -> Tensor:
        parts = zip(*(t.split(QUESTIONS_PER_PASS) for t in vars(self).values()), strict=True)
        return torch.cat([mixer(x, relation, fold) for x, relation, fold, *_ in parts])


def choose_mixer(
    examples: Examples,
    names: Sequence[str],
    num_relations: int,
    answers: int,
    share_left: Callable[[], float],
    forced: str = "auto",
) -> tuple[Mixer, dict[str, Any]]:
    """The mixer that ranks held-out folds best, and a record of the choice.

    `answers` counts the validation answers, with those that no shortlist holds. `share_left` tells
    how much of the time is left.
    """
    mixers = {"prior": Mixer(names, num_relations), "none": Mixer(names, num_relations)}
    mixers["none"].prior.copy_(torch.tensor([name == FIRST_STAGE for name in names]))
    for kind, ends_at in (("linear", 0.8), ("network", 0.15)):
        if forced in ("auto", kind) and len(examples) >= LEAST_QUESTIONS[kind]:
            mixers[kind] = Mixer(names, num_relations, kind == "network")
            _fit(mixers[kind], examples, kind, share_left, ends_at)
    if not len(examples):
        chosen = "none" if forced == "none" else "prior"
        return mixers[chosen], {"mixer": chosen, "dropped": [], "shortlist_mrr": None}

    ranks = {
        kind: examples.reciprocal_ranks(examples.held_out_scores(mixer))
        for kind, mixer in mixers.items()
    }
    chosen = max((kind for kind in ranks if kind != "none"), key=lambda kind: ranks[kind].sum())
    # A stricter test, so that chance alone seldom costs a run its explanations.
    if _clearly_positive(ranks["none"] - ranks[chosen], standard_errors=2):
        chosen = "none"
    chosen = forced if forced in mixers else chosen
    record = {
        "mixer": chosen,
        "dropped": [] if chosen == "none" else _drop_idle_kinds(mixers[chosen], examples),
        "shortlist_mrr": {kind: found.sum().item() / answers for kind, found in ranks.items()},
    }
    return mixers[chosen], record


def _clearly_positive(gains: Tensor, standard_errors: float = 1) -> bool:
    return len(gains) > 1 and bool(gains.mean() > standard_errors * gains.std() / len(gains) ** 0.5)


def _drop_idle_kinds(mixer: Mixer, examples: Examples) -> list[str]:
    """Drop each kind of evidence without which the held-out folds are better predicted."""
    sample = examples[:MOST_QUESTIONS_FOR_DROPPING]
    losses, dropped = sample.losses(sample.held_out_scores(mixer)), []
    for kind in sorted({kind_of(name) for name in mixer.names} - {kind_of(FIRST_STAGE)}):
        trial = copy.deepcopy(mixer)
        trial.drop(kind)
        without = sample.losses(sample.held_out_scores(trial))
        if _clearly_positive(losses - without):
            mixer.drop(kind)
            losses = without
            dropped.append(kind)
    return dropped


def _fit(
    mixer: Mixer, examples: Examples, kind: str, share_left: Callable[[], float], ends_at: float
) -> None:
    spread, mean = torch.std_mean(examples.x[:2000].flatten(0, 1).float(), 0)
    mixer.mean.copy_(mean)
    # The floor keeps an input that is rare here from being huge when it does occur.
    mixer.scale.copy_(torch.where(spread > 0, 1 / spread.clamp(min=0.1), 0))
    others = [(examples.fold != fold).nonzero().flatten() for fold in range(FOLDS)]
    answers = int(examples.right.sum())
    per_step = min(QUESTIONS_PER_STEP, len(examples))
    epoch = math.ceil(len(examples) * (1 - 1 / FOLDS) / per_step)
    steps = max(LEAST_STEPS[kind], EPOCHS[kind] * epoch)
    optimizer = torch.optim.Adam(mixer.parameters(), fused=True)
    began = share_left()
    for step in range(steps):
        # The rate falls to nothing by the last step or the last second, whichever comes first.
        left = min(1 - step / steps, (share_left() - ends_at) / max(began - ends_at, 1e-9))
        if left <= 0:
            break
        optimizer.param_groups[0]["lr"] = LEARNING_RATE[kind] * min(1, 1.5 * left)
        with quick_products():
            for fold, rows in enumerate(others):
                if len(rows):
                    batch = examples[rows[torch.randint(len(rows), (per_step,))]]
                    losses = batch.losses(mixer.member(fold, batch.x, batch.relation))
                    (losses.sum() / per_step * len(examples) / answers).backward()
        for name, precision in SHRINKAGE[kind].items():
            weights = getattr(mixer, name)
            weights.grad.add_(weights.detach(), alpha=precision / answers)
        optimizer.step()
        optimizer.zero_grad()
