"""A table whose rows are spread over the processes, in consecutive blocks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from mmkg.runtime import processes


@dataclass(frozen=True)
class Shards:
    """Which of `size` rows each process owns: its part under `torch.chunk`, which is the layout
    that `torch.distributed.checkpoint` can read back for any other number of processes."""

    size: int
    count: int = field(default_factory=processes.count)
    rank: int = field(default_factory=processes.rank)

    @property
    def longest(self) -> int:
        return -(-self.size // self.count)

    @property
    def lengths(self) -> list[int]:
        starts = (self.longest * rank for rank in range(self.count))
        return [max(0, min(self.longest, self.size - start)) for start in starts]

    @property
    def length(self) -> int:
        return self.lengths[self.rank]

    @property
    def own(self) -> slice:
        start = self.longest * self.rank
        return slice(start, start + self.length)

    def owns(self, rows: Tensor) -> Tensor:
        return rows // self.longest == self.rank

    def own_cells(self, cells: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """Those of the (query, entity) `cells` that are among the scores of this shard's rows."""
        is_own = self.owns(cells[1])
        return cells[0][is_own], cells[1][is_own] - self.own.start

    def fetch(self, rows: Tensor, look_up: Callable[[Tensor], Tensor]) -> Tensor:
        """`[n, width]` for any `rows` `[n]`, which may differ between the processes. All must call
        it. Each owner answers with `look_up` of places in its shard, and gets the mean of the
        processes' gradients."""
        owner, order = (rows // self.longest).sort(stable=True)
        wanted, ones = owner.bincount(minlength=self.count).cpu(), [1] * self.count
        asked, served = wanted.tolist(), processes.exchanged(wanted, ones, ones).tolist()
        places = processes.exchanged(rows[order], asked, served) - self.own.start
        return _Exchange.apply(look_up(places), served, asked).index_select(0, order.argsort())


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, sent: list[int], received: list[int]) -> Tensor:
        ctx.way_back = received, sent
        return processes.exchanged(x, sent, received)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return processes.exchanged(grad, *ctx.way_back).div_(processes.count()), None, None
