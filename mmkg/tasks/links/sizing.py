"""The default link predictor's settings that buy accuracy with time."""

import math
from collections.abc import Mapping
from typing import Any

from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.models.recipes import FEW_FACTS_PER_ENTITY, LARGE_GRAPH_ENTITIES
from mmkg.rerank.settings import TRAINING_FOLDS
from mmkg.tasks.plan import Plan

FOLD_FACTS = 25_000
MOST_FOLDS = 3
WIDE = {"rank": 384, "relation_weight": 1.0}
LEAST_FACTS_FOR_WIDE = 100_000
# At this rate two cores train the wide model and one fold, with time to spare.
FACTS_PER_SECOND = 150
SECONDS_WITHOUT_LIMIT = 3600


def sized_by_time(graph: KnowledgeGraph, plan: Plan, resumed: Mapping[str, Any]) -> dict[str, Any]:
    """Defaults for a new run under this `plan`. One that is `resumed` from a checkpoint with these
    settings keeps its width, whatever its time limit is now."""
    entities, facts, model = graph.num_nodes, len(graph.facts), plan.settings.model
    if plan.name != "default" or not model or entities >= LARGE_GRAPH_ENTITIES:
        return {}
    folds = min(MOST_FOLDS, math.ceil(FOLD_FACTS * TRAINING_FOLDS / facts))
    # Evidence of a user's own may have learned from all training facts before it came here.
    sized: dict[str, Any] = {} if plan.evidence else {"mixer_folds": folds}
    is_dense = facts >= max(LEAST_FACTS_FOR_WIDE, FEW_FACTS_PER_ENTITY * entities)
    if not is_dense or model.scorer != "complex" or model.graph_layers:
        return sized
    if resumed:
        return sized | {key: resumed[key] for key in WIDE if key in resumed}
    limit = plan.training.time_limit
    has_time = facts <= FACTS_PER_SECOND * (SECONDS_WITHOUT_LIMIT if limit is None else limit)
    return sized | (WIDE if has_time else {})
