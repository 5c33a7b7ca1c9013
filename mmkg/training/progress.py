"""How far a training has come, and where it keeps that."""

from dataclasses import dataclass, field
from typing import Protocol

import torch

from mmkg.training.learner import Learner


@dataclass(frozen=True)
class HistoryEntry:
    """One validation, and the mean loss since the last."""

    step: int
    epoch: float
    seconds: float
    loss: float
    valid_mrr: float | None


@dataclass
class Progress:
    """The steps and seconds so far, and the `history` of validations."""

    step: int = 0
    seconds: float = 0.0
    recent_loss: float = 0.0
    """Summed over the steps since the last validation."""
    history: list[HistoryEntry] = field(default_factory=list)

    @property
    def best_epoch(self) -> float:
        """The epoch of the best validation."""
        return max(reversed(self.history), key=lambda entry: entry.valid_mrr or 0).epoch


class Checkpointer(Protocol):
    """Where a `Trainer` keeps its state, such as `mmkg.runs.checkpoints.Checkpoints`."""

    def save(self, progress: Progress, learner: Learner, device: torch.device) -> None: ...

    def restore(self, learner: Learner, device: torch.device) -> Progress: ...
