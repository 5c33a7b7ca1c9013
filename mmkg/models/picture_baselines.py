"""The multimodal baselines of the MLSFF paper, over frozen features."""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.models.entity_encoder import FEATURE_SCALE
from mmkg.models.frozen_features import FrozenFeatures
from mmkg.models.settings import ModelSettings
from mmkg.nn import ComplEx, EntityStore, TransE
from mmkg.training import LinkPredictor

FEATURE_RANK = 256


class _Baseline(LinkPredictor):
    reads_edges = False
    features: FrozenFeatures

    def prepare(self, flat: Data) -> Data:
        return self.features(flat)


class IKRL(_Baseline):
    """Xie et al. (2017). An entity has a structural vector e and a visual one,

        v = sum_i softmax(p_i . e) p_i

    over the projections p_i of its picture's pooled vector and regions; v = e without a picture.
    Training asks TransE of all four pairings of e and v. Ranking (UNION) uses [e; c v], [r; c r].
    """

    def __init__(
        self, graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings
    ) -> None:
        super().__init__()
        channels, self.picture_weight = settings.rank, settings.picture_weight
        self.features = FrozenFeatures(graph, ["image"], FEATURE_RANK, as_tokens=True)
        self.projections = self.features.linear_maps(channels)
        self.embedding = EntityStore(graph[ENTITY].num_nodes, channels)
        self.scorer = TransE(channels, graph.num_query_relations)

    def embed(self, flat: Data) -> Tensor:
        """[entities, 2, channels]: e and v."""
        own = self.embedding(flat.n_id)
        views = [FEATURE_SCALE * project(flat[name]) for name, project in self.projections.items()]
        p = torch.cat(views, 1)
        visual = ((p * own.unsqueeze(1)).sum(2, keepdim=True).softmax(1) * p).sum(1)
        return torch.stack([own, visual.where(flat.has_image.unsqueeze(1), own)], 1)

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        structural, visual = (self.scorer(v, entity, relation, candidates) for v in x.unbind(1))
        return structural + self.picture_weight * visual

    def training_scores(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> list[Tensor]:
        return [
            self.scorer(answers, entity, relation, candidates, query_x=queries)
            for queries in x.unbind(1)
            for answers in x.unbind(1)
        ]


class TransAE(_Baseline):
    """Wang et al. (2019). An autoencoder's code of an entity's features is its TransE vector, and
    the squared error of their reconstruction is added to the loss.

    An entity that has no feature at all gets an embedding in place of a code.
    """

    def __init__(
        self, graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings
    ) -> None:
        super().__init__()
        channels = settings.rank
        self.features = FrozenFeatures(graph, modalities, FEATURE_RANK)
        widths, hidden = self.features.widths, 2 * channels
        self.encoders = self.features.linear_maps(hidden)
        self.merge = nn.Linear(len(widths) * hidden, channels)
        self.split = nn.Linear(channels, len(widths) * hidden)
        self.decoders = nn.ModuleDict({n: nn.Linear(hidden, w) for n, w in widths.items()})
        self.embedding = EntityStore(graph[ENTITY].num_nodes, channels)
        self.scorer = TransE(channels, graph.num_query_relations)

    def embed(self, flat: Data) -> Tensor:
        masks = self._masks(flat)
        hidden = [encode(flat[n]).relu() * masks[n] for n, encode in self.encoders.items()]
        has_any = torch.stack(list(masks.values())).any(0)
        return self.merge(torch.cat(hidden, 1)).where(has_any, self.embedding(flat.n_id))

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        return self.scorer(x, entity, relation, candidates)

    def extra_loss(self, flat: Data, x: Tensor) -> Tensor:
        masks, parts = self._masks(flat), self.split(x).relu().chunk(len(self.decoders), 1)
        errors = [
            ((decode(hidden) - flat[name]) * masks[name]).square().mean()
            for (name, decode), hidden in zip(self.decoders.items(), parts, strict=True)
        ]
        return torch.stack(errors).sum()

    def _masks(self, flat: Data) -> dict[str, Tensor]:
        return {name: flat[mask].unsqueeze(1) for name, mask in self.features.mask_names.items()}


class RSME(_Baseline):
    """Wang et al. (2021), for a picture's pooled vector v:

        e = (1 - a) e_structure + a W v
        s = b ComplEx(e_h, r, e_t) + (1 - b) z_r cos(v_h, v_t)

    The forget gate z_r is 1 if ranking by that cosine puts the answers of the relation's training
    facts, on average, within the first `THRESHOLD` of the entities with a picture.
    """

    A, B, THRESHOLD = 0.7, 0.5, 0.25
    MOST_FACTS, MOST_NEGATIVES = 20_000, 512
    gate: Tensor
    gate_is_set: Tensor

    def __init__(
        self, graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings
    ) -> None:
        super().__init__()
        self.channels = channels = 2 * settings.rank
        self.features = FrozenFeatures(graph, ["image"], FEATURE_RANK, as_tokens=True)
        self.project = nn.Linear(self.features.widths["x_image"], channels, bias=False)
        self.embedding = EntityStore(graph[ENTITY].num_nodes, channels)
        self.scorer = ComplEx(channels, graph.num_query_relations)
        self.register_buffer("gate", torch.zeros(graph.num_query_relations))
        self.register_buffer("gate_is_set", torch.tensor(False))

    def prepare(self, flat: Data) -> Data:
        if not self.gate_is_set:
            self._set_gate(self.features(self.features.to_fit_on(flat)))
        return self.features(flat)

    def embed(self, flat: Data) -> Tensor:
        """e, followed by v at unit length."""
        picture = flat.x_image[:, 0]
        visual = FEATURE_SCALE * self.project(picture)
        fused = (1 - self.A) * self.embedding(flat.n_id) + self.A * visual
        return torch.cat([fused, F.normalize(picture)], 1)

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        fused, pictures = x[:, : self.channels], x[:, self.channels :]
        queries = pictures[entity] * ((1 - self.B) * self.gate[relation]).unsqueeze(1)
        answers = pictures if candidates is None else pictures[candidates]
        structural = self.scorer(fused, entity, relation, candidates)
        return torch.addmm(structural, queries.detach(), answers.detach().T, beta=self.B)

    def penalty(self, x: Tensor, entity: Tensor, relation: Tensor, answer: Tensor) -> Tensor:
        return self.scorer.penalty(x[:, : self.channels], entity, relation, answer)

    def _set_gate(self, flat: Data) -> None:
        def sample(mask: Tensor, most: int) -> Tensor:
            rows = mask.nonzero().flatten()
            return rows[torch.randperm(len(rows))[:most].to(rows.device)]

        pictures = F.normalize(flat.x_image[:, 0])
        edges = sample(flat.has_image[flat.edge_index].all(0), self.MOST_FACTS)
        head, tail = pictures[flat.edge_index[:, edges]]
        negatives = pictures[sample(flat.has_image & flat.has_structure, self.MOST_NEGATIVES)]
        ahead = (head @ negatives.T > (head * tail).sum(1, keepdim=True)).float().mean(1)
        mean = torch.ones_like(self.gate).scatter_reduce(
            0, flat.edge_type[edges], ahead, "mean", include_self=False
        )
        self.gate.copy_(mean < self.THRESHOLD)
        self.gate_is_set.fill_(True)
