"""Embedding tables."""

import torch
from torch import Tensor, nn

INITIAL_SCALE = 1e-3


def small_embedding(count: int, width: int, scale: float = INITIAL_SCALE) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.randn(count, width) * scale, freeze=False)


class EntityStore(nn.Embedding):
    """A row for each entity. It can grow, and the trainer updates a large one by rows."""

    learning: Tensor | None = None
    """For each row, whether it gets a gradient. By default all do."""

    def __init__(self, count: int, width: int, scale: float = INITIAL_SCALE) -> None:
        super().__init__(count, width, _weight=torch.randn(count, width).mul_(scale))

    def forward(self, input: Tensor) -> Tensor:
        rows = super().forward(input)
        if self.learning is None:
            return rows
        return rows.where(self.learning[input].unsqueeze(-1), rows.detach())

    def append_rows(self, count: int) -> None:
        rows = torch.randn(count, self.embedding_dim).mul_(INITIAL_SCALE).to(self.weight)
        self.weight = nn.Parameter(torch.cat([self.weight.detach(), rows]))
        self.num_embeddings += count
