"""Message passing without a message per edge."""

import torch
import torch.nn.functional as F
from torch import Tensor


def weighted_sums(
    table: Tensor, rows: Tensor, weights: Tensor, targets: Tensor, num_targets: int
) -> Tensor:
    """out[t] = the sum of weights[e, k] * table[rows[e, k]] over k and the edges e into t.

    `embedding_bag` adds rows as it reads them, so memory grows with the edges but not with edges
    times width. `rows` and `weights` are [E] or [E, K].
    """
    per_edge = rows.size(1) if rows.dim() == 2 else 1
    order = targets.argsort(stable=True)
    starts = torch.searchsorted(targets[order], torch.arange(num_targets, device=targets.device))
    # On CUDA, `embedding_bag` has no gradient for bfloat16 `per_sample_weights`.
    dtype = torch.promote_types(table.dtype, torch.float32)
    return F.embedding_bag(
        rows[order].flatten(),
        table.to(dtype),
        offsets=starts * per_edge,
        mode="sum",
        per_sample_weights=weights.index_select(0, order).flatten().to(dtype),
    ).to(table.dtype)
