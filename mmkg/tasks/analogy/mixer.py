"""A few weights over the evidence, by softmax regression. None belongs to an entity."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mmkg.evaluation.calibration import minimised
from mmkg.rerank.mixer import FOLDS

Columns = dict[str, Tensor]
RIVALS = 96


@dataclass(frozen=True)
class Prior:
    """Where the weights start, and stay for lack of questions. They are drawn towards it with this
    `precision`, in units of each input's spread but at least `least_spread`."""

    weights: Mapping[str, float]
    precision: float
    least_spread: float

    def of(self, names: Iterable[str]) -> Tensor:
        return torch.tensor([self.weights.get(name, 0.0) for name in names])


@dataclass(frozen=True)
class Examples:
    x: Tensor
    """[Q, K, inputs]. The answer comes first."""
    correction: Tensor
    """[Q, K]: the logarithm of the number of candidates that each stands for."""
    asker: Tensor

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Tensor],
        answer: Tensor,
        others: tuple[Tensor, Tensor],
        asker: Tensor,
        prior: Prior,
    ) -> "Examples":
        """Each answer, its strongest rivals and a sample of the rest. `others` are no rivals."""
        strength = mixed(columns, prior.of(columns).expand(len(answer), -1))
        strength[others] = -torch.inf
        strength.scatter_(1, answer.unsqueeze(1), -torch.inf)
        strong = strength.topk(min(RIVALS, strength.size(1)))
        rest = strength.scatter(1, strong.indices, -torch.inf).isfinite()
        drawn = torch.rand(rest.shape).where(rest, -torch.inf).topk(strong.values.size(1))
        each = (rest.sum(1, keepdim=True) / RIVALS).clamp(min=1).log()
        chosen = torch.cat([answer.unsqueeze(1), strong.indices, drawn.indices], 1)
        correction = [
            torch.zeros_like(each),
            _only_where(strong.values, 0),
            _only_where(drawn.values, each),
        ]
        x = torch.stack([column.gather(1, chosen) for column in columns.values()], 2)
        return cls(x, torch.cat(correction, 1), asker)


def mixed(columns: Mapping[str, Tensor], weights: Tensor) -> Tensor:
    """Scores [Q, candidates], by each question's own weights [Q, inputs]."""
    scores = torch.zeros(next(iter(columns.values())).shape)
    for column, weight in zip(columns.values(), weights.T, strict=True):
        scores.addcmul_(column, weight.unsqueeze(1))
    return scores


def fold_of(asker: Tensor) -> Tensor:
    """By the asker, so that the repeats of one pair are held out together."""
    return (asker * 2654435761 >> 7) % FOLDS


def fit_weights(
    parts: Sequence[Examples], names: Sequence[str], prior: Prior, without_folds: bool
) -> Tensor:
    """Rows of weights: `without_folds`, one without each fold; and last, one from all questions."""
    folds = range(0 if without_folds else FOLDS, FOLDS + 1)
    if not parts:
        return prior.of(names).repeat(len(folds), 1)
    x, correction, asker = map(
        torch.cat, zip(*(vars(part).values() for part in parts), strict=True)
    )
    # MARS repeats a pair with many examples. Together they are one piece of evidence.
    share = 1 / torch.bincount(asker)[asker]
    shares = (share * (fold_of(asker) != fold) for fold in folds)
    return torch.stack([_fitted(x, correction, own, prior.of(names), prior) for own in shares])


def _fitted(x: Tensor, correction: Tensor, share: Tensor, start: Tensor, prior: Prior) -> Tensor:
    scale = 1 / x.flatten(0, 1).std(0).nan_to_num().clamp(min=prior.least_spread)

    def loss(change: Tensor) -> Tensor:
        scores = x @ (start + scale * change) + correction
        scores = (scores - scores.detach().amax(1, keepdim=True)).clamp(min=-60)
        misfit = -(share * scores.log_softmax(1)[:, 0]).sum()
        return (misfit + prior.precision * change.square().sum()) / share.sum().clamp(min=1)

    return start + scale * minimised(loss, torch.zeros_like(start))


def _only_where(values: Tensor, wanted: Tensor | float) -> Tensor:
    return torch.where(values.isfinite(), wanted, -math.inf)
