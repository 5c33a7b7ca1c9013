"""What the trainer and the evaluator ask of a model."""

from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.errors import InputError


@runtime_checkable
class LinkPredictor(Protocol):
    """An `nn.Module` with these two methods. `docs/composing.md` lists the optional ones."""

    def embed(self, graph: Data) -> Tensor:
        """A vector for each node of a flat graph (see `mmkg.graph.mkg.flatten`)."""

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """Scores [Q, C] of the candidates, or of every row of `x`, as answers to each query."""


def require_link_predictor(model: object) -> None:
    if not (isinstance(model, nn.Module) and isinstance(model, LinkPredictor)):
        raise InputError(
            f"{type(model).__name__} is not a link predictor. A model is a torch.nn.Module with "
            "the methods embed(graph) and score(x, entity, relation, candidates=None)."
        )


def prepared(model: nn.Module, graph: Data) -> Data:
    """The graph after the model's one-off, frozen work on it."""
    prepare = getattr(model, "prepare", None)
    with torch.no_grad():
        return graph if prepare is None else prepare(graph)


class Ranker:
    """A model at rest: it has embedded the graph once, and scores queries against all entities."""

    def __init__(self, model: nn.Module, graph: Data) -> None:
        assert isinstance(model, LinkPredictor)
        model.eval()
        self.model = model
        self.num_relations: int = graph.num_query_relations
        with torch.no_grad():
            self.x = model.embed(graph)
        self.device = graph.n_id.device

    @torch.no_grad()
    def __call__(self, entity: Tensor, relation: Tensor) -> Tensor:
        trained = relation < self.num_relations
        scores = self.model.score(self.x, entity, relation * trained)
        # Nothing is known of a relation without training facts, so all its candidates tie.
        return scores if trained.all() else scores.where(trained.unsqueeze(1), 0)
