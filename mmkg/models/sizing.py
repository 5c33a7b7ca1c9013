"""The default link predictor's settings that buy accuracy with time."""

import math
from collections.abc import Mapping
from typing import Any

from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.models.recipes import LARGE_GRAPH_ENTITIES
from mmkg.models.settings import ModelSettings

SHORTLIST_GROWTH = 8
MOST_FOLDS = 3
FACTS_FOR_ONE_FOLD = 250_000
WIDE = {"rank": 384, "relation_weight": 1.0}
LEAST_FACTS_FOR_WIDE = 100_000
LEAST_FACTS_PER_ENTITY = 10
# At this rate two cores train the wide model and one fold, with time to spare.
FACTS_PER_SECOND = 150
SECONDS_WITHOUT_LIMIT = 3600


def usual_folds(graph: KnowledgeGraph) -> int:
    """The setting `mixer_folds`."""
    folds = min(MOST_FOLDS, math.ceil(FACTS_FOR_ONE_FOLD / len(graph.facts)))
    return folds if graph.num_nodes < LARGE_GRAPH_ENTITIES else 0


def usual_width(graph: KnowledgeGraph, model: ModelSettings, limit: float | None) -> dict[str, Any]:
    """`WIDE`, if the graph has the facts for it and the time `limit` allows it."""
    seconds = SECONDS_WITHOUT_LIMIT if limit is None else limit
    has_time = len(graph.facts) <= FACTS_PER_SECOND * seconds
    is_plain = model.scorer == "complex" and not model.graph_layers
    return WIDE if _is_dense(graph) and is_plain and has_time else {}


def same_width(graph: KnowledgeGraph, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The width in a default model's `settings`, for a training that must keep it under another
    time limit."""
    is_chosen = _is_dense(graph) and settings.get("model") == "default"
    return {key: settings[key] for key in WIDE if is_chosen and key in settings}


def _is_dense(graph: KnowledgeGraph) -> bool:
    least = max(LEAST_FACTS_FOR_WIDE, LEAST_FACTS_PER_ENTITY * graph.num_nodes)
    return len(graph.facts) >= least and graph.num_nodes < LARGE_GRAPH_ENTITIES
