"""Training a link predictor."""

from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch_geometric.data import Data

from mmkg.nn.graph_layers import switch_off_caches
from mmkg.runtime.compiled import working_time
from mmkg.training.batches import BatchMaker
from mmkg.training.link_predictor import as_link_predictor, prepared
from mmkg.training.objective import Loss, batch_loss
from mmkg.training.progress import Checkpointer, Progress
from mmkg.training.rankers import Ranker
from mmkg.training.settings import TrainingSettings
from mmkg.training.trainer import Trainer
from mmkg.training.validation import Validation


class LinkTask:
    """Link prediction on a prepared flat graph, as a `Trainer`'s task."""

    def __init__(
        self,
        model: nn.Module,
        flat: Data,
        validation: Validation | None,
        settings: TrainingSettings,
        loss: Loss | None = None,
    ) -> None:
        self.flat, self.validation, self.settings, self.own_loss = flat, validation, settings, loss
        self.batches = BatchMaker(flat, model, settings)
        self.device = flat.n_id.device
        self.size, self.validation_size = len(self.batches.facts), len(validation or ())

    def loss(self, model: nn.Module, rows: Tensor) -> Tensor:
        return batch_loss(model, self.batches(rows), self.settings, self.own_loss)

    def mrr(self, model: nn.Module, most: int | None = None) -> float:
        assert self.validation
        return self.validation.mrr(Ranker(model, self.flat), most)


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
    """Train a model in place, leave it with its best weights, and return the steps and history.

    Args:
        model: A `LinkPredictor`, or a plain module with `embed` and `score`.
        flat: `graph.to_flat()`, on the model's device. Its edges are the training facts.
        settings: The batches, optimisers and when to stop.
        validation: Chooses the best weights and stops early. Without it the last are kept.
        loss: `loss(logits [Q, C], target [Q])` gives a scalar, as `F.cross_entropy` does. It
            replaces the `loss` setting. A sampled negative's logit includes minus the logarithm
            of its chance to be drawn.
        checkpoints: Where to save, and to resume from.
        started: The `working_time()` from which the time limit counts; by default now.
        label: The title of the progress bar.
    """
    started = working_time() if started is None else started
    model = as_link_predictor(model)
    switch_off_caches(model)
    flat = prepared(model, flat)
    if any(map(is_lazy, model.parameters())):
        # Lazy layers get their sizes from a first query.
        Ranker(model, flat)(flat.edge_index[0, :1], flat.edge_type[:1])
    task = LinkTask(model, flat, validation, settings, loss)
    return Trainer(model, task, settings, checkpoints, calls=loss).fit(started, label)
