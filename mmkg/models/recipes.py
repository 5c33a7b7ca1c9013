"""Named models: each is a choice of parts and settings, under the same trainer."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from mmkg.errors import InputError, did_you_mean
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.graph.modalities import MODALITIES
from mmkg.models.architectures import fused, mlsff
from mmkg.models.former_links import FormerLinks
from mmkg.models.picture_baselines import IKRL, RSME, TransAE
from mmkg.models.settings import DISTANCES, ModelSettings
from mmkg.runtime.shards import Shards
from mmkg.settings import unmet
from mmkg.training import LinkPredictor

CUSTOM = "custom"
SMALL_GRAPH_FACTS = 20_000
SMALL_GRAPH = {
    "rank": 64,
    "negatives": 256,
    "learning_rate": 0.1,
    "dense_learning_rate": 0.003,
    "feature_dropout": 0.1,
    "feature_rank": 256,
    "feature_width": 128,
}
FEW_FACTS_PER_ENTITY = 5
LARGE_GRAPH_ENTITIES = 100_000
# Each question that is ranked reads the whole table, so few are.
LARGE_GRAPH = {
    "rank": 64,
    "feature_rank": 128,
    "feature_width": 128,
    "averaging": 0,
    "validation_facts": 250,
    "validation_steps": 10_000,
    "mixer_facts": 500,
    "ridge_neighbours": 0,
    "evaluated_facts": 500,
}


@dataclass(frozen=True)
class Recipe:
    modalities: tuple[str, ...] = MODALITIES
    """Used, where the data has them, unless the user chooses."""
    settings: dict[str, Any] = field(default_factory=dict)
    architecture: Callable[..., LinkPredictor] = fused
    reads: tuple[str, ...] = MODALITIES
    """The modalities that the model can use at all."""

    @property
    def is_former(self) -> bool:
        return self.architecture is FormerLinks

    def build(
        self, graph: KnowledgeGraph, used: Collection[str], *shape: Any, is_sharded: bool = False
    ) -> LinkPredictor:
        """The model for the `used` modalities. `shape` is its settings, and any blueprint."""
        shards = {"shards": Shards(graph.num_nodes)} if is_sharded else {}
        return self._architecture_for(used)(graph, used, *shape, **shards)

    def _architecture_for(self, used: Collection[str]) -> Callable[..., LinkPredictor]:
        """Without a feature that it reads, any but a former is its structural scorer alone."""
        features = ({*self.reads} & {*used}) - {"structure"}
        return self.architecture if features or self.is_former else fused

    def unread(self, settings: ModelSettings | None, modalities: list[str]) -> dict[str, str]:
        """The settings that this model does not read, each with what it would need, if anything."""
        has_features = {*self.modalities, *modalities} != {"structure"}
        has_dropout = self.architecture is mlsff or (
            settings and (settings.graph_layers or settings.scorer == "conv")
        )
        never = {*_UNREAD[self.architecture].split()}
        never &= {*_UNREAD[self._architecture_for(modalities)].split()}
        conditional = unmet(
            ("feature_rank feature_dropout structure_dropout", has_features, "other --modalities"),
            ("relation_text", "text" in modalities, "the modality text"),
            ("path_vector", settings and settings.scorer == "conv", "scorer=conv"),
            ("dropout", has_dropout, "graph layers or scorer=conv"),
        )
        return conditional | dict.fromkeys(never, "")


_MLSFF_ONLY = "multimodal_layers multimodal_steps fusion relation_text"
_FIXED_SHAPE = (
    f"{_MLSFF_ONLY} scorer graph_layers graph_layer bases filters dropout feature_rank "
    "feature_dropout structure_dropout neighbours relation_weight"
)
_UNREAD: dict[object, str] = {
    fused: f"{_MLSFF_ONLY} picture_weight",
    mlsff: "feature_rank feature_dropout picture_weight",
    IKRL: f"{_FIXED_SHAPE} n3",
    TransAE: f"{_FIXED_SHAPE} n3 picture_weight",
    RSME: f"{_FIXED_SHAPE} picture_weight",
    FormerLinks: "n3 neighbours table_optimizer pair_cue gate_scope name_weight",
}


_STRUCTURE, _PICTURES = ("structure",), ("structure", "image")
_TEXT_AND_PICTURES = ("structure", "text", "image")
_DISTANCE = {"n3": 0, "relation_weight": 0, "negatives": 256}
_TRANSE = {**_DISTANCE, "scorer": "transe"}
_RGCN = {"scorer": "distmult", "graph_layers": 1, "graph_layer": "rgcn", "neighbours": 16}
_MLSFF = {
    "rank": 200,
    "scorer": "conv",
    "text_spans": 4,
    "relation_text": True,
    "rerank": True,
    "evidence": "lstm,direct",
    "lstm_width": 128,
    "lstm_steps": 4000,
    "path_vector": True,
}
_MLSFF_ON_A_CPU = {
    "graph_layers": 1,
    "neighbours": 8,
    "filters": 16,
    "learning_rate": 0.1,
    "n3": 0.02,
    "patience": 3,
}
_MLSFF_AS_PUBLISHED = {
    "text_encoder": "google-bert/bert-base-uncased",
    "image_encoder": "google/vit-base-patch16-224",
    "multimodal_steps": 0,
    "graph_layers": 2,
    "graph_layer": "sacn",
    "filters": 200,
    "loss": "binary",
    "n3": 0,
    "mixer": "linear",
    "negatives": 0,
    "batch_size": 64,
    "table_optimizer": "adam",
    "learning_rate": 0.0005,
    "dense_learning_rate": 0.0005,
    "warmup_steps": 1000,
}

FORMER = {
    "picture_tokens": True,
    "batch_size": 16,
    "n3": 0,
    "relation_weight": 1,
    "learning_rate": 0.001,
    "dense_learning_rate": 0.001,
    "warmup_steps": 10,
    "max_epochs": 15,
    "patience": 3,
    "validation_facts": 256,
    "validation_steps": 100,
}

RECIPES = {
    "default": Recipe(settings={"rerank": True}),
    "mlsff": Recipe(_TEXT_AND_PICTURES, _MLSFF | _MLSFF_ON_A_CPU, mlsff, _TEXT_AND_PICTURES),
    "mlsff-paper": Recipe(
        ("text", "image"), _MLSFF | _MLSFF_AS_PUBLISHED, mlsff, _TEXT_AND_PICTURES
    ),
    "mkgformer": Recipe(
        MODALITIES, FORMER | {"cues": 0, "pair_cue": False, "max_steps": 3000}, FormerLinks
    ),
    "complex": Recipe(_STRUCTURE),
    "distmult": Recipe(_STRUCTURE, {"scorer": "distmult"}),
    "transe": Recipe(_STRUCTURE, _TRANSE),
    "rotate": Recipe(_STRUCTURE, {**_DISTANCE, "scorer": "rotate"}),
    "rgcn": Recipe(_STRUCTURE, _RGCN),
    "ikrl": Recipe(_PICTURES, _TRANSE, IKRL, _PICTURES),
    "transae": Recipe(_TEXT_AND_PICTURES, _TRANSE, TransAE),
    "rsme": Recipe(_PICTURES, {"n3": 0.01}, RSME, _PICTURES),
}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        hint = did_you_mean(name, RECIPES) or f" The models are: {', '.join(RECIPES)}."
        raise InputError(f"There is no model {name!r}.{hint}")
    return RECIPES[name]


def sized_settings(
    num_entities: int,
    num_facts: int,
    reads_all_edges: bool,
    has_features: bool,
    scorer: str = "",
) -> dict[str, Any]:
    """The settings that follow from a graph's size and the kind of model."""
    # A pass over all edges is dear, so it serves many facts; but they are hidden from that pass.
    batch_size = max(1, min(num_facts // 8, 4096 if reads_all_edges else 512))
    return {
        **(SMALL_GRAPH if num_facts < SMALL_GRAPH_FACTS else {}),
        **(_for_distances(scorer, num_facts / num_entities) if scorer in DISTANCES else {}),
        "batch_size": batch_size,
        # Features regularise too, and N3 on the fused vector holds them back.
        "n3": 0.03 if has_features else 0.05,
        "max_epochs": max(60, math.ceil(1500 * batch_size / num_facts)),
        "multimodal_steps": min(400, math.ceil(5 * num_facts / batch_size)),
        **(LARGE_GRAPH if num_entities >= LARGE_GRAPH_ENTITIES else {}),
    }


def _for_distances(scorer: str, facts_per_entity: float) -> dict[str, Any]:
    """No penalty holds a distance back, so long steps overfit. But entities with few facts get few
    steps and need longer ones, and cannot pin down as many phases."""
    if facts_per_entity >= FEW_FACTS_PER_ENTITY:
        return {"learning_rate": 0.04}
    return {"learning_rate": 0.1} | ({"rank": 64} if scorer == "rotate" else {})
