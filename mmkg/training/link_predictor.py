"""What the trainer and the rankers ask of a model."""

import copy
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.errors import InputError
from mmkg.runtime.shards import Shards
from mmkg.training.optimizers import Optimizers, default_optimizers
from mmkg.training.settings import TrainingSettings

# Kept beside the models, so that copying or pickling one does not take a graph along.
_LAST_PREPARED: WeakKeyDictionary[nn.Module, "_Preparation"] = WeakKeyDictionary()


class LinkPredictor(nn.Module):
    """A model that scores candidates as answers to queries (entity, relation, ?).

    A subclass defines `embed` and `score`. Every other member has a default. The methods share
    these arguments, for N rows, Q queries and C candidates:

    | argument | shape | meaning |
    |---|---|---|
    | `flat` | | `graph.to_flat()`, or a part of it such as a loader's batch |
    | `x` | `[N, ...]` | what `embed` returned |
    | `entity`, `answer` | `[Q]` | rows of `x`: each query's known entity, and its true answer |
    | `relation` | `[Q]` | `2r` asks for the tails of relation `r`, and `2r + 1` for its heads |
    | `candidates` | `[C]` | rows of `x`; None for all |
    | `settings` | | the `TrainingSettings` |
    """

    reads_edges: bool = True
    """If false, training passes `embed` only the rows that a step needs, and no edges."""
    hops: int = 0
    """How many edges away `embed` reads. With it, the `neighbours` setting samples the edges."""
    is_thread_safe: bool = False
    """Whether several threads may call `score` at once, which speeds up ranking."""
    blueprint: dict[str, Any] | None = None
    """JSON that a run stores for its recipe, which builds the model again from it."""
    shards: Shards | None = None
    """Under `torchrun`, the entities that each process embeds and scores; None for all of them."""

    @property
    def module(self) -> nn.Module:
        """The plain module that `as_link_predictor` adapted; otherwise this one."""
        return self

    def embed(self, flat: Data) -> Tensor:
        """A vector `[N, ...]` for each node of a graph that has been through `prepare`."""
        raise NotImplementedError(f"{type(self).__name__} must define embed(flat).")

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """The logits `[Q, C]` of the candidates as answers to each query."""
        raise NotImplementedError(f"{type(self).__name__} must define score(x, entity, ...).")

    def forward(
        self, flat: Data, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """`prepare`, `embed` and `score` in one: logits `[Q, C]`.

        `prepare` runs again only if the node attributes change. So a step that passes the same
        graph with other edges, as `flat.edge_subgraph(...)` gives it, repeats no frozen work.
        """
        if self not in _LAST_PREPARED or not _LAST_PREPARED[self].serves(flat):
            _LAST_PREPARED[self] = _Preparation(self, flat)
        x = self.embed(_LAST_PREPARED[self].with_edges_of(flat))
        return self.score(x, entity, relation, candidates)

    def prepare(self, flat: Data) -> Data:
        """Frozen work on the nodes, done once and without gradients. `embed` gets the result."""
        return flat

    def training_scores(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> list[Tensor] | None:
        """Several `[Q, C]` logits whose losses are averaged in place of `score`'s; or None."""
        return None

    def softmax_loss(
        self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor, correction: Tensor
    ) -> Tensor | None:
        """The mean cross-entropy among all rows of `x`, if quicker than through `score`; or None.

        `correction` `[N]` is to be added to the logits of the wrong candidates.
        """
        return None

    def score_relations(self, x: Tensor, entity: Tensor, answer: Tensor) -> Tensor | None:
        """Logits `[Q, relations]` of the link from `entity` to `answer`; or None.

        Their cross-entropy joins the loss, times the `relation_weight` setting.
        """
        return None

    def penalty(
        self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor
    ) -> Tensor | float:
        """A scalar that joins the loss, times the `n3` setting."""
        return 0.0

    def extra_loss(self, flat: Data, x: Tensor) -> Tensor | float:
        """A scalar that joins the loss as it is."""
        return 0.0

    def optimizers(self, settings: TrainingSettings) -> Optimizers:
        """The trainer's optimisers, by name: Adagrad for `nn.Embedding`s and Adam for the rest."""
        return default_optimizers(self, settings)

    def learned_state(self) -> dict[str, Tensor]:
        """The part of the state dict that training may change, and so checkpoints must hold."""
        return self.state_dict()

    def vectors(self, x: Tensor) -> Tensor:
        """The entity embeddings `[N, channels]` that a run exports."""
        return x.flatten(1)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """With torch's `args` and `kwargs`. `forward` then prepares its graph afresh."""
        _LAST_PREPARED.pop(self, None)
        load = super().load_state_dict if self.module is self else self.module.load_state_dict
        return load(*args, **kwargs)


class _Adapter(LinkPredictor):
    """Answers with a plain module's own members where it has them, and names weights as it does."""

    MEMBERS = (
        *("embed", "score", "prepare", "reads_edges", "hops", "is_thread_safe", "training_scores"),
        *("softmax_loss", "score_relations", "penalty", "extra_loss", "optimizers"),
        *("learned_state", "vectors", "state_dict", "named_modules"),
    )

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.adapted = module
        own = {name: getattr(module, name, None) for name in self.MEMBERS}
        # A likely name for a table, which is then not the hook.
        if isinstance(own["vectors"], nn.Module | Tensor):
            del own["vectors"]
        vars(self).update({name: member for name, member in own.items() if member is not None})

    @property
    def module(self) -> nn.Module:
        return self.adapted


def as_link_predictor(model: object) -> LinkPredictor:
    """A `LinkPredictor` that shares its weights, and their names, with `model`.

    Args:
        model: A `LinkPredictor`, which is returned as it is, or any `nn.Module` with `embed`,
            `score` and as many of the optional members as it likes.
    """
    if isinstance(model, LinkPredictor):
        return model
    if not (isinstance(model, nn.Module) and hasattr(model, "embed") and hasattr(model, "score")):
        raise InputError(
            f"{type(model).__name__} is not a link predictor. A model is a torch.nn.Module with "
            "the methods embed(graph) and score(x, entity, relation, candidates=None)."
        )
    return _Adapter(model)


def prepared(model: nn.Module, flat: Data) -> Data:
    """A copy of `flat` after `model.prepare`, ready for `embed`; or `flat`, if it is one."""
    if "is_prepared" not in flat:
        # Tensors made in inference mode could not be trained on later.
        with torch.inference_mode(False), torch.no_grad():
            flat = copy.copy(as_link_predictor(model).prepare(copy.copy(flat)))
        flat.is_prepared = True
    return flat


class _Preparation:
    """A prepared graph, which serves for other edges too unless `prepare` wrote to those."""

    def __init__(self, model: nn.Module, flat: Data) -> None:
        # The copy keeps the attributes alive, so that no other object can get their ids.
        self.given, self.ready = copy.copy(flat), prepared(model, flat)
        edges = {name: value for name, value in self.ready.items() if name.startswith("edge_")}
        is_untouched = all(name in flat and flat[name] is value for name, value in edges.items())
        self.swapped = [*edges] if is_untouched else []
        self.stamps = self._stamps(flat)

    def serves(self, flat: Data) -> bool:
        return self._stamps(flat) == self.stamps

    def with_edges_of(self, flat: Data) -> Data:
        return copy.copy(self.ready).update({name: flat[name] for name in self.swapped})

    def _stamps(self, flat: Data) -> dict[str, Any]:
        """Each differs for another object, and for a tensor that was written to."""
        return {
            name: name in self.swapped
            or (id(x), isinstance(x, Tensor) and not x.is_inference() and x._version)
            for name, x in flat.items()
        }
