"""A trained link predictor, ready to score queries."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.training.link_predictor import LinkPredictor, prepared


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
        self.is_thread_safe = getattr(model, "is_thread_safe", False)

    @torch.no_grad()
    def __call__(self, entity: Tensor, relation: Tensor) -> Tensor:
        trained = relation < self.num_relations
        scores = self.model.score(self.x, entity, relation * trained)
        # Nothing is known of a relation without training facts, so all its candidates tie.
        return scores if trained.all() else scores.where(trained.unsqueeze(1), 0)

    @torch.no_grad()
    def for_new_entities(self, nodes: Data, relation: Tensor) -> Tensor:
        """Scores of all entities as answers for things outside the graph, one query each."""
        model: Any = self.model
        x = torch.cat([self.x, model.embed(prepared(model, nodes))])
        askers = torch.arange(len(self.x), len(x), device=self.device)
        return self.model.score(x, askers, relation)[:, : len(self.x)]


class RelationRanker:
    """Scores every relation that has a training fact as the link from a head to a tail.

    It takes the model's `score_relations` if that was `learned`, and otherwise the score of each
    whole fact. Both are asked either way round.
    """

    PAIRS_PER_PASS = 16

    def __init__(self, ranker: Ranker, learned: bool) -> None:
        self.ranker = ranker
        self.learned = learned and hasattr(ranker.model, "score_relations")
        self.device = ranker.device

    @torch.no_grad()
    def __call__(self, head: Tensor, tail: Tensor) -> Tensor:
        return (self._one_way(head, tail, 0) + self._one_way(tail, head, 1)) / 2

    def _one_way(self, entity: Tensor, answer: Tensor, backwards: int) -> Tensor:
        model: Any = self.ranker.model
        x, known = self.ranker.x, self.ranker.num_relations
        if self.learned and (scores := model.score_relations(x, entity, answer)) is not None:
            return scores[:, backwards:known:2]
        relations = torch.arange(backwards, known, 2, device=self.device)
        parts = []
        for pairs in torch.stack([entity, answer]).split(self.PAIRS_PER_PASS, 1):
            askers, answers = pairs.contiguous()
            queries = askers.repeat_interleave(len(relations)), relations.repeat(len(askers))
            scores = model.score(x, *queries, answers).view(len(askers), len(relations), -1)
            parts.append(scores.diagonal(dim1=0, dim2=2).T)
        return torch.cat(parts)
