"""Putting the parts together, as the settings say."""

from collections.abc import Callable, Collection

from torch import nn

from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.models.entity_encoder import EntityEncoder
from mmkg.models.mlsff import MLSFFEncoder
from mmkg.models.pipeline import Normalised, Pipeline, Residual
from mmkg.models.settings import ModelSettings
from mmkg.nn import ComplEx, ConvTransE, DistMult, RGCNConv, RotatE, Scorer, TransE, WeightedGCNConv

SCORERS: dict[str, Callable[[int, int, ModelSettings], Scorer]] = {
    "complex": lambda width, relations, _: ComplEx(width, relations),
    "distmult": lambda width, relations, _: DistMult(width, relations),
    "transe": lambda width, relations, _: TransE(width, relations),
    "rotate": lambda width, relations, _: RotatE(width, relations),
    "conv": lambda width, relations, s: ConvTransE(width, relations, s.filters, 5, s.dropout),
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


def fused(graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings) -> Pipeline:
    """Gated fusion, graph layers, a scorer."""
    encoder = EntityEncoder(
        graph,
        settings.channels,
        modalities,
        settings.feature_rank,
        settings.feature_dropout,
        settings.structure_dropout,
    )
    return _on_top_of(encoder, graph, settings)


def mlsff(graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings) -> Pipeline:
    """MLSFF's encoder, graph layers, a scorer."""
    return _on_top_of(MLSFFEncoder(graph, modalities, settings), graph, settings)


def _on_top_of(encoder: nn.Module, graph: KnowledgeGraph, settings: ModelSettings) -> Pipeline:
    sizes = settings.channels, graph.num_query_relations, settings
    layers = [GRAPH_LAYERS[settings.graph_layer](*sizes) for _ in range(settings.graph_layers)]
    return Pipeline(encoder, layers, SCORERS[settings.scorer](*sizes))
