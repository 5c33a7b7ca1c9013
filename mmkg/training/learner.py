"""A model's weights while it learns: the optimisers, the running average and the best so far."""

import copy
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from mmkg.nn.tables import entity_stores, sharded_weights
from mmkg.runtime import processes
from mmkg.runtime.tensors import prefixed, under
from mmkg.training.link_predictor import LinkPredictor, as_link_predictor
from mmkg.training.settings import TrainingSettings

AVERAGE_EVERY = 4
# A larger model is averaged as much less often, so that a step's cost does not grow with it.
AVERAGED_PER_STEP = 3_000_000


class Learner:
    """No rate decays, so a run can stop or go on at any step. What is validated and kept is a
    running average of the weights, which quiets their noise as a decay would."""

    def __init__(self, model: LinkPredictor, settings: TrainingSettings) -> None:
        self.model = model
        self.averaging = settings.averaging
        self.warmup_steps = settings.warmup_steps
        self.average = copy.deepcopy(model) if self.averaging else model
        self.best: dict[str, Tensor] = {}
        self.optimizers = model.optimizers(settings)
        self._sharded = sharded_weights(model)
        self._of_shards = {id(weight) for weight in self._sharded.values()}
        self.replicated: list[Tensor] = [
            p for p in model.parameters() if p.requires_grad and id(p) not in self._of_shards
        ]
        tables = (own for own in model.modules() if isinstance(own, nn.Embedding | nn.EmbeddingBag))
        self.by_rows = {id(table.weight) for table in tables if table.sparse}
        size = sum(parameter.numel() for parameter in self.replicated)
        if model.shards:
            size += model.shards.size * sum(weight.size(1) for weight in self._sharded.values())
        self.average_every = max(AVERAGE_EVERY, size // AVERAGED_PER_STEP)

    def adopt_the_first_process(self) -> None:
        """All start from its weights, but for their own shards."""
        state = self.model.learned_state()
        processes.adopt_firsts(x for name, x in state.items() if name not in self._sharded)

    def update(self, loss: Tensor, step: int) -> None:
        """Take the step with this number, counted from 0."""
        loss.backward()
        processes.average_gradients(self.replicated, self.by_rows)
        warmup = min(1, (step + 1) / (self.warmup_steps + 1))
        for optimizer in self.optimizers.values():
            optimizer.param_groups[0]["lr"] = warmup * optimizer.defaults["lr"]
            optimizer.step()
            optimizer.zero_grad()
        if self.averaging and step % self.average_every == 0:
            # Polynomial decay: the average spans about the last 1/averaging of the run so far.
            weight = min(1.0, self.averaging / (step / self.average_every + self.averaging))
            now = self.model.learned_state()
            for name, mean in self.average.learned_state().items():
                if mean.is_floating_point():
                    mean.lerp_(now[name], weight)
                else:
                    mean.copy_(now[name])

    def keep_as_best(self) -> None:
        self.best = {}  # Freed first: it may be a large part of all memory.
        self.best = {name: tensor.clone() for name, tensor in self.average.learned_state().items()}

    def release(self) -> None:
        """Hand the model back fit for any optimiser."""
        for store in entity_stores(self.model).values():
            store.update_by_rows(False)

    def tensors(self) -> dict[str, Tensor]:
        tensors = {
            **prefixed("model", self.model.learned_state()),
            **prefixed("average", self.average.learned_state() if self.averaging else {}),
            **prefixed("best", self.best),
        }
        for name, optimizer in self.optimizers.items():
            for parameter, state in optimizer.state_dict()["state"].items():
                entries = {entry: torch.as_tensor(value) for entry, value in state.items()}
                tensors |= prefixed(f"{name}/{parameter}", entries)
        return tensors

    def is_sharded(self, name: str, tensor: Tensor) -> bool:
        """Whether this one of the `tensors` has a row for each row of a sharded table."""
        group, _, key = name.partition("/")
        if group not in self.optimizers:
            return key in self._sharded
        weights = (p for own in self.optimizers[group].param_groups for p in own["params"])
        numbers = [str(at) for at, weight in enumerate(weights) if id(weight) in self._of_shards]
        return key.partition("/")[0] in numbers and tensor.dim() > 0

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


def load_learned(model: nn.Module, state: Mapping[str, Tensor]) -> None:
    if state.keys() != as_link_predictor(model).learned_state().keys():
        raise RuntimeError("The stored weights are those of another model.")
    model.load_state_dict(state, strict=False)
