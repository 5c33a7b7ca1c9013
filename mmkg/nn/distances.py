"""All-pairs distances that no matrix product gives, without a [Q, C, channels] temporary."""

from typing import Any

import numpy as np
import torch
import torch.utils.checkpoint
from torch import Tensor

from mmkg.runtime.compiled import in_parts, vectorised

TINY = np.float32(1e-12)
# Most of a softmax's gradient is as good as nothing, and skipping it halves a step.
NEGLIGIBLE = 1e-5
ELEMENTS_PER_CHUNK = 2**26


def summed_distances(queries: Tensor, targets: Tensor, moduli: bool) -> Tensor:
    """sum_k |q_k - t_k| for every pair. With `moduli`, a row's two halves are the real and the
    imaginary parts of its numbers."""
    if queries.is_cpu and queries.dtype == torch.float32:
        return _SummedDistances.apply(queries, targets, moduli)
    if not moduli:
        return torch.cdist(queries, targets, p=1)
    chunks = queries.split(max(1, ELEMENTS_PER_CHUNK // targets.numel()))
    return torch.cat(
        [
            torch.utils.checkpoint.checkpoint(_summed_moduli, chunk, targets, use_reentrant=False)
            for chunk in chunks
        ]
    )


def _summed_moduli(queries: Tensor, targets: Tensor) -> Tensor:
    real, imaginary = (queries.unsqueeze(1) - targets).chunk(2, 2)
    return (real.square() + imaginary.square() + float(TINY)).sqrt().sum(2)


class _SummedDistances(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, targets: Tensor, moduli: bool) -> Tensor:
        ctx.save_for_backward(queries, targets)
        ctx.moduli = moduli
        out = queries.new_empty(len(queries), len(targets))
        q, t, distances = map(_array, (queries, targets, out))
        in_parts(lambda rows: _distances(q[rows], t, moduli, distances[rows]), len(q))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        q, t, g = map(_array, (*ctx.saved_tensors, grad))
        least = NEGLIGIBLE * grad.abs().max().item()
        parts = in_parts(lambda rows: _gradients(q[rows], t, ctx.moduli, g[rows], least), len(q))
        of_queries, of_targets = zip(*parts, strict=True)
        return torch.from_numpy(np.concatenate(of_queries)), torch.from_numpy(sum(of_targets)), None


def _array(x: Tensor) -> np.ndarray:
    return x.detach().contiguous().numpy()


@vectorised
def _distances(queries: np.ndarray, targets: np.ndarray, moduli: bool, out: np.ndarray) -> None:
    half = queries.shape[1] // 2
    # A block of targets stays in the cache while the queries pass.
    for block in range(0, len(targets), 32):
        for i in range(len(queries)):
            q, q_late = queries[i], queries[i, half:]
            for j in range(block, min(block + 32, len(targets))):
                t, t_late, total = targets[j], targets[j, half:], np.float32(0)
                if moduli:
                    for k in range(half):
                        real, imaginary = q[k] - t[k], q_late[k] - t_late[k]
                        total += np.sqrt(real * real + imaginary * imaginary + TINY)
                else:
                    for k in range(len(q)):
                        total += abs(q[k] - t[k])
                out[i, j] = total


@vectorised
def _gradients(
    queries: np.ndarray, targets: np.ndarray, moduli: bool, grad: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    half = queries.shape[1] // 2
    of_queries, of_targets = np.zeros_like(queries), np.zeros_like(targets)
    pull = np.empty(queries.shape[1], np.float32)
    pull_late = pull[half:]
    for i in range(len(queries)):
        q, q_late, of_query = queries[i], queries[i, half:], of_queries[i]
        for j in range(len(targets)):
            weight = grad[i, j]
            if abs(weight) <= least:
                continue
            t, t_late, of_target = targets[j], targets[j, half:], of_targets[j]
            if moduli:
                for k in range(half):
                    real, imaginary = q[k] - t[k], q_late[k] - t_late[k]
                    share = weight / np.sqrt(real * real + imaginary * imaginary + TINY)
                    pull[k], pull_late[k] = share * real, share * imaginary
            else:
                for k in range(len(q)):
                    pull[k] = weight * (np.float32(q[k] > t[k]) - np.float32(q[k] < t[k]))
            for k in range(len(q)):
                of_query[k] += pull[k]
                of_target[k] -= pull[k]
    return of_queries, of_targets
