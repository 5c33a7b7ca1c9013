"""Weights over scores and counts. None belongs to an entity."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.rerank.questions import Columns

FOLDS = 4
HIDDEN = 64
# Where mixing starts, and all there is to it without validation facts.
FIRST_STAGE = "embedding/log share"
PRIOR = {
    FIRST_STAGE: 1.0,
    "features/log share": 0.2,
    "direct/rules/sum": 0.4,
    "rules/sum 2": 0.4,
    "rules/sum 3": 0.2,
    "peers/best asker": 0.1,
    "peers/best candidate": 0.1,
    "direct/lstm/sum": 0.1,
    "lstm/sum 2": 0.1,
    "lstm/sum 3": 0.05,
}


def fold_of(first: Tensor, second: Tensor) -> Tensor:
    """The fold of each question, by a hash of the two things that it gives."""
    return ((first * 2654435761 + second * 40503) >> 7) % FOLDS


def stacked(columns: Columns, names: Sequence[str]) -> Tensor:
    """[Q, K, inputs]."""
    x = np.empty((len(names), *columns[FIRST_STAGE].shape), np.float32)
    for row, name in zip(x, names, strict=True):
        row[:] = columns[name]
    return torch.from_numpy(x).permute(1, 2, 0).contiguous()


class Mixer(nn.Module):
    """score = prior . x + (w + w_relation) . z + network(z, relation), z being x standardised.

    It has one member for each fold of the validation questions, which has never seen that fold.
    Their mean answers new questions; a validation question is left to its own fold's member.
    """

    prior: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, names: Sequence[str], num_relations: int, network: bool = False) -> None:
        super().__init__()
        self.names, self.network = list(names), network
        inputs, hidden = len(names), HIDDEN if network else 0
        self.register_buffer("prior", torch.tensor([PRIOR.get(name, 0.0) for name in names]))
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.widths = [inputs, hidden, hidden]
        # Weights of the inputs, then the first layer's bias, then weights of the last layer.
        self.shared = nn.Parameter(torch.zeros(FOLDS, 1, sum(self.widths)))
        self.by_relation = nn.Parameter(torch.zeros(FOLDS, num_relations, sum(self.widths)))
        self.first = nn.Parameter(torch.randn(FOLDS, inputs, hidden) / inputs**0.5)
        self.second = nn.Parameter(torch.randn(FOLDS, hidden, hidden) / HIDDEN**0.5)

    def member(self, fold: int, x: Tensor, relation: Tensor) -> Tensor:
        """Scores [Q, K] of inputs [Q, K, inputs]."""
        x = x.float()
        own = self.shared[fold] + F.embedding(relation, self.by_relation[fold])
        weight, bias, last = own.unsqueeze(1).split(self.widths, 2)
        z = torch.addcmul(-self.mean * self.scale, x, self.scale)
        scores = x @ self.prior + (z * weight).sum(2)
        if not self.network:
            return scores
        hidden = (z @ self.first[fold]).add_(bias).relu_()
        return scores + ((hidden @ self.second[fold]).relu_() * last).sum(2)

    @torch.no_grad()
    def forward(self, x: Tensor, relation: Tensor, folds: Tensor | None = None) -> Tensor:
        if folds is None:
            return torch.stack([self.member(fold, x, relation) for fold in range(FOLDS)]).mean(0)
        scores = torch.empty(x.shape[:2])
        for fold in range(FOLDS):
            own = folds == fold
            scores[own] = self.member(fold, x[own], relation[own])
        return scores

    def renumbered(self, sources: Tensor) -> "Mixer":
        """A copy for other relations. One whose source is none of ours has the shared weights."""
        other, known = copy.deepcopy(self), (sources >= 0) & (sources < self.by_relation.size(1))
        other.by_relation = nn.Parameter(
            self.by_relation.detach()[:, sources * known] * known[:, None]
        )
        return other

    def drop(self, kind: str) -> None:
        """From now on, no input of this kind has any effect."""
        dropped = torch.tensor([kind_of(name) == kind for name in self.names])
        self.prior[dropped] = self.scale[dropped] = 0


def kind_of(name: str) -> str:
    return name.partition("/")[0]
