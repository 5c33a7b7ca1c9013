"""Softmax cross-entropy among sampled candidates."""

from typing import Any

import torch
from torch import Tensor

SCORES_PER_BLOCK = 2_000_000
LEAST_ROWS = 128


def sampled_cross_entropy(logits: Tensor, answer: Tensor, correction: Tensor) -> Tensor:
    """Softmax cross-entropy in which a wrong candidate stands for exp(correction) like it.

    With correction = -log(chance to be drawn), the sum over the sample estimates the sum over all
    entities without bias. The answer is always present, so it stands for itself alone.
    """
    return _CorrectedCrossEntropy.apply(logits, answer.unsqueeze(1), correction)


class _CorrectedCrossEntropy(torch.autograd.Function):
    """Works in place, as the score matrix is by far the largest tensor of a step."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, answer: Tensor, correction: Tensor) -> Tensor:
        residuals = logits + correction
        losses, total = _to_residuals(residuals, answer, logits.gather(1, answer))
        ctx.save_for_backward(residuals, total)
        return losses.mean()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        residuals, total = ctx.saved_tensors
        return residuals * (grad / len(total) / total), None, None


class ProductCrossEntropy(torch.autograd.Function):
    """`sampled_cross_entropy` of queries @ targets.T, with `own` in each row's `entity` column.

    The product is never held whole: the gradients come with the loss, block by block in one buffer
    that stays in the cache.
    """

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
            losses, total = _to_residuals(logits.add_(correction), column, target)
            loss += losses.sum()
            # Each row is still `total` times its gradient; dividing the small matrices is cheaper.
            scale = 1 / (count * total)
            to_own[rows] = logits.gather(1, self_column) * scale
            logits.scatter_(1, self_column, 0)
            torch.mm(logits, targets, out=to_queries[rows]).mul_(scale)
            to_targets.addmm_(logits.T, block * scale)
        ctx.save_for_backward(to_queries, to_targets, to_own)
        return loss / count

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *(saved * grad for saved in ctx.saved_tensors), None, None, None


def _to_residuals(logits: Tensor, answer: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, with `target` as its answer's logit, and the softmax's `total`. The logits
    become `total` times their gradient."""
    peak = logits.scatter_(1, answer, target).amax(1, keepdim=True)
    # Far below the peak, exp gives denormal numbers, on which CPUs are a hundred times slower.
    total = logits.sub_(peak).clamp_(min=-40).exp_().sum(1, keepdim=True)
    logits.scatter_add_(1, answer, -total)
    return total.log() + peak - target, total
