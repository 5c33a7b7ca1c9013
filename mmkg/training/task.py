"""What the one loop trains for."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.training.batches import BatchMaker
from mmkg.training.objective import batch_loss
from mmkg.training.rankers import Ranker
from mmkg.training.settings import TrainingSettings
from mmkg.training.validation import Validation


class Task(Protocol):
    device: torch.device
    size: int
    """The number of training examples."""
    validation_size: int

    def loss(self, model: nn.Module, rows: Tensor) -> Tensor: ...

    def mrr(self, model: nn.Module, most: int | None = None) -> float:
        """On the first `most` validation examples."""


class LinkTask:
    """Link prediction on a prepared flat graph."""

    def __init__(
        self,
        model: nn.Module,
        graph: Data,
        validation: Validation | None,
        settings: TrainingSettings,
    ) -> None:
        self.graph, self.validation, self.settings = graph, validation, settings
        self.batches = BatchMaker(graph, model, settings)
        self.device = graph.n_id.device
        self.size, self.validation_size = len(self.batches.facts), len(validation or ())

    def loss(self, model: nn.Module, rows: Tensor) -> Tensor:
        return batch_loss(model, self.batches(rows), self.settings)

    def mrr(self, model: nn.Module, most: int | None = None) -> float:
        assert self.validation
        return self.validation.mrr(Ranker(model, self.graph), most)
