"""Embedding tables."""

import torch
from torch import Tensor, nn

INITIAL_SCALE = 1e-3


class Table(nn.Embedding):
    """An embedding that the trainer may update by rows, and of which only some rows may learn."""

    learning: Tensor | None = None
    """For each row, whether it gets a gradient. By default all do."""

    def forward(self, input: Tensor) -> Tensor:
        rows = super().forward(input)
        if self.learning is None:
            return rows
        return rows.where(self.learning[input].unsqueeze(-1), rows.detach())


def small_embedding(count: int, width: int, scale: float = INITIAL_SCALE) -> Table:
    return Table(count, width, _weight=torch.randn(count, width).mul_(scale))


class EntityTable(Table):
    """A row for each entity."""

    def __init__(self, count: int, width: int, scale: float = INITIAL_SCALE) -> None:
        super().__init__(count, width, _weight=torch.randn(count, width).mul_(scale))

    def append_rows(self, count: int) -> None:
        rows = torch.randn(count, self.embedding_dim).mul_(INITIAL_SCALE).to(self.weight)
        self.weight = nn.Parameter(torch.cat([self.weight.detach(), rows]))
        self.num_embeddings += count
