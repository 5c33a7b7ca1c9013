"""Training a link predictor."""

from collections.abc import Callable

from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.runtime.compiled import working_time
from mmkg.training.link_predictor import prepared
from mmkg.training.progress import Checkpointer, Progress
from mmkg.training.settings import TrainingSettings
from mmkg.training.task import LinkTask
from mmkg.training.trainer import Trainer
from mmkg.training.validation import Validation

Loss = Callable[..., Tensor]


def fit_link_predictor(
    model: nn.Module,
    flat: Data,
    settings: TrainingSettings,
    validation: Validation | None = None,
    *,
    loss: Loss | None = None,
    checkpoints: Checkpointer | None = None,
    started: float | None = None,
    label: str = "Training",
) -> Progress:
    started = working_time() if started is None else started
    task = LinkTask(model, prepared(model, flat), validation, settings)
    return Trainer(model, task, settings, checkpoints).fit(started, label)
