"""The one mixer: weights over scores and counts. None belongs to an entity."""

import copy
from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

FOLDS = 4
HIDDEN = 64


def fold_of(entity: Tensor, other: Tensor | int = 0, folds: int = FOLDS) -> Tensor:
    """The fold of each query, by a hash of the one or two things that it gives."""
    return ((entity * 2654435761 + other * 40503) >> 7) % folds


class Mixer(nn.Module):
    """One score from a candidate's columns x, of which z is the standardised form:

        score = prior . x + (w + w_group) . z + network(z, group)

    It has a *member* for each fold of the validation queries, which is fitted without that fold.
    So a validation query can be left to a member that has never seen it.

    Args:
        names: The columns, each as `kind/column`.
        num_groups: Queries of one group, such as one relation, share weights of their own.
        prior: Fixed weights by name.
        network: Whether there is a network of two hidden layers.
        folds: The number of folds.
        refit: Add a member for all folds, which answers new queries. Otherwise the mean does.
    """

    prior: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        names: Sequence[str],
        num_groups: int = 1,
        prior: Mapping[str, float] = {},
        network: bool = False,
        folds: int = FOLDS,
        refit: bool = False,
    ) -> None:
        super().__init__()
        self.names, self.network, self.refit = list(names), network, refit
        self.members = members = folds + refit
        inputs, hidden = len(names), HIDDEN if network else 0
        self.register_buffer("prior", torch.tensor([float(prior.get(name, 0)) for name in names]))
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        # Weights of the inputs, then the input layer's bias, then weights of the output layer.
        self.widths = [inputs, hidden, hidden]
        self.shared = nn.Parameter(torch.zeros(members, 1, sum(self.widths)))
        self.by_group = nn.Parameter(torch.zeros(members, num_groups, sum(self.widths)))
        self.input_layer = nn.Parameter(torch.randn(members, inputs, hidden) / inputs**0.5)
        self.hidden_layer = nn.Parameter(torch.randn(members, hidden, hidden) / HIDDEN**0.5)

    def forward(self, x: Tensor, group: Tensor, fold: Tensor | None = None) -> Tensor:
        """Scores [Q, K] of columns `x` [Q, K, inputs], for queries of each `group` [Q].

        With a `fold` [Q], each query is left to the member that was fitted without it.
        """
        if fold is None:
            members = [-1] if self.refit else range(self.members)
            return torch.stack([self.member(at, x, group) for at in members]).mean(0)
        if not self.network:
            return self._linear(x, (self.shared + self.by_group)[fold, group])
        scores = x.new_empty(x.shape[:2], dtype=torch.float32)
        for at in range(self.members):
            scores[fold == at] = self.member(at, x[fold == at], group[fold == at])
        return scores

    def member(self, at: int, x: Tensor, group: Tensor) -> Tensor:
        """The scores of the member `at` this place, for `x` and `group` as in `forward`."""
        own = self.shared[at] + F.embedding(group, self.by_group[at])
        if not self.network:
            return self._linear(x, own)
        x, (weight, bias, output) = x.float(), own.unsqueeze(1).split(self.widths, 2)
        z = torch.addcmul(-self.mean * self.scale, x, self.scale)
        hidden = ((z @ self.input_layer[at]).add_(bias).relu_() @ self.hidden_layer[at]).relu_()
        return x @ self.prior + (z * weight).sum(2) + (hidden * output).sum(2)

    @torch.no_grad()
    def weights_of(
        self, parts: Sequence[str], x: Tensor, usual: Tensor, group: Tensor
    ) -> list[dict[str, float]]:
        """For each row of `x` [K, inputs], how much lower its score is when a part's columns have
        their `usual` [inputs] values. `parts` names each column's, and `group` is [1]."""
        names = [*dict.fromkeys(parts)]
        taken = torch.tensor([[part == name for part in parts] for name in (None, *names)])
        scores = self(torch.where(taken, usual, x[:, None]), group.expand(len(x)))
        return [dict(zip(names, (own[0] - own[1:]).tolist(), strict=True)) for own in scores]

    def sees(self, at: int, fold: Tensor) -> Tensor:
        """Whether the member `at` this place may be fitted on the queries of each `fold` [Q]."""
        return (fold != at) | (self.refit and at == self.members - 1)

    def _linear(self, x: Tensor, weight: Tensor) -> Tensor:
        """The standardisation is folded into the weights, so `x` is read only once."""
        weight = weight * self.scale
        products = (self.prior + weight).unsqueeze(1) @ x.float().mT
        return products.squeeze(1) - (weight * self.mean).sum(1, keepdim=True)

    def renumbered(self, sources: Tensor) -> "Mixer":
        """A copy whose group g is our group `sources[g]`, or has only the shared weights."""
        other, known = copy.deepcopy(self), (sources >= 0) & (sources < self.by_group.size(1))
        other.by_group = nn.Parameter(self.by_group.detach()[:, sources * known] * known[:, None])
        return other

    def drop(self, kind: str) -> None:
        """From now on, no column of this `kind` has any effect."""
        dropped = torch.tensor([kind_of(name) == kind for name in self.names])
        self.prior[dropped] = self.scale[dropped] = 0


def kind_of(name: str) -> str:
    return name.partition("/")[0]
