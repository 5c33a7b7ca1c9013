"""Softmax cross-entropy over a matrix product that is never held whole."""

from typing import Any

import torch
from torch import Tensor

SCORES_PER_BLOCK = 2_000_000
LEAST_ROWS = 128


def product_cross_entropy(
    queries: Tensor,
    targets: Tensor,
    own: Tensor,
    entity: Tensor,
    answer: Tensor,
    correction: Tensor,
) -> Tensor:
    """`sampled_cross_entropy` of queries @ targets.T, with `own` in each row's `entity` column."""
    return _ProductCrossEntropy.apply(queries, targets, own, entity, answer, correction)


class _ProductCrossEntropy(torch.autograd.Function):
    """The gradients come with the loss, block by block in one buffer that stays in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        targets: Tensor,
        own: Tensor,
        entity: Tensor,
        answer: Tensor,
        correction: Tensor,
    ) -> Tensor:
        count = len(queries)
        step = min(count, max(LEAST_ROWS, SCORES_PER_BLOCK // len(targets)))
        buffer = queries.new_empty(step, len(targets))
        to_queries, to_own = torch.empty_like(queries), torch.empty_like(own)
        to_targets, loss = torch.zeros_like(targets), queries.new_zeros(())
        for start in range(0, count, step):
            rows = slice(start, start + step)
            block, self_column, column = queries[rows], entity[rows, None], answer[rows, None]
            logits = torch.mm(block, targets.T, out=buffer[: len(block)])
            target = logits.scatter_(1, self_column, own[rows]).gather(1, column)
            peak = logits.add_(correction).scatter_(1, column, target).amax(1, keepdim=True)
            # Far below the peak, exp gives denormal numbers, on which CPUs are very slow.
            total = logits.sub_(peak).clamp_(min=-40).exp_().sum(1, keepdim=True)
            loss += (total.log() + peak - target).sum()
            # Each row is still `total` times its gradient; dividing the small matrices is cheaper.
            scale = 1 / (count * total)
            to_own[rows] = logits.scatter_add_(1, column, -total).gather(1, self_column) * scale
            logits.scatter_(1, self_column, 0)
            torch.mm(logits, targets, out=to_queries[rows]).mul_(scale)
            to_targets.addmm_(logits.T, block * scale)
        ctx.save_for_backward(to_queries, to_targets, to_own)
        return loss / count

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *(saved * grad for saved in ctx.saved_tensors), None, None, None
