"""Embedding tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from mmkg.runtime.device import seeded
from mmkg.runtime.shards import Shards

INITIAL_SCALE = 1e-3
LEAST_SPARSE_ROWS = 4096
_IS_INITIALISED = ContextVar("is_initialised", default=True)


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
        weight = torch.empty(count, width)
        weight = weight.normal_().mul_(scale) if _IS_INITIALISED.get() else weight
        super().__init__(count, width, _weight=weight)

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


class ShardedEntityStore(EntityStore):
    """A store whose `weight` is this process's rows alone, and so is any optimiser's state for it.
    Every process must make every lookup, and its backward pass, each with ids of its own.

    Args:
        shards: Which rows each process owns.
        width: The length of a row.
    """

    def __init__(self, shards: Shards, width: int) -> None:
        # One draw in every process, so that their random states stay alike.
        seed = int(torch.randint(2**31, ())) + shards.rank
        with seeded(seed, torch.device("cpu")):
            super().__init__(shards.length, width)
        self.shards = shards

    def forward(self, n_id: Tensor) -> Tensor:
        """The rows `[N, width]` of the entities `n_id` `[N]`, from their owners."""
        return self.shards.fetch(n_id, super().forward)

    def copy_rows(self, other: EntityStore, source: Tensor) -> None:
        """As for a whole store: `source` has a row of `other` for every entity."""
        super().copy_rows(other, source[self.shards.own])


@contextmanager
def uninitialised_stores() -> Iterator[None]:
    """For a model whose stored rows will replace them, which then take no time or memory."""
    token = _IS_INITIALISED.set(False)
    try:
        yield
    finally:
        _IS_INITIALISED.reset(token)


def entity_stores(model: nn.Module) -> dict[str, EntityStore]:
    """The stores in a model, by their names in it."""
    return {name: part for name, part in model.named_modules() if isinstance(part, EntityStore)}


def sharded_weights(model: nn.Module) -> dict[str, Tensor]:
    """Those of which each process has other rows, by their names in the model's state dict."""
    stores = entity_stores(model).items()
    return {f"{name}.weight": s.weight for name, s in stores if isinstance(s, ShardedEntityStore)}
