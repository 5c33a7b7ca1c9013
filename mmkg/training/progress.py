"""How far a training has come, and where it keeps that."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from mmkg.training.learner import Learner


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    recent_loss: float = 0.0
    """Summed over the steps since the last validation."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """One entry per validation: step, epoch, seconds, loss and valid_mrr."""

    @property
    def best_epoch(self) -> float:
        return float(
            max(reversed(self.history), key=lambda entry: entry["valid_mrr"] or 0)["epoch"]
        )


class Checkpointer(Protocol):
    """Where a `Trainer` keeps its state, such as `mmkg.runs.checkpoints.Checkpoints`."""

    def save(self, progress: Progress, learner: Learner, device: torch.device) -> None: ...

    def restore(self, learner: Learner, device: torch.device) -> Progress: ...
