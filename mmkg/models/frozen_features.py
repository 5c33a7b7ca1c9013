"""The frozen features that a model reads, shrunk once."""

import copy
from collections.abc import Collection

import torch
from torch import nn
from torch_geometric.data import Data

from mmkg.graph.knowledge_graph import ENTITY, FEATURES, KnowledgeGraph
from mmkg.nn import Whitening
from mmkg.runtime.mapped import mapped_zeros

ROWS_AT_ONCE = 50_000


class FrozenFeatures(nn.ModuleDict):
    """A `Whitening` for each feature that `graph` has of these `modalities`, by attribute name.

    Args:
        rank: How many principal components are kept.
        as_tokens: Whiten a picture's regions, or a text's spans, one by one. Otherwise they are one
            long vector, of which twice the rank is kept.
    """

    def __init__(
        self, graph: KnowledgeGraph, modalities: Collection[str], rank: int, as_tokens: bool = False
    ) -> None:
        super().__init__()
        nodes = graph[ENTITY]
        self.as_tokens = as_tokens
        self.mask_names = {
            name: f"has_{modality}"
            for modality, names in FEATURES.items()
            for name in names
            if modality in modalities and name in nodes
        }
        for name in self.mask_names:
            x = nodes[name]
            sizes = (x.size(-1), rank) if as_tokens else (x[0].numel(), rank * (x.dim() - 1))
            self[name] = Whitening(*sizes)

    @property
    def widths(self) -> dict[str, int]:
        return {name: w.out_channels for name, w in self.items() if isinstance(w, Whitening)}

    def forward(self, graph: Data) -> Data:
        """The graph with its features whitened, and each entity's number of edges. The first call
        fits them, on the entities that have training facts."""
        graph = copy.copy(graph)
        graph.degree = torch.bincount(graph.edge_index[0], minlength=graph.num_nodes)
        for name, whitening in self.items():
            assert isinstance(whitening, Whitening)
            mask = graph[self.mask_names[name]]
            x = graph[name].float().reshape(len(mask), -1, len(whitening.mean))
            if not whitening.fitted:
                rows = (mask & graph.has_structure).nonzero().flatten()
                whitening.fit(x[rows[:: len(rows) // ROWS_AT_ONCE + 1]].flatten(0, 1))
            shape = (*x.shape[:2], whitening.out_channels)
            shrunk = mapped_zeros(*shape) if x.is_cpu else x.new_empty(shape)
            for part, has, out in zip(
                *(t.split(ROWS_AT_ONCE) for t in (x, mask, shrunk)), strict=True
            ):
                out.copy_(whitening(part).where(has.view(-1, 1, 1), 0))
            graph[name] = shrunk if self.as_tokens else shrunk.squeeze(1)
        return graph
