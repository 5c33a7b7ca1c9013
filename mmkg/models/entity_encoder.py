"""One vector per entity, from its own embedding and its frozen features."""

import copy
from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData

from mmkg.graph.mkg import ENTITY, FEATURES, MODALITIES
from mmkg.nn import GatedFusion, Whitening
from mmkg.nn.scorers import small_embedding

# Whitened features start at about the size that trained embeddings end at.
FEATURE_SCALE = 0.3


class EntityEncoder(nn.Module):
    """Gated fusion of those `modalities` that `graph` has features for.

    A picture's pooled vector and its regions are separate inputs, between which the gate chooses.

    Args:
        feature_rank: How many principal components of each input are kept; twice that of regions.
        structure_dropout: An entity with one training fact hides its embedding with this chance;
            one with n facts, with an n-th of it. An embedding can only memorise a few facts, and
            without this the features would be left nothing to learn from them.
    """

    reads_edges = False

    def __init__(
        self,
        graph: HeteroData,
        channels: int,
        modalities: Collection[str] = MODALITIES,
        feature_rank: int = 256,
        feature_dropout: float = 0.1,
        structure_dropout: float = 0.9,
    ) -> None:
        super().__init__()
        nodes = graph[ENTITY]
        self.structure_dropout = structure_dropout
        self.embedding = (
            small_embedding(nodes.num_nodes, channels) if "structure" in modalities else None
        )
        self.mask_names = {
            name: f"has_{modality}"
            for modality, names in FEATURES.items()
            for name in names
            if modality in modalities and name in nodes
        }
        self.whitenings = nn.ModuleDict()
        self.projections = nn.ModuleDict()
        for name in self.mask_names:
            rank = feature_rank * (nodes[name].dim() - 1)
            self.whitenings[name] = whitening = Whitening(nodes[name][0].numel(), rank)
            linear = nn.Linear(whitening.out_channels, channels)
            self.projections[name] = nn.Sequential(nn.Dropout(feature_dropout), linear)
        self.fusion = GatedFusion(channels, len(self.mask_names) + (self.embedding is not None))

    def prepare(self, graph: Data) -> Data:
        """The graph with its features whitened, and each entity's number of edges."""
        graph = copy.copy(graph)
        graph.degree = torch.bincount(graph.edge_index[0], minlength=graph.num_nodes)
        for name, whitening in self.whitenings.items():
            assert isinstance(whitening, Whitening)
            mask = graph[self.mask_names[name]]
            x = graph[name].flatten(1).float()
            if not whitening.fitted:
                whitening.fit(x[mask & graph.has_structure])
            graph[name] = whitening(x).where(mask.unsqueeze(1), 0)
        return graph

    def forward(self, graph: Data) -> Tensor:
        """`graph` is a prepared graph, or some of its nodes."""
        inputs = [
            FEATURE_SCALE * project(graph[name]) for name, project in self.projections.items()
        ]
        masks = [graph[mask_name] for mask_name in self.mask_names.values()]
        if self.embedding is None:
            return self.fusion(inputs, masks)
        own, has_own = self.embedding(graph.n_id), graph.has_structure
        if not inputs:
            return own * has_own.unsqueeze(1)
        if self.training:
            hidden = torch.rand_like(own[:, 0]) * graph.degree < self.structure_dropout
            has_own = has_own & ~(hidden & torch.stack(masks).any(0))
        return self.fusion([own, *inputs], [has_own, *masks])
