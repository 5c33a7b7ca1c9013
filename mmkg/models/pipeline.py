"""A link predictor made of an entity encoder, any number of layers, and a scorer."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.nn import Scorer
from mmkg.nn.graph_layers import apply_layer, count_hops, switch_off_caches
from mmkg.training import LinkPredictor


class Pipeline(LinkPredictor):
    """A link predictor made of an encoder, graph layers and a scorer.

    Args:
        encoder: Maps a flat graph to `[N, channels]`, as `EntityEncoder` does. It may have a
            `prepare` and a `reads_edges`, like a `LinkPredictor`.
        layers: Applied in order, each as `layer(x, edge_index, edge_type)` if it takes types and
            otherwise as `layer(x, edge_index)` or `layer(x)`. So PyG's fit as they are, except
            that `cached=True` is switched off.
        scorer: Gives the logits.
    """

    def __init__(self, encoder: nn.Module, layers: Sequence[nn.Module], scorer: Scorer) -> None:
        super().__init__()
        self.encoder = encoder
        self.layers = nn.ModuleList(layers)
        self.scorer = scorer
        self.reads_edges = bool(layers) or getattr(encoder, "reads_edges", True)
        self.hops = sum(max(1, count_hops(layer)) for layer in layers)
        switch_off_caches(self)
        # Of our own scorers we know that scoring changes no state.
        self.is_thread_safe = (
            type(self) is Pipeline and type(scorer).__module__ == Scorer.__module__
        )

    @torch.no_grad()
    def prepare(self, flat: Data) -> Data:
        """The encoder's `prepare`, if it has one."""
        prepare = getattr(self.encoder, "prepare", None)
        return flat if prepare is None else prepare(flat)

    def embed(self, flat: Data) -> Tensor:
        """The last layer's output `[N, channels]`."""
        x = self.encoder(flat)
        for layer in self.layers:
            x = apply_layer(layer, x, flat.edge_index, flat.edge_type)
        return x

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """The scorer's logits `[Q, C]`."""
        return self.scorer(x, entity, relation, candidates)

    def softmax_loss(
        self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor, correction: Tensor
    ) -> Tensor | None:
        """The scorer's cross-entropy under `correction`; None if a subclass has its own `score`."""
        if type(self).score is not Pipeline.score:
            return None
        return self.scorer.softmax_loss(x, entity, relation, answer, correction)

    def score_relations(self, x: Tensor, entity: Tensor, answer: Tensor) -> Tensor | None:
        """The scorer's logits `[Q, relations]`, if it has any."""
        return self.scorer.score_relations(x.index_select(0, entity), x.index_select(0, answer))

    def penalty(self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor) -> Tensor:
        """The scorer's N3 penalty."""
        return self.scorer.penalty(x, entity, relation, answer)


class Residual(nn.Module):
    """`x + dropout(tanh(layer(x)))`: a graph layer that adds to what an entity already knows.

    Args:
        layer: Any that a `Pipeline` takes, with as many channels out as in.
        dropout: The chance to zero a channel of what is added.
    """

    def __init__(self, layer: nn.Module, dropout: float = 0.1) -> None:
        super().__init__()
        self.layer = layer
        self.dropout = nn.Dropout(dropout)
        switch_off_caches(layer)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        """`x` `[N, channels]`, `edge_index` `[2, E]` and `edge_type` `[E]` to `[N, channels]`."""
        return x + self.dropout(apply_layer(self.layer, x, edge_index, edge_type).tanh())


class Normalised(nn.Module):
    """dropout(tanh(BatchNorm(layer(x)))): a graph layer as SACN stacks them."""

    def __init__(self, layer: nn.Module, channels: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.layer = layer
        self.norm = nn.BatchNorm1d(channels)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        return self.dropout(self.norm(apply_layer(self.layer, x, edge_index, edge_type)).tanh())
