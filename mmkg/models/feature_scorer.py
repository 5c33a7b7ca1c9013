"""A link predictor over frozen features alone."""

from collections.abc import Collection

import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.models.entity_encoder import EntityEncoder
from mmkg.models.pipeline import Pipeline
from mmkg.nn import Scorer

SHARPNESS = 20.0
MODALITY_DROPOUT = 0.3


class NearbyScorer(Scorer):
    """The cosine of a candidate and the query's entity, after a residual network has moved that.

    It starts as plain similarity, which is what a pretrained encoder knows best.
    """

    def __init__(self, channels: int, num_relations: int, dropout: float = 0.1) -> None:
        hidden = 2 * channels
        super().__init__(2 * channels + 2 * hidden, num_relations)
        self.widths = [channels, channels, hidden, hidden]
        self.expand = nn.Linear(channels, hidden)
        self.dropout = nn.Dropout(dropout)
        self.reduce = nn.Linear(hidden, channels, bias=False)
        nn.init.zeros_(self.reduce.weight)

    def query(self, x: Tensor, relation: Tensor) -> Tensor:
        gain, shift, hidden_gain, hidden_shift = relation.split(self.widths, 1)
        x = x * x.size(1) ** 0.5
        hidden = F.relu(self.expand(x) + hidden_shift) * (1 + hidden_gain)
        moved = x * (1 + gain) + shift + self.reduce(self.dropout(hidden))
        return SHARPNESS * F.normalize(moved)


class UnitFeatures(EntityEncoder):
    """The fusion of an entity's features, at unit length. Its maps start out keeping angles."""

    def __init__(self, graph: KnowledgeGraph, channels: int, modalities: Collection[str]) -> None:
        features = [modality for modality in modalities if modality != "structure"]
        super().__init__(graph, channels, features, channels, 0, modality_dropout=MODALITY_DROPOUT)
        for linear in self.projections.modules():
            if isinstance(linear, nn.Linear):
                nn.init.orthogonal_(linear.weight)

    def forward(self, flat: Data) -> Tensor:
        return F.normalize(super().forward(flat))


def feature_scorer(
    graph: KnowledgeGraph, modalities: Collection[str], channels: int, num_relations: int
) -> Pipeline:
    """It has no parameter for any entity, so it serves those with few facts or none."""
    encoder = UnitFeatures(graph, channels, modalities)
    return Pipeline(encoder, [], NearbyScorer(channels, num_relations))
