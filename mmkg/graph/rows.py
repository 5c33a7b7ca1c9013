"""Entities' attributes that are no tensors, in forms that follow PyG's selections of rows."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.storage import NodeStorage

from mmkg.graph.vocabulary import Vocabulary, positions_of

BLANKS = {"texts": "", "pictures": (), "thumbnails": b"", "types": ()}
"""The lists that every graph has, each with its entry for an entity that has no such thing."""


class Rows(list[Any]):
    """A list that can also be indexed by a tensor of positions or a mask, as PyG does."""

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, Tensor) and rows.dim():
            return Rows(map(super().__getitem__, positions_of(rows)))
        return super().__getitem__(rows)


class EntityStorage(NodeStorage):
    """The node store of entities. Its lists become `Rows`, and its vocabulary is a node attribute.

    This is the only place to keep them aligned: some transforms index each attribute themselves.
    """

    def reset(self, entities: Vocabulary) -> None:
        """Make these the entities, without any text, picture, type or number."""
        size = len(entities)
        self.update(num_nodes=size, entities=entities, n_id=torch.arange(size))
        self.update({name: [blank] * size for name, blank in BLANKS.items()})
        self.numbers = torch.empty(size, 0, dtype=torch.float64)

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, Rows(value) if type(value) in (list, tuple) else value)

    def is_node_attr(self, key: str) -> bool:
        """Whether the attribute has an entry for each entity."""
        return key == "entities" or super().is_node_attr(key)

    def apply(self, func: Callable[..., Any], *names: str) -> Self:
        """PyG's, less the lists in `BLANKS`: it would take a thumbnail apart into its bytes."""
        chosen = [name for name in names or self if name not in BLANKS]
        return super().apply(func, *chosen) if chosen else self


class EntityData(Data):
    """A homogeneous `Data` whose arrays of objects, such as `texts`, follow its rows."""

    def subgraph(self, subset: Tensor) -> Self:
        """PyG's induced subgraph of `subset`: [k] rows, or a [nodes] mask."""
        rest, rows = copy.copy(self), subset.cpu().numpy()
        chosen = {k: rest.pop(k)[rows] for k in BLANKS if isinstance(self.get(k), np.ndarray)}
        if "entities" in self:
            chosen["entities"] = self.entities[subset]
        return Data.subgraph(rest, subset).update(chosen)

    def clone(self, *names: str) -> Self:
        """A copy that shares nothing; or, given `names`, all but those attributes."""
        arrays = {k: x.copy() for k, x in self.items(*names) if isinstance(x, np.ndarray)}
        return super().clone(*names).update(arrays)
