"""From some training facts to what a model sees of them."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import as_queries
from mmkg.graph.nodes import node_tensors
from mmkg.training.neighbours import NeighbourSampler
from mmkg.training.settings import TrainingSettings


@dataclass
class Batch:
    """`entity` and `candidates` are rows of `graph`; `answer_column` is a place in `candidates`."""

    graph: Data
    entity: Tensor
    relation: Tensor
    answer: Tensor
    answer_column: Tensor
    candidates: Tensor | None
    """None for every row of the graph."""
    correction: Tensor
    """For each candidate, -log of its chance to be drawn."""
    kept_rows: int | None = None
    """The rows after these are there only as neighbours."""
    labels: Tensor | None = None
    """For the binary loss: [queries, candidates], 1 for every training answer."""


class BatchMaker:
    """Asks each fact both ways, against the batch's own entities and some drawn at random.

    Only entities with a training fact are candidates: a model would learn that the others are never
    an answer, which is the opposite of the truth.
    """

    def __init__(self, graph: Data, model: nn.Module, settings: TrainingSettings) -> None:
        batch_size, negatives = settings.batch_size, settings.negatives
        self.graph = graph
        self.reads_edges = getattr(model, "reads_edges", True)
        hops = getattr(model, "hops", 0) if settings.neighbours else 0
        self.sampler = NeighbourSampler(graph, settings.neighbours, hops) if hops else None
        forward = graph.edge_type % 2 == 0
        head, tail = graph.edge_index[:, forward]
        self.facts = torch.stack([head, graph.edge_type[forward] // 2, tail], 1)
        self.pool = graph.has_structure.nonzero().flatten()
        self.answers = None
        if settings.loss == "binary":
            self.answers = KnownAnswers(self.facts.cpu(), self.facts.device)
        self.negatives = negatives if 0 < negatives < len(self.pool) else 0

        share = torch.bincount(graph.edge_index[0], minlength=graph.num_nodes) / len(self.facts)
        absent = (1 - share.double()).clamp(min=0) ** batch_size
        undrawn = 1 - self.negatives / len(self.pool) if self.negatives else 0
        self.correction = -torch.log1p(-absent * undrawn).float()
        self.node_data = node_tensors(graph)

    def __call__(self, rows: Tensor) -> Batch:
        entity, relation, answer = as_queries(self.facts[rows]).T.contiguous()
        candidates = self.pool
        if self.negatives:
            drawn = self.pool[torch.randperm(len(self.pool))[: self.negatives].to(rows.device)]
            candidates = torch.cat([answer, drawn]).unique()
        correction = self.correction[candidates]
        column = torch.searchsorted(candidates, answer)

        labels = None
        if self.answers:
            labels = correction.new_zeros(len(entity), self.graph.num_nodes)
            labels[self.answers.of(entity, relation)] = 1
            labels = labels[:, candidates]

        if self.reads_edges and not self.sampler:
            some = None if len(candidates) == self.graph.num_nodes else candidates
            graph = self._without(rows)
            return Batch(graph, entity, relation, answer, column, some, correction, None, labels)

        nodes, edges = candidates, {}
        if self.sampler:
            nodes, edges["edge_index"], edges["edge_type"] = self.sampler(candidates, rows)
        on_nodes = {name: x.index_select(0, nodes) for name, x in self.node_data.items()}
        graph = Data(num_nodes=len(nodes), **on_nodes, **edges)
        entity = torch.searchsorted(candidates, entity)
        kept_rows = len(candidates) if self.sampler else None
        return Batch(graph, entity, relation, column, column, None, correction, kept_rows, labels)

    def _without(self, rows: Tensor) -> Data:
        """The graph less these facts and their inverses, which would give the answers away."""
        keep = torch.ones(len(self.facts), dtype=torch.bool, device=rows.device)
        keep[rows] = False
        keep = keep.repeat(2)
        graph = copy.copy(self.graph)
        graph.edge_index, graph.edge_type = graph.edge_index[:, keep], graph.edge_type[keep]
        return graph
