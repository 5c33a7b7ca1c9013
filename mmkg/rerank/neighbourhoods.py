"""Each entity as a weighted sum of its nearest others, by ridge regression.

A linear autoencoder (EASE; Steck, 2019) in its dual form regresses each entity on all the others,
which takes the inverse of an entities-by-entities matrix. The nearest few rank as well.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.nn import Whitening
from mmkg.rerank.context import Context
from mmkg.rerank.nearest import Search, by_facts, by_vectors
from mmkg.runtime.budget import Budget
from mmkg.runtime.tensors import sampled

ENTITIES_PER_PASS = 256
FEATURE_RANK = 256
MOST_WHITENED = 10_000


class Neighbourhoods(nn.Module):
    """Of all entities, by their facts.

    Attributes:
        neighbour: [entities, k] the nearest others that have facts.
        weight: [entities, k] the regression's weights. They are 0 where there is no neighbour.
    """

    penalty = 1.0
    neighbour: Tensor
    weight: Tensor
    is_fitted: Tensor

    def __init__(self, num_entities: int, k: int) -> None:
        super().__init__()
        self.register_buffer("neighbour", torch.zeros(num_entities, k, dtype=torch.int32))
        self.register_buffer("weight", torch.zeros(num_entities, k))
        self.register_buffer("is_fitted", torch.tensor(False))

    def fit(self, context: Context, budget: Budget) -> None:
        """All weights stay 0 if the `budget` is too short for all entities."""
        self.is_fitted.fill_(self._solve(context, torch.arange(len(self.weight)), budget))
        self.weight *= self.is_fitted

    def update(self, context: Context, changed: Tensor) -> None:
        """Solve again for the `changed` [n] entities, among which are all new ones."""
        new_rows = 0, 0, 0, context.flat.num_nodes - len(self.weight)
        self.neighbour, self.weight = F.pad(self.neighbour, new_rows), F.pad(self.weight, new_rows)
        if self.is_fitted:
            self.weight[changed] = 0
            self._solve(context, changed, Budget(None))

    def _has(self, context: Context) -> Tensor:
        return context.flat.has_structure

    def _search(self, context: Context) -> Search:
        return by_facts(context.index)

    def _solve(self, context: Context, entities: Tensor, budget: Budget) -> bool:
        if not len(entities := entities[self._has(context).cpu()[entities]]):
            return True
        search, k = self._search(context), min(self.weight.size(1), len(self.weight))
        parts, budget = entities.split(ENTITIES_PER_PASS), budget.part(1)
        for done, part in enumerate(parts):
            # Given up as soon as the pace shows that the time will not do.
            if 1 - budget.share_left() > done / len(parts) + 0.1:
                return False
            listed, cosines = search(part, k)
            cosines.diagonal(dim1=1, dim2=2).add_(self.penalty)
            factor = torch.linalg.cholesky(cosines[:, 1:, 1:])
            self.weight[part, :k] = torch.cholesky_solve(cosines[:, 1:, :1], factor)[..., 0].cpu()
            self.neighbour[part, :k] = listed[:, 1:].int().cpu()
        return True


class FeatureNeighbourhoods(Neighbourhoods):
    """By the whitened feature of this `name`, which belongs to a `modality`."""

    penalty = 0.3

    def __init__(self, context: Context, k: int, modality: str, name: str) -> None:
        x = context.flat[name]
        super().__init__(len(x), k)
        self.modality, self.name = modality, name
        self.whitening = Whitening(x[0].numel(), FEATURE_RANK * (x.dim() - 1))

    def fit(self, context: Context, budget: Budget) -> None:
        rows = sampled(self._usable(context).nonzero().flatten().cpu(), MOST_WHITENED)
        self.whitening.fit(context.flat[self.name][rows].flatten(1).float().cpu())
        super().fit(context, budget)

    def _has(self, context: Context) -> Tensor:
        return context.flat[f"has_{self.modality}"]

    def _usable(self, context: Context) -> Tensor:
        return self._has(context) & context.flat.has_structure

    def _search(self, context: Context) -> Search:
        parts = context.flat[self.name].flatten(1).split(MOST_WHITENED)
        x = torch.cat([F.normalize(self.whitening(part.float().cpu())) for part in parts])
        # What an entity lacks may be NaN.
        x = x.to(context.device).where(self._has(context)[:, None], 0)
        return by_vectors(x, self._usable(context))
