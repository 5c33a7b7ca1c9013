"""Embedding tables."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

INITIAL_SCALE = 1e-3
LEAST_SPARSE_ROWS = 4096


def small_embedding(count: int, width: int, scale: float = INITIAL_SCALE) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.randn(count, width) * scale, freeze=False)


class EntityStore(nn.Embedding):
    """A learned row for each entity. Keep them here, and a run can take in new entities.

    Args:
        count: The number of entities.
        width: The length of a row.
        scale: The standard deviation of the starting values.
    """

    learning: Tensor | None = None

    def __init__(self, count: int, width: int, scale: float = INITIAL_SCALE) -> None:
        super().__init__(count, width, _weight=torch.randn(count, width).mul_(scale))

    def forward(self, n_id: Tensor) -> Tensor:
        """The rows `[N, width]` of the entities `n_id` `[N]`."""
        rows = super().forward(n_id)
        if self.learning is None:
            return rows
        return rows.where(self.learning[n_id].unsqueeze(-1), rows.detach())

    def append_rows(self, count: int) -> None:
        """Grow by `count` fresh rows. Optimisers that were built before no longer reach it."""
        rows = torch.randn(count, self.embedding_dim).mul_(INITIAL_SCALE).to(self.weight)
        self.weight = nn.Parameter(torch.cat([self.weight.detach(), rows]))
        self.num_embeddings += count

    @torch.no_grad()
    def copy_rows(self, other: "EntityStore", source: Tensor) -> None:
        """Row `i` becomes `other`'s row `source[i]`. Where that is negative, it stays."""
        source = source.to(self.weight.device)
        rows = other(source[source >= 0].to(other.weight.device))
        self.weight[source >= 0] = rows.to(self.weight)

    @contextmanager
    def training_only(self, mask: Tensor) -> Iterator[Tensor]:
        """Within it, only the rows in `mask` `[count]` get gradients. Gives what to optimise."""
        self.learning = mask.to(self.weight.device)
        try:
            yield self.weight.requires_grad_()
        finally:
            self.learning = None

    def update_by_rows(self, enabled: bool = True) -> None:
        """If `enabled` and large enough to gain by it, give sparse gradients. Adam takes none."""
        self.sparse = enabled and self.num_embeddings >= LEAST_SPARSE_ROWS


EntityTable = EntityStore


def entity_stores(model: nn.Module) -> dict[str, EntityStore]:
    """The stores in a model, by their names in it."""
    return {name: part for name, part in model.named_modules() if isinstance(part, EntityStore)}
