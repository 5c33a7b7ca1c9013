"""A link predictor made of an entity encoder, any number of layers, and a scorer."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.nn import Scorer
from mmkg.training.link_predictor import prepared


class Pipeline(nn.Module):
    """x = encoder(graph), then x = layer(x, edge_index, edge_type) for each layer."""

    def __init__(self, encoder: nn.Module, layers: Sequence[nn.Module], scorer: Scorer) -> None:
        super().__init__()
        self.encoder = encoder
        self.layers = nn.ModuleList(layers)
        self.scorer = scorer
        self.reads_edges = bool(layers) or getattr(encoder, "reads_edges", True)
        self.hops = len(layers)
        # Of our own scorers we know that scoring changes no state.
        self.is_thread_safe = (
            type(self) is Pipeline and type(scorer).__module__ == Scorer.__module__
        )

    def prepare(self, graph: Data) -> Data:
        return prepared(self.encoder, graph)

    def embed(self, graph: Data) -> Tensor:
        x = self.encoder(graph)
        for layer in self.layers:
            x = layer(x, graph.edge_index, graph.edge_type)
        return x

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        return self.scorer(x, entity, relation, candidates)

    def softmax_loss(
        self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor, correction: Tensor
    ) -> Tensor | None:
        if type(self).score is not Pipeline.score:
            return None
        return self.scorer.softmax_loss(x, entity, relation, answer, correction)

    def score_relations(self, x: Tensor, entity: Tensor, answer: Tensor) -> Tensor | None:
        return self.scorer.score_relations(x.index_select(0, entity), x.index_select(0, answer))

    def penalty(self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor) -> Tensor:
        return self.scorer.penalty(x, entity, relation, answer)


class Residual(nn.Module):
    """x + dropout(tanh(layer(x))): a graph layer that adds to what an entity already knows."""

    def __init__(self, layer: nn.Module, dropout: float = 0.1) -> None:
        super().__init__()
        self.layer = layer
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        return x + self.dropout(self.layer(x, edge_index, edge_type).tanh())


class Normalised(nn.Module):
    """dropout(tanh(BatchNorm(layer(x)))): a graph layer as SACN stacks them."""

    def __init__(self, layer: nn.Module, channels: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.layer = layer
        self.norm = nn.BatchNorm1d(channels)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        return self.dropout(self.norm(self.layer(x, edge_index, edge_type)).tanh())
