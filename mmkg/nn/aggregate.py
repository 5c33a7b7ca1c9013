"""Pooling over edges, through torch-scatter where that is installed and quicker."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.typing import WITH_TORCH_SCATTER, torch_scatter
from torch_geometric.utils import scatter

# For messages up to this width, and this many numbers in all, a scatter costs less than a sort.
NARROW, MOST_SCATTERED = 16, 500_000


def weighted_sums(
    table: Tensor, rows: Tensor, weights: Tensor, targets: Tensor, num_targets: int
) -> Tensor:
    """out[t] = the sum of weights[e, k] * table[rows[e, k]] over k and the edges e into t.

    `embedding_bag` adds rows as it reads them, so memory grows with the edges but not with edges
    times width. `rows` and `weights` are [E] or [E, K].
    """
    per_edge = rows.size(1) if rows.dim() == 2 else 1
    # On CUDA, `embedding_bag` has no gradient for bfloat16 `per_sample_weights`.
    dtype = torch.promote_types(table.dtype, torch.float32)
    width = per_edge * table.size(1)
    is_small = width <= NARROW and width * len(rows) <= MOST_SCATTERED
    if WITH_TORCH_SCATTER and table.is_cpu and is_small:
        messages = table.to(dtype).index_select(0, rows.flatten()) * weights.reshape(-1, 1)
        index = targets.repeat_interleave(per_edge)
        return torch_scatter.scatter_sum(messages, index, 0, dim_size=num_targets).to(table.dtype)
    order, bounds = _segments(targets, num_targets)
    return F.embedding_bag(
        rows[order].flatten(),
        table.to(dtype),
        offsets=bounds[:-1] * per_edge,
        mode="sum",
        per_sample_weights=weights.index_select(0, order).flatten().to(dtype),
    ).to(table.dtype)


def extremes(table: Tensor, rows: Tensor, targets: Tensor, num_targets: int, reduce: str) -> Tensor:
    """out[t] = the "max" or "min" of table[rows[e]] over the edges e into t; 0 if there is none."""
    # torch-scatter gains only in the backward pass. On a GPU, PyG turns to it by itself.
    is_trained = table.requires_grad and torch.is_grad_enabled()
    if WITH_TORCH_SCATTER and table.is_cpu and is_trained and table.size(1) > NARROW:
        order, bounds = _segments(targets, num_targets)
        return torch_scatter.segment_csr(table.index_select(0, rows[order]), bounds, reduce=reduce)
    return scatter(table.index_select(0, rows), targets, 0, num_targets, reduce)


def _segments(targets: Tensor, num_targets: int) -> tuple[Tensor, Tensor]:
    """The edges in the order of their targets, and where each target's begin and end."""
    order = targets.argsort(stable=True)
    numbers = torch.arange(num_targets + 1, device=targets.device)
    return order, torch.searchsorted(targets[order], numbers)
