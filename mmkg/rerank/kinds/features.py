"""Evidence from a second link predictor, over frozen features alone."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.graph.modalities import features_of
from mmkg.models.feature_scorer import feature_scorer
from mmkg.rerank.context import Context
from mmkg.rerank.kinds.scorer import FirstStage, ScorerEvidence
from mmkg.runtime import processes
from mmkg.runtime.device import reseed
from mmkg.training.links import fit_link_predictor
from mmkg.training.settings import TrainingSettings

MOST_EPOCHS = 30
TRAINING = TrainingSettings(
    n3=0,
    relation_weight=0,
    learning_rate=0.05,
    dense_learning_rate=0.002,
    negatives=1024,
    patience=2,
)


class FeatureEvidence(ScorerEvidence):
    """A scorer with no parameter for any entity, which serves those with few facts or none.

    A second `fit` trains afresh, for as many epochs as did best in the first.

    Args:
        channels: The width of an entity's vector.
        steps: The most steps of training.
    """

    name = "features"
    prior = {"log probability": 0.2}
    best_epochs: Tensor

    def __init__(self, channels: int = 384, steps: int = 1200) -> None:
        super().__init__()
        self.channels, self.steps = channels, steps
        self.register_buffer("best_epochs", torch.tensor(0))

    def attach(self, context: Context) -> None:
        super().attach(context)
        if "model" in self._modules:
            context.models[self.name] = self.model

    def fit(self, graph: KnowledgeGraph) -> None:
        super().fit(graph)
        context, usual = self.context, self.context.settings
        # Processes that fitted other evidence for different times have drawn different numbers.
        if processes.count() > 1:
            reseed(usual.seed, context.device)
        own = {
            "seed": usual.seed,
            "batch_size": min(usual.batch_size, 512),
            "time_limit": context.budget.part(0.45).seconds_left(),
            "max_steps": self.steps,
            "max_epochs": min(MOST_EPOCHS, int(self.best_epochs) or usual.epochs or MOST_EPOCHS),
        }
        self._build()
        training = self.model, context.flat, TRAINING.updated(own), context.validation
        done = fit_link_predictor(*training, label="Training on features alone")
        self.best_epochs.fill_(math.ceil(done.best_epoch))

    def restore(self, graph: KnowledgeGraph, state: Mapping[str, Tensor]) -> None:
        super().fit(graph)
        self._build()
        self.load_state_dict(state)

    def _build(self) -> None:
        context = self.context
        if not features_of(context.graph, context.modalities):
            raise InputError("The evidence features needs a modality beside the structure.")
        sizes = self.channels, context.flat.num_query_relations
        self.model = feature_scorer(context.graph, context.modalities, *sizes).to(context.device)
        # It has no table, but its vectors are as large as one.
        self.model.shards = getattr(context.models.get(FirstStage.name), "shards", None)
        self.attach(context)
