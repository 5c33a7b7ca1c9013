"""Putting the parts together, as the settings say."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from torch import nn

from mmkg.former.settings import FormerSettings
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, count_query_relations
from mmkg.models.entity_encoder import EntityEncoder
from mmkg.models.mlsff import MLSFFEncoder, TokenEncoder
from mmkg.models.picture_baselines import IKRL, RSME, TransAE
from mmkg.models.pipeline import Normalised, Pipeline, Residual
from mmkg.nn import ComplEx, ConvTransE, DistMult, RGCNConv, RotatE, Scorer, TransE, WeightedGCNConv
from mmkg.nn.multimodal import FUSIONS
from mmkg.settings import setting

# Each scorer with the channels that it needs per unit of rank.
SCORERS: dict[str, tuple[Callable[[int, int, "ModelSettings"], Scorer], int]] = {
    "complex": (lambda width, relations, _: ComplEx(width, relations), 2),
    "distmult": (lambda width, relations, _: DistMult(width, relations), 1),
    "transe": (lambda width, relations, _: TransE(width, relations), 1),
    "rotate": (lambda width, relations, _: RotatE(width, relations), 2),
    "conv": (lambda width, relations, s: ConvTransE(width, relations, s.filters, 5, s.dropout), 1),
}
GRAPH_LAYERS: dict[str, Callable[[int, int, "ModelSettings"], nn.Module]] = {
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


@dataclass(frozen=True)
class ModelSettings(FormerSettings):
    scorer: str = setting("complex", choices=tuple(SCORERS))
    rank: int = setting(128, least=1)
    graph_layers: int = 0
    graph_layer: str = setting("wgcn", choices=tuple(GRAPH_LAYERS))
    bases: int = setting(4, least=1)
    filters: int = setting(32, least=1)
    dropout: float = setting(0.1, below=1)
    feature_rank: int = setting(512, least=1)
    feature_dropout: float = setting(0.0, below=1)
    structure_dropout: float = setting(0.9, below=1)
    multimodal_layers: int = 3
    multimodal_steps: int = 400
    fusion: str = setting("gate", choices=FUSIONS)
    picture_weight: float = 0.5

    @property
    def channels(self) -> int:
        return self.rank * SCORERS[self.scorer][1]


Architecture = Callable[[KnowledgeGraph, Collection[str], ModelSettings], nn.Module]


def fused(graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings) -> nn.Module:
    """Gated fusion, graph layers, a scorer. The others fall back on it for lack of features."""
    encoder = EntityEncoder(
        graph,
        settings.channels,
        modalities,
        settings.feature_rank,
        settings.feature_dropout,
        settings.structure_dropout,
    )
    return _on_top_of(encoder, graph, settings)


def mlsff(graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings) -> nn.Module:
    if not {"text", "image"} & {*modalities}:
        return fused(graph, modalities, settings)
    channels = settings.channels
    tokens = TokenEncoder(
        graph, channels, modalities, settings.multimodal_layers, settings.fusion, settings.dropout
    )
    encoder = MLSFFEncoder(
        graph[ENTITY].num_nodes,
        channels,
        tokens,
        own_embedding="structure" in modalities,
        cached=settings.multimodal_steps > 0,
        structure_dropout=settings.structure_dropout,
    )
    return _on_top_of(encoder, graph, settings)


def ikrl(graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings) -> nn.Module:
    if "image" not in modalities:
        return fused(graph, modalities, settings)
    return IKRL(graph, settings.rank, count_query_relations(graph), settings.picture_weight)


def transae(
    graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings
) -> nn.Module:
    if {*modalities} == {"structure"}:
        return fused(graph, modalities, settings)
    return TransAE(graph, settings.rank, count_query_relations(graph), modalities)


def rsme(graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings) -> nn.Module:
    if "image" not in modalities:
        return fused(graph, modalities, settings)
    return RSME(graph, 2 * settings.rank, count_query_relations(graph))


def _on_top_of(encoder: nn.Module, graph: KnowledgeGraph, settings: ModelSettings) -> Pipeline:
    sizes = settings.channels, count_query_relations(graph), settings
    layers = [GRAPH_LAYERS[settings.graph_layer](*sizes) for _ in range(settings.graph_layers)]
    return Pipeline(encoder, layers, SCORERS[settings.scorer][0](*sizes))
