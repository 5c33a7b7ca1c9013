"""Taking new entities and facts into a trained model. What it has learned stays as it is."""

import copy
import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mmkg.encoders.attach import Encoders, attach_features
from mmkg.encoders.numbers import encode_numbers
from mmkg.graph.added import Added
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import Facts, among, degrees, distinct
from mmkg.graph.growing import grown
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.nn.tables import EntityStore
from mmkg.rerank.stages import Stages
from mmkg.runtime.fitting import minimise
from mmkg.training.batches import BatchMaker
from mmkg.training.link_predictor import prepared
from mmkg.training.objective import batch_loss
from mmkg.training.settings import TrainingSettings

EPOCHS = 20
STEPS = (30, 2000)


def with_additions(
    stages: Stages,
    newcomers: KnowledgeGraph,
    facts: Mapping[str, Facts],
    encoders: Encoders,
    settings: TrainingSettings,
) -> Stages:
    old = stages.data
    had_facts = degrees(old.train, len(old.graph.entities)) > 0
    attach_features(newcomers, {*stages.modalities} - {"number"}, encoders)
    if "number" in stages.modalities:
        nodes = newcomers[ENTITY]
        nodes.x_number = encode_numbers(nodes.numbers, old.graph[ENTITY].numbers[had_facts])
        nodes.has_number = ~nodes.numbers.isnan().all(1)
    data, new = grown(old, newcomers, facts), Facts.cat([*facts.values()]).triples
    entities = torch.arange(len(had_facts), len(data.graph.entities))
    new = distinct(new[~among(new, old.supplied)]) if len(new) else new
    data.added = Added(entities, entities, new).joined(old.added)

    model = copy.deepcopy(stages.model)
    tables = [module for module in model.modules() if isinstance(module, EntityStore)]
    for table in tables:
        table.append_rows(len(newcomers.entities))
    unplaced = torch.ones(len(data.graph.entities), dtype=torch.bool)
    unplaced[: len(had_facts)] = ~had_facts
    _place(model, tables, data, stages, unplaced, settings)
    return stages.on(data, model, stages.second_stage)


def _place(
    model: nn.Module,
    tables: list[EntityStore],
    data: Dataset,
    stages: Stages,
    unplaced: Tensor,
    settings: TrainingSettings,
) -> None:
    """Fit the embeddings of the entities that have their first facts now, and no other weight."""
    rows = unplaced[data.train[:, [0, 2]]].any(1).nonzero().flatten()
    if not len(rows) or not tables:
        return
    graph = prepared(model, data.graph.to_flat(stages.modalities).to(stages.device))
    batches, size = BatchMaker(graph, model, settings), min(len(rows), settings.batch_size)
    weights = [table.weight.requires_grad_() for table in tables]
    for table in tables:
        table.learning, table.sparse = unplaced.to(stages.device), False

    def loss() -> Tensor:
        return batch_loss(model.eval(), batches(rows[torch.randperm(len(rows))[:size]]), settings)

    steps = min(max(math.ceil(EPOCHS * len(rows) / size), STEPS[0]), STEPS[1])
    minimise(loss, torch.optim.Adagrad(weights, settings.learning_rate), steps)
    for table in tables:
        table.learning = None
