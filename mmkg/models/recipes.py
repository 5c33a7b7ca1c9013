"""Named models: each is a choice of settings for the same parts."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from torch import nn
from torch_geometric.data import HeteroData

from mmkg.errors import InputError, did_you_mean
from mmkg.graph.mkg import MODALITIES, facts_of
from mmkg.models.entity_encoder import EntityEncoder
from mmkg.models.pipeline import Pipeline, Residual
from mmkg.nn import ComplEx, ConvTransE, DistMult, RGCNConv, Scorer, WeightedGCNConv
from mmkg.settings import Settings, setting

SMALL_GRAPH_FACTS = 20_000
SMALL_GRAPH = {
    "rank": 64,
    "negatives": 256,
    "learning_rate": 0.1,
    "dense_learning_rate": 0.003,
    "feature_dropout": 0.1,
    "feature_rank": 256,
}

# Each scorer with the channels that it needs per unit of rank.
SCORERS: dict[str, tuple[Callable[[int, int], Scorer], int]] = {
    "complex": (ComplEx, 2),
    "distmult": (DistMult, 1),
    "conv": (ConvTransE, 1),
}
GRAPH_LAYERS: dict[str, Callable[[int, int, "ModelSettings"], nn.Module]] = {
    "rgcn": lambda width, relations, chosen: RGCNConv(width, width, relations, chosen.bases),
    "wgcn": lambda width, relations, _: WeightedGCNConv(
        width, width, relations, symmetric=False, normalize=True
    ),
}


@dataclass(frozen=True)
class ModelSettings(Settings):
    scorer: str = setting("complex", choices=tuple(SCORERS))
    rank: int = setting(128, least=1)
    graph_layers: int = 0
    graph_layer: str = setting("wgcn", choices=tuple(GRAPH_LAYERS))
    bases: int = setting(4, least=1)
    feature_rank: int = setting(512, least=1)
    feature_dropout: float = setting(0.0, below=1)
    structure_dropout: float = setting(0.9, below=1)


@dataclass(frozen=True)
class Recipe:
    modalities: tuple[str, ...] = MODALITIES
    """Used, where the data has them, unless the user chooses."""
    settings: dict[str, Any] = field(default_factory=dict)


RECIPES = {
    "default": Recipe(),
    "complex": Recipe(("structure",)),
    "distmult": Recipe(("structure",), {"scorer": "distmult"}),
}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        hint = did_you_mean(name, RECIPES) or f" The models are: {', '.join(RECIPES)}."
        raise InputError(f"There is no model {name!r}.{hint}")
    return RECIPES[name]


def sized_settings(num_facts: int, reads_edges: bool, has_features: bool) -> dict[str, Any]:
    """The settings that follow from a graph's size and the kind of model."""
    # A pass over all edges is dear, so it serves many facts; but they are hidden from that pass.
    batch_size = max(1, min(num_facts // 8, 4096 if reads_edges else 512))
    return {
        **(SMALL_GRAPH if num_facts < SMALL_GRAPH_FACTS else {}),
        "batch_size": batch_size,
        # Features regularise too, and N3 on the fused vector holds them back.
        "n3": 0.03 if has_features else 0.05,
        "max_epochs": max(60, math.ceil(1500 * batch_size / num_facts)),
    }


def build_model(
    graph: HeteroData, modalities: Collection[str], settings: ModelSettings
) -> Pipeline:
    make_scorer, channels_per_rank = SCORERS[settings.scorer]
    channels = settings.rank * channels_per_rank
    # Relations without a training fact come last, and get no weights.
    relations = 2 * (int(facts_of(graph)[:, 1].max()) + 1)
    encoder = EntityEncoder(
        graph,
        channels,
        modalities,
        settings.feature_rank,
        settings.feature_dropout,
        settings.structure_dropout,
    )
    make_layer = GRAPH_LAYERS[settings.graph_layer]
    layers = [
        Residual(make_layer(channels, relations, settings)) for _ in range(settings.graph_layers)
    ]
    return Pipeline(encoder, layers, make_scorer(channels, relations))
