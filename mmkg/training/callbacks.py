"""Watching a training, and ending it early."""

import itertools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from mmkg.errors import InputError
from mmkg.runtime.write_errors import writing
from mmkg.training.progress import HistoryEntry
from mmkg.training.settings import TrainingSettings


class Callback:
    """Told how the first stage's training goes. A subclass defines the methods that it needs."""

    def on_start(self, settings: TrainingSettings, step: int) -> None:
        """Before the first step, with the `settings`. `step` is 0 unless the run is resumed."""

    def on_step(self, step: int, loss: Tensor, model: nn.Module) -> None:
        """After each `step`, counted from 1, with its scalar `loss` and the `model` that learns."""

    def on_validation(self, entry: HistoryEntry, model: nn.Module) -> bool | None:
        """After each validation, with its `entry` in the history and the `model` that was measured.

        Return True to end the training. The run is then finished from its best weights.
        """
        return None

    def on_end(self, run: Any) -> None:
        """When the `run` is complete. With several seeds, each is a training of its own."""


class TensorBoard(Callback):
    """Logs the loss, the validation MRR and the closing figures. It needs the extra `tensorboard`.

    Args:
        folder: For `tensorboard --logdir`. Each training gets a new folder in it.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            cure = "Install mmkg with its extra 'tensorboard'."
            raise InputError(f"This needs TensorBoard. {cure}") from None
        self.folder, self._open = Path(os.path.expanduser(folder)), SummaryWriter

    def on_start(self, settings: TrainingSettings, step: int) -> None:
        """Opens a new log, named after the seed in `settings`. It starts past `step`."""
        logs = (self.folder / f"{number}-seed-{settings.seed}" for number in itertools.count(1))
        with writing(self.folder):
            self._writer = self._open(next(log for log in logs if not log.exists()))

    def on_validation(self, entry: HistoryEntry, model: nn.Module) -> None:
        """Logs the `entry`, and nothing of the `model`."""
        figures = {"loss": entry.loss, "valid_mrr": entry.valid_mrr, "epoch": entry.epoch}
        self._log("training", figures, entry.step)

    def on_end(self, run: Any) -> None:
        """Logs the figures of the `run`, and closes the log."""
        for split, figures in run.record.metrics.items():
            self._log(split, figures or {}, run.record.history[-1].step)
        self._writer.close()

    def _log(self, group: str, figures: Mapping[str, Any], step: int) -> None:
        for name, value in figures.items():
            if isinstance(value, float):
                self._writer.add_scalar(f"{group}/{name}", value, step)
        self._writer.flush()


class _OnValidation(Callback):
    def __init__(self, function: Callable[[HistoryEntry, nn.Module], bool | None]) -> None:
        self.function = function

    def on_validation(self, entry: HistoryEntry, model: nn.Module) -> bool | None:
        return self.function(entry, model)


def as_callbacks(given: Any) -> tuple[Callback, ...]:
    """From one or several. A plain function stands for `on_validation`."""
    listed = list(given) if isinstance(given, Iterable) else [given]
    for own in listed:
        if isinstance(own, type) or not (isinstance(own, Callback) or callable(own)):
            raise InputError(
                f"{own!r} is no callback. Give an instance of mmkg.training.Callback, or a "
                "function of (entry, model)."
            )
    return tuple(own if isinstance(own, Callback) else _OnValidation(own) for own in listed)
