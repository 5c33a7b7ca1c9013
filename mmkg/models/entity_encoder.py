"""One vector per entity, from its own embedding and its frozen features."""

from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.graph.modalities import MODALITIES
from mmkg.models.frozen_features import FrozenFeatures
from mmkg.nn import EntityStore, GatedFusion
from mmkg.nn.tables import ShardedEntityStore
from mmkg.runtime.shards import Shards

# Whitened features start at about the size that trained embeddings end at.
FEATURE_SCALE = 0.3


class EntityEncoder(nn.Module):
    """A vector for each entity: the `GatedFusion` of its own embedding and its frozen features.

    A picture's pooled vector and its regions are separate inputs, between which the gate chooses.

    Args:
        graph: Gives the sizes. Only features that it has are read, so call `mmkg.encode` first.
        channels: The width of the result.
        modalities: Those to read. "structure" is the entity's own embedding.
        feature_rank: How many principal components of each input are kept; twice that of regions.
        feature_dropout: The chance to zero one of those components.
        structure_dropout: An entity with one training fact hides its embedding with this chance;
            one with n facts, with an n-th of it. An embedding can only memorise a few facts, and
            without this the features would be left nothing to learn from them.
        modality_dropout: With this chance an entity shows just one of its kinds of feature, as
            something new may: a bare picture, or a bare text.
        shards: Under `torchrun`, the rows of the embeddings that each process owns; by default all.
    """

    reads_edges = False

    def __init__(
        self,
        graph: KnowledgeGraph,
        channels: int,
        modalities: Collection[str] = MODALITIES,
        feature_rank: int = 256,
        feature_dropout: float = 0.1,
        structure_dropout: float = 0.9,
        modality_dropout: float = 0.0,
        shards: Shards | None = None,
    ) -> None:
        super().__init__()
        nodes = graph[ENTITY]
        self.structure_dropout, self.modality_dropout = structure_dropout, modality_dropout
        self.embedding: EntityStore | None = None
        if "structure" in modalities and shards:
            self.embedding = ShardedEntityStore(shards, channels)
        elif "structure" in modalities:
            self.embedding = EntityStore(nodes.num_nodes, channels)
        self.features = FrozenFeatures(graph, modalities, feature_rank)
        self.projections = nn.ModuleDict(
            {
                name: nn.Sequential(nn.Dropout(feature_dropout), nn.Linear(width, channels))
                for name, width in self.features.widths.items()
            }
        )
        self.fusion = GatedFusion(channels, len(self.features) + (self.embedding is not None))

    def prepare(self, flat: Data) -> Data:
        """The graph `flat` with its features whitened. A `Pipeline` calls this for you."""
        return self.features(flat)

    def forward(self, flat: Data) -> Tensor:
        """`[N, channels]`, for the N nodes of the prepared graph `flat`."""
        inputs = [FEATURE_SCALE * project(flat[name]) for name, project in self.projections.items()]
        masks = self._masks(flat)
        if self.embedding is None:
            return self.fusion(inputs, masks)
        own, has_own = self.embedding(flat.n_id), flat.has_structure
        if not inputs:
            # In place where it can be, as these may be all the rows of a large table.
            return (own.mul if own.requires_grad else own.mul_)(has_own.unsqueeze(1))
        if self.training:
            hidden = torch.rand_like(own[:, 0]) * flat.degree < self.structure_dropout
            has_own = has_own & ~(hidden & torch.stack(masks).any(0))
        return self.fusion([own, *inputs], [has_own, *masks])

    def _masks(self, flat: Data) -> list[Tensor]:
        names = list(self.features.mask_names.values())
        kinds = sorted(set(names))
        if not (self.training and self.modality_dropout and len(kinds) > 1):
            return [flat[name] for name in names]
        present = torch.stack([flat[kind] for kind in kinds])
        only = (torch.rand(present.shape, device=present.device) + present).max(0).indices
        whole = torch.rand_like(only, dtype=torch.float) >= self.modality_dropout
        return [flat[name] & (whole | (only == kinds.index(name))) for name in names]
