"""An R-GCN layer's pooling under a basis decomposition, in one pass over the edges on a CPU."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmkg.graph.edges import is_within
from mmkg.runtime.compiled import compiled, in_parts, inlined, vectorised

# Each thread of a backward pass sums a whole gradient of its own, so this limits their number.
GRADIENT_BYTES = 2**28


class _Groups(NamedTuple):
    """Edges by target and relation. A group is the edges that share both."""

    start: np.ndarray
    """Group g has the edges start[g] to start[g + 1]."""
    source: np.ndarray
    target: np.ndarray
    relation: np.ndarray


def basis_sums(
    x: Tensor, comp: Tensor, edge_index: Tensor, edge_type: Tensor, num_targets: int, mean: bool
) -> Tensor:
    """out[i, b] = sum_r comp[r, b] * (the sum, or the `mean`, of x[j] over j in N_r(i)).

    `x` is [N, channels], `comp` [relations, bases], and the result [targets, bases, channels].
    """
    columns, sizes = (*edge_index, edge_type), (len(x), num_targets, len(comp))
    if edge_type.shape != edge_index.shape[1:] or not all(map(is_within, columns, sizes)):
        raise IndexError("Each edge needs two of the nodes and one of the layer's relations.")
    groups = _grouped(*(own.long().contiguous().numpy() for own in columns), *sizes[1:])
    return _BasisSums.apply(x, comp, _Groups(*groups), num_targets, mean)


class _BasisSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, comp: Tensor, groups: _Groups, size: int, mean: bool) -> Any:
        ctx.save_for_backward(x, comp)
        ctx.first, ctx.edges = groups.target.searchsorted(np.arange(size + 1)), (groups, mean)
        out = np.zeros((size, comp.size(1), x.size(1)), np.float32)
        arrays = *map(_array, (x, comp)), *ctx.edges, out
        in_parts(lambda own: _forward(ctx.first[own.start], ctx.first[own.stop], *arrays), size)
        return torch.from_numpy(out)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        arrays, first = (*map(_array, ctx.saved_tensors), *ctx.edges, _array(grad)), ctx.first
        most = max(2, GRADIENT_BYTES // max(arrays[0].nbytes, 1))
        parts = in_parts(
            lambda own: _backward(first[own.start], first[own.stop], *arrays), len(grad), most
        )
        to_x, to_comp = (torch.from_numpy(sum(own[1:], own[0])) for own in zip(*parts, strict=True))
        return to_x, to_comp, None, None, None


def _array(x: Tensor) -> np.ndarray:
    return x.detach().contiguous().numpy()


@compiled
def _sorted_by(keys: np.ndarray, size: int, order: np.ndarray) -> np.ndarray:
    """A stable counting sort."""
    place = np.zeros(size + 1, np.int64)
    for key in keys:
        place[key + 1] += 1
    place, result = place.cumsum(), np.empty_like(order)
    for edge in order:
        result[place[keys[edge]]] = edge
        place[keys[edge]] += 1
    return result


@compiled
def _grouped(
    source: np.ndarray, target: np.ndarray, relation: np.ndarray, targets: int, relations: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    order = _sorted_by(target, targets, _sorted_by(relation, relations, np.arange(len(source))))
    start, count, last = np.empty(len(order) + 1, np.int64), 0, -1
    for at, edge in enumerate(order):
        key = target[edge] * relations + relation[edge]
        start[count], count, last = at, count + (key != last), key
    start[count], firsts = len(order), order[start[:count]]
    return start[: count + 1], source[order], target[firsts], relation[firsts]


@inlined
def _add(total: np.ndarray, weight: float, row: np.ndarray) -> None:
    for channel in range(len(total)):
        total[channel] += weight * row[channel]


@vectorised
def _forward(
    low: int, high: int, x: np.ndarray, comp: np.ndarray, groups: _Groups, mean: bool, out: Any
) -> None:
    (start, source, target, relation), pooled = groups, np.empty(x.shape[1], np.float32)
    for group in range(low, high):
        share = np.float32(1 / (start[group + 1] - start[group]) if mean else 1)
        pooled[:] = 0
        for edge in range(start[group], start[group + 1]):
            _add(pooled, share, x[source[edge]])
        for basis in range(comp.shape[1]):
            _add(out[target[group], basis], comp[relation[group], basis], pooled)


@vectorised
def _backward(
    low: int, high: int, x: np.ndarray, comp: np.ndarray, groups: _Groups, mean: bool, grad: Any
) -> tuple[np.ndarray, np.ndarray]:
    (start, source, target, relation), to_x, to_comp = groups, np.zeros_like(x), np.zeros_like(comp)
    pooled, to_pooled = np.empty(x.shape[1], np.float32), np.empty(x.shape[1], np.float32)
    for group in range(low, high):
        share = np.float32(1 / (start[group + 1] - start[group]) if mean else 1)
        pooled[:] = to_pooled[:] = 0
        for basis in range(comp.shape[1]):
            _add(to_pooled, comp[relation[group], basis], grad[target[group], basis])
        for edge in range(start[group], start[group + 1]):
            _add(pooled, share, x[source[edge]])
            _add(to_x[source[edge]], share, to_pooled)
        for basis in range(comp.shape[1]):
            own, total = grad[target[group], basis], np.float32(0)
            for channel in range(len(own)):
                total += own[channel] * pooled[channel]
            to_comp[relation[group], basis] += total
    return to_x, to_comp
