"""Reading PyG's stores, whatever transforms and users have done to them."""

import copy
import re
from collections.abc import Collection
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType
from torch_geometric.utils import to_edge_index

from mmkg.errors import InputError

AnyData = TypeVar("AnyData", bound=Data | HeteroData)
NUMBERED = re.compile(r"r(0|[1-9][0-9]*)")
"""The name of an edge type that stands for the relation with this number."""


def with_edge_index(graph: AnyData) -> AnyData:
    """A shallow copy with `edge_index` and `edge_weight` in place of each sparse `adj_t`."""
    graph, weights = copy.copy(graph), []
    for store in graph.edge_stores:
        if (matrix := store.pop("adj_t", None)) is not None and "edge_index" not in store:
            transposed, values = to_edge_index(matrix)
            store.edge_index = transposed.flip(0)
            weights.append((store, values))
    # A matrix holds ones where the edges had no weights.
    if any((values != 1).any() for _, values in weights):
        for store, values in weights:
            store.edge_weight = values
    return graph


def in_plain_tensors(graph: AnyData) -> AnyData:
    """A copy on the CPU, with an `edge_index` for each `adj_t` and dense float32 features."""
    graph = with_edge_index(graph)
    for store in graph.node_stores:
        for name in [name for name in store if name.partition("_")[0] == "x"]:
            store[name] = torch.as_tensor(store[name]).detach().to_dense().float()
    for store in graph.stores:
        store.update({name: x.cpu() for name, x in store.items() if torch.is_tensor(x)})
    return graph


def reversed_type(edge_type: EdgeType, edge_types: Collection[EdgeType]) -> EdgeType | None:
    """The one of `edge_types` of which `ToUndirected` would have made `edge_type`, if any."""
    head, name, tail = edge_type
    origin = tail, name.removeprefix("rev_"), head
    return origin if name.startswith("rev_") and origin in edge_types else None


def is_reverse(edge_index: Tensor, other: Tensor | None) -> bool:
    """Whether each of the [2, n] edges, turned round, is one of the [2, m] `other`."""
    if other is None:
        return not edge_index.numel()
    turned, known = (a.long() << 32 | b for a, b in (edge_index.flip(0), other.to(edge_index)))
    return bool(torch.isin(turned, known).all())


def require_edges(edge_index: Any, weight: Any, owner: str) -> None:
    """Refuse, in the name of `owner`, all but a [2, n] `edge_index` with [n] `weight` or None."""
    if not is_integral(edge_index) or edge_index.shape[:-1] != (2,):
        raise InputError(f"{owner} needs an edge_index: a [2, edges] tensor of whole numbers.")
    if weight is not None and getattr(weight, "shape", None) != edge_index.shape[1:]:
        raise InputError(f"{owner} has not one edge_weight for each edge.")


def is_integral(x: object) -> bool:
    """Whether `x` is a tensor that can hold positions."""
    return isinstance(x, Tensor) and not x.is_floating_point() and x.dtype != torch.bool


def is_within(positions: Tensor, size: int) -> bool:
    """Whether all `positions` lie in 0 .. `size` - 1."""
    if not positions.numel():
        return True
    least, most = positions.aminmax()
    return bool((least >= 0) & (most < size))
