"""Putting the parts together, as the settings say."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor, nn

from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.models.entity_encoder import EntityEncoder
from mmkg.models.mlsff import MLSFFEncoder
from mmkg.models.pipeline import Normalised, Pipeline, Residual
from mmkg.models.settings import ModelSettings
from mmkg.nn import ComplEx, ConvTransE, DistMult, RGCNConv, RotatE, Scorer, TransE, WeightedGCNConv
from mmkg.runtime.shards import Shards

PLAIN_SCORERS: dict[str, Callable[[int, int], Scorer]] = {
    "complex": ComplEx,
    "distmult": DistMult,
    "transe": TransE,
    "rotate": RotatE,
}
GRAPH_LAYERS: dict[str, Callable[[int, int, ModelSettings], nn.Module]] = {
    "rgcn": lambda width, relations, s: Residual(
        RGCNConv(width, width, relations, s.bases), s.dropout
    ),
    "wgcn": lambda width, relations, s: Residual(
        WeightedGCNConv(width, width, relations, symmetric=False, normalize=True), s.dropout
    ),
    "sacn": lambda width, relations, s: Normalised(
        WeightedGCNConv(width, width, relations, symmetric=False), width, s.dropout
    ),
}


def fused(
    graph: KnowledgeGraph,
    modalities: Collection[str],
    settings: ModelSettings,
    shards: Shards | None = None,
) -> Pipeline:
    """Gated fusion, graph layers, a scorer."""
    encoder = EntityEncoder(
        graph,
        settings.channels,
        modalities,
        settings.feature_rank,
        settings.feature_dropout,
        settings.structure_dropout,
        shards=shards,
    )
    model = _on_top_of(encoder, graph, settings)
    model.shards = shards
    return model


def mlsff(graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings) -> Pipeline:
    """MLSFF's encoder, graph layers, a scorer."""
    texts = _relation_features(graph) if settings.relation_text and "text" in modalities else None
    return _on_top_of(MLSFFEncoder(graph, modalities, settings), graph, settings, texts)


def _relation_features(graph: KnowledgeGraph) -> Tensor:
    """A stored run's graph has none: they are among its weights, which fill in these zeros."""
    shape = len(graph.relations), graph[ENTITY].x_text.size(-1)
    features = getattr(graph, "relation_features", torch.zeros(shape))
    return features[: graph.num_query_relations // 2]


def _on_top_of(
    encoder: nn.Module, graph: KnowledgeGraph, settings: ModelSettings, texts: Tensor | None = None
) -> Pipeline:
    sizes, layer = (
        (settings.channels, graph.num_query_relations),
        GRAPH_LAYERS[settings.graph_layer],
    )
    layers = [layer(*sizes, settings) for _ in range(settings.graph_layers)]
    if settings.scorer in PLAIN_SCORERS:
        return Pipeline(encoder, layers, PLAIN_SCORERS[settings.scorer](*sizes))
    return Pipeline(
        encoder, layers, ConvTransE(*sizes, settings.filters, 5, settings.dropout, texts)
    )
