"""The multimodal baselines of the MLSFF paper, over frozen features."""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.models.entity_encoder import FEATURE_SCALE
from mmkg.models.frozen_features import FrozenFeatures
from mmkg.nn import ComplEx, TransE
from mmkg.nn.tables import EntityStore

FEATURE_RANK = 256


class IKRL(nn.Module):
    """Xie et al. (2017). An entity has a structural vector e and a visual one,

        v = sum_i softmax(p_i . e) p_i

    over the projections p_i of its picture's pooled vector and regions; v = e without a picture.
    Training asks TransE of all four pairings of e and v. Ranking (UNION) uses [e; c v], [r; c r].
    """

    reads_edges = False

    def __init__(
        self, graph: KnowledgeGraph, channels: int, num_relations: int, picture_weight: float = 0.5
    ) -> None:
        super().__init__()
        self.picture_weight = picture_weight
        self.features = FrozenFeatures(graph, ["image"], FEATURE_RANK, as_tokens=True)
        widths = self.features.widths
        self.projections = nn.ModuleDict({n: nn.Linear(w, channels) for n, w in widths.items()})
        self.embedding = EntityStore(graph[ENTITY].num_nodes, channels)
        self.scorer = TransE(channels, num_relations)

    def prepare(self, graph: Data) -> Data:
        return self.features(graph)

    def embed(self, graph: Data) -> Tensor:
        """[entities, 2, channels]: e and v."""
        own = self.embedding(graph.n_id)
        views = [FEATURE_SCALE * project(graph[name]) for name, project in self.projections.items()]
        p = torch.cat(views, 1)
        visual = ((p * own.unsqueeze(1)).sum(2, keepdim=True).softmax(1) * p).sum(1)
        return torch.stack([own, visual.where(graph.has_image.unsqueeze(1), own)], 1)

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        structural, visual = (self.scorer(v, entity, relation, candidates) for v in x.unbind(1))
        return structural + self.picture_weight * visual

    def training_scores(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> list[Tensor]:
        return [
            self.scorer(answers, entity, relation, candidates, asking=askers)
            for askers in x.unbind(1)
            for answers in x.unbind(1)
        ]


class TransAE(nn.Module):
    """Wang et al. (2019). An autoencoder's code of an entity's features is its TransE vector, and
    the squared error of their reconstruction is added to the loss.

    An entity that has no feature at all gets an embedding in place of a code.
    """

    reads_edges = False

    def __init__(
        self, graph: KnowledgeGraph, channels: int, num_relations: int, modalities: Collection[str]
    ) -> None:
        super().__init__()
        self.features = FrozenFeatures(graph, modalities, FEATURE_RANK)
        widths, hidden = self.features.widths, 2 * channels
        self.encoders = nn.ModuleDict({n: nn.Linear(w, hidden) for n, w in widths.items()})
        self.merge = nn.Linear(len(widths) * hidden, channels)
        self.split = nn.Linear(channels, len(widths) * hidden)
        self.decoders = nn.ModuleDict({n: nn.Linear(hidden, w) for n, w in widths.items()})
        self.embedding = EntityStore(graph[ENTITY].num_nodes, channels)
        self.scorer = TransE(channels, num_relations)

    def prepare(self, graph: Data) -> Data:
        return self.features(graph)

    def embed(self, graph: Data) -> Tensor:
        masks = self._masks(graph)
        hidden = [encode(graph[n]).relu() * masks[n] for n, encode in self.encoders.items()]
        has_any = torch.stack(list(masks.values())).any(0)
        return self.merge(torch.cat(hidden, 1)).where(has_any, self.embedding(graph.n_id))

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        return self.scorer(x, entity, relation, candidates)

    def extra_loss(self, graph: Data, x: Tensor) -> Tensor:
        masks, parts = self._masks(graph), self.split(x).relu().chunk(len(self.decoders), 1)
        errors = [
            ((decode(hidden) - graph[name]) * masks[name]).square().mean()
            for (name, decode), hidden in zip(self.decoders.items(), parts, strict=True)
        ]
        return torch.stack(errors).sum()

    def _masks(self, graph: Data) -> dict[str, Tensor]:
        return {name: graph[mask].unsqueeze(1) for name, mask in self.features.mask_names.items()}


class RSME(nn.Module):
    """Wang et al. (2021), for a picture's pooled vector v:

        e = (1 - a) e_structure + a W v
        s = b ComplEx(e_h, r, e_t) + (1 - b) z_r cos(v_h, v_t)

    The forget gate z_r is 1 if ranking by that cosine puts the answers of the relation's training
    facts, on average, within the first `THRESHOLD` of the entities with a picture.
    """

    reads_edges = False
    A, B, THRESHOLD = 0.7, 0.5, 0.25
    MOST_FACTS, MOST_RIVALS = 20_000, 512
    gate: Tensor
    gate_is_set: Tensor

    def __init__(self, graph: KnowledgeGraph, channels: int, num_relations: int) -> None:
        super().__init__()
        self.channels = channels
        self.features = FrozenFeatures(graph, ["image"], FEATURE_RANK, as_tokens=True)
        self.project = nn.Linear(self.features.widths["x_image"], channels, bias=False)
        self.embedding = EntityStore(graph[ENTITY].num_nodes, channels)
        self.scorer = ComplEx(channels, num_relations)
        self.register_buffer("gate", torch.zeros(num_relations))
        self.register_buffer("gate_is_set", torch.tensor(False))

    def prepare(self, graph: Data) -> Data:
        graph = self.features(graph)
        if not self.gate_is_set:
            self._set_gate(graph)
        return graph

    def embed(self, graph: Data) -> Tensor:
        """e, followed by v at unit length."""
        picture = graph.x_image[:, 0]
        visual = FEATURE_SCALE * self.project(picture)
        fused = (1 - self.A) * self.embedding(graph.n_id) + self.A * visual
        return torch.cat([fused, F.normalize(picture)], 1)

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        fused, pictures = x[:, : self.channels], x[:, self.channels :]
        asked = pictures[entity] * ((1 - self.B) * self.gate[relation]).unsqueeze(1)
        answers = pictures if candidates is None else pictures[candidates]
        structural = self.scorer(fused, entity, relation, candidates)
        return torch.addmm(structural, asked.detach(), answers.detach().T, beta=self.B)

    def penalty(self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor) -> Tensor:
        return self.scorer.penalty(x[:, : self.channels], entity, relation, answer)

    def _set_gate(self, graph: Data) -> None:
        def sample(mask: Tensor, most: int) -> Tensor:
            rows = mask.nonzero().flatten()
            return rows[torch.randperm(len(rows))[:most].to(rows.device)]

        pictures = F.normalize(graph.x_image[:, 0])
        edges = sample(graph.has_image[graph.edge_index].all(0), self.MOST_FACTS)
        asker, answer = pictures[graph.edge_index[:, edges]]
        rivals = pictures[sample(graph.has_image & graph.has_structure, self.MOST_RIVALS)]
        ahead = (asker @ rivals.T > (asker * answer).sum(1, keepdim=True)).float().mean(1)
        mean = torch.ones_like(self.gate).scatter_reduce(
            0, graph.edge_type[edges], ahead, "mean", include_self=False
        )
        self.gate.copy_(mean < self.THRESHOLD)
        self.gate_is_set.fill_(True)
