"""A model's weights while it learns: the optimisers, the running average and the best so far."""

import copy
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mmkg.store.tensors import prefixed, under
from mmkg.training.settings import TrainingSettings

AVERAGE_EVERY = 4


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

        embeddings = [module for module in model.modules() if isinstance(module, nn.Embedding)]
        in_tables = {id(module.weight) for module in embeddings}
        trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        tables = [parameter for parameter in trainable if id(parameter) in in_tables]
        dense = [parameter for parameter in trainable if id(parameter) not in in_tables]
        on_cpu = all(parameter.is_cpu and not parameter.is_complex() for parameter in trainable)
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        if tables and settings.table_optimizer == "adam":
            self.optimizers["table adam"] = torch.optim.Adam(tables, settings.learning_rate)
        elif tables:
            fused = on_cpu and not any(module.sparse for module in embeddings)
            self.optimizers["adagrad"] = torch.optim.Adagrad(
                tables, settings.learning_rate, fused=fused or None
            )
        if dense:
            self.optimizers["adam"] = torch.optim.Adam(
                dense, settings.dense_learning_rate, fused=on_cpu or None
            )

    def descend(self, loss: Tensor, step: int) -> None:
        """Take the step with this number, counted from 0."""
        loss.backward()
        warmth = min(1, (step + 1) / (self.warmup_steps + 1))
        for optimizer in self.optimizers.values():
            optimizer.param_groups[0]["lr"] = warmth * optimizer.defaults["lr"]
            optimizer.step()
            optimizer.zero_grad()
        if self.averaging and step % AVERAGE_EVERY == 0:
            # Polynomial decay: the average spans about the last 1/averaging of the run so far.
            weight = min(1.0, self.averaging / (step / AVERAGE_EVERY + self.averaging))
            now = self.model.state_dict()
            for name, mean in self.average.state_dict().items():
                if mean.is_floating_point():
                    mean.lerp_(now[name], weight)
                else:
                    mean.copy_(now[name])

    def keep_as_best(self) -> None:
        self.best = {name: tensor.clone() for name, tensor in self.average.state_dict().items()}

    def tensors(self) -> dict[str, Tensor]:
        tensors = {
            **prefixed("model", self.model.state_dict()),
            **prefixed("average", self.average.state_dict()),
            **prefixed("best", self.best),
        }
        for name, optimizer in self.optimizers.items():
            for parameter, state in optimizer.state_dict()["state"].items():
                tensors |= prefixed(f"{name}/{parameter}", state)
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(under("model", tensors))
        self.average.load_state_dict(under("average", tensors))
        self.best = under("best", tensors)
        for name, optimizer in self.optimizers.items():
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in under(name, tensors).items():
                parameter, entry = key.split("/")
                state[int(parameter)][entry] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})
