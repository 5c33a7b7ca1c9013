"""A model's weights while it learns: the optimisers, the running average and the best so far."""

import copy
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mmkg.nn.tables import EntityStore
from mmkg.runtime import processes
from mmkg.runtime.tensors import prefixed, under
from mmkg.training.row_adagrad import RowAdagrad
from mmkg.training.settings import TrainingSettings

AVERAGE_EVERY = 4
# A larger model is averaged as much less often, so that a step's cost does not grow with it.
AVERAGED_PER_STEP = 3_000_000
LEAST_SPARSE_ROWS = 4096
Optimizers = dict[str, torch.optim.Optimizer]


class Learner:
    """Embedding tables, whose rows are seen at very different rates, learn by Adagrad; all else by
    Adam. No rate decays, so a run can stop or go on at any step. What is validated and kept is
    a running average of the weights, which quiets their noise as a decay would."""

    def __init__(self, model: nn.Module, settings: TrainingSettings) -> None:
        self.model = model
        self.averaging = settings.averaging
        self.warmup_steps = settings.warmup_steps
        self.average = copy.deepcopy(model) if self.averaging else model
        self.best: dict[str, Tensor] = {}

        own = getattr(model, "optimizers", None)
        self.optimizers: Optimizers = own(settings) if own else _usual_optimizers(model, settings)
        self.trainable: list[Tensor] = [p for p in model.parameters() if p.requires_grad]
        self.by_rows = {id(m.weight) for m in model.modules() if getattr(m, "sparse", False)}
        size = sum(parameter.numel() for parameter in self.trainable)
        self.average_every = max(AVERAGE_EVERY, size // AVERAGED_PER_STEP)

    def descend(self, loss: Tensor, step: int) -> None:
        """Take the step with this number, counted from 0."""
        loss.backward()
        processes.average_gradients(self.trainable, self.by_rows)
        warmth = min(1, (step + 1) / (self.warmup_steps + 1))
        for optimizer in self.optimizers.values():
            optimizer.param_groups[0]["lr"] = warmth * optimizer.defaults["lr"]
            optimizer.step()
            optimizer.zero_grad()
        if self.averaging and step % self.average_every == 0:
            # Polynomial decay: the average spans about the last 1/averaging of the run so far.
            weight = min(1.0, self.averaging / (step / self.average_every + self.averaging))
            now = learned_state(self.model)
            for name, mean in learned_state(self.average).items():
                if mean.is_floating_point():
                    mean.lerp_(now[name], weight)
                else:
                    mean.copy_(now[name])

    def keep_as_best(self) -> None:
        self.best = {}  # Freed first: it may be a large part of all memory.
        self.best = {name: tensor.clone() for name, tensor in learned_state(self.average).items()}

    def tensors(self) -> dict[str, Tensor]:
        tensors = {
            **prefixed("model", learned_state(self.model)),
            **prefixed("average", learned_state(self.average) if self.averaging else {}),
            **prefixed("best", self.best),
        }
        for name, optimizer in self.optimizers.items():
            for parameter, state in optimizer.state_dict()["state"].items():
                entries = {entry: torch.as_tensor(value) for entry, value in state.items()}
                tensors |= prefixed(f"{name}/{parameter}", entries)
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        load_learned(self.model, under("model", tensors))
        if self.averaging:
            load_learned(self.average, under("average", tensors))
        self.best = under("best", tensors)
        for name, optimizer in self.optimizers.items():
            state: dict[int | str, dict[str, Tensor | int]] = defaultdict(dict)
            for key, tensor in under(name, tensors).items():
                parameter, entry = key.split("/")
                # peft's optimiser keeps its state by name, and counts steps in plain numbers.
                value = tensor if tensor.is_floating_point() or tensor.dim() else int(tensor)
                state[int(parameter) if parameter.isdigit() else parameter][entry] = value
            optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})


def learned_state(model: nn.Module) -> dict[str, Tensor]:
    """All that training may change."""
    return getattr(model, "learned_state", model.state_dict)()


def load_learned(model: nn.Module, state: Mapping[str, Tensor]) -> None:
    if state.keys() != learned_state(model).keys():
        raise RuntimeError("The stored weights are those of another model.")
    model.load_state_dict(state, strict=False)


def _usual_optimizers(model: nn.Module, settings: TrainingSettings) -> Optimizers:
    embeddings = [module for module in model.modules() if isinstance(module, nn.Embedding)]
    in_tables = {id(module.weight) for module in embeddings}
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    tables = [parameter for parameter in trainable if id(parameter) in in_tables]
    dense = [parameter for parameter in trainable if id(parameter) not in in_tables]
    on_cpu = all(parameter.is_cpu and not parameter.is_complex() for parameter in trainable)
    optimizers: Optimizers = {}
    if tables and settings.table_optimizer == "adam":
        optimizers["table adam"] = torch.optim.Adam(tables, settings.learning_rate)
    elif tables:
        by_rows = on_cpu and all(table.dtype == torch.float32 for table in tables)
        for module in embeddings:
            if isinstance(module, EntityStore):
                module.sparse = by_rows and len(module.weight) >= LEAST_SPARSE_ROWS
        kind = RowAdagrad if by_rows else torch.optim.Adagrad
        optimizers["adagrad"] = kind(tables, settings.learning_rate, fused=by_rows or None)
    if dense:
        optimizers["adam"] = torch.optim.Adam(
            dense, settings.dense_learning_rate, fused=on_cpu or None
        )
    return optimizers
