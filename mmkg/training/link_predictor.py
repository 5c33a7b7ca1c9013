"""What the trainer and the evaluator ask of a model."""

from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.errors import InputError


@runtime_checkable
class LinkPredictor(Protocol):
    """An `nn.Module` with these two methods. `docs/composing.md` lists the optional ones."""

    def embed(self, graph: Data) -> Tensor:
        """A vector for each node of a flat graph (see `mmkg.graph.knowledge_graph.flatten`)."""

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """Scores [Q, C] of the candidates, or of every row of `x`, as answers to each query."""


def as_link_predictor(model: object) -> Any:
    if not (isinstance(model, nn.Module) and isinstance(model, LinkPredictor)):
        raise InputError(
            f"{type(model).__name__} is not a link predictor. A model is a torch.nn.Module with "
            "the methods embed(graph) and score(x, entity, relation, candidates=None)."
        )
    return model


def prepared(model: nn.Module, graph: Data) -> Data:
    """The graph after the model's one-off, frozen work on it."""
    prepare = getattr(model, "prepare", None)
    with torch.no_grad():
        return graph if prepare is None else prepare(graph)
