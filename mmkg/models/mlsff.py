"""MLSFF's entity vectors: frozen tokens, the irrelevance filter and the multimodal encoder."""

from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.graph.modalities import FEATURES
from mmkg.models.entity_encoder import FEATURE_SCALE
from mmkg.models.frozen_features import FrozenFeatures
from mmkg.models.pipeline import Pipeline
from mmkg.models.settings import ModelSettings
from mmkg.nn import DistMult, EntityStore, IrrelevanceFilter, MultimodalEncoder
from mmkg.training import TrainingSettings, fit_link_predictor

ENTITIES_PER_PASS = 2048


class TokenEncoder(nn.Module):
    """One code for each entity, from its text's and its picture's few cached tokens.

    Each token has a learned vector for its place. Those are all the text that an entity without
    one has, so that its picture is still attended to.
    """

    reads_edges = False

    def __init__(
        self, graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings
    ) -> None:
        super().__init__()
        channels = settings.channels
        self.features = FrozenFeatures(graph, {"text", "image"} & {*modalities}, channels, True)
        widths, nodes = self.features.widths, graph[ENTITY]
        self.projections = self.features.linear_maps(channels)
        tokens = {
            modality: sum(nodes[n][0].numel() // nodes[n].size(-1) for n in names if n in widths)
            for modality, names in FEATURES.items()
        }
        self.text_places = nn.Parameter(0.3 * torch.randn(max(1, tokens["text"]), channels))
        self.picture_places = nn.Parameter(0.3 * torch.randn(tokens["image"], channels))
        self.filter = IrrelevanceFilter(channels, settings.fusion) if tokens["image"] else None
        self.encoder = MultimodalEncoder(channels, settings.multimodal_layers, settings.dropout)

    def prepare(self, flat: Data) -> Data:
        return self.features(flat)

    def forward(self, flat: Data, rows: slice = slice(None)) -> Tensor:
        def projected(modality: str) -> Tensor:
            names = [name for name in FEATURES[modality] if name in self.projections]
            return torch.cat([self.projections[name](flat[name][rows]) for name in names], 1)

        tokens = self.text_places.expand(len(flat.n_id[rows]), -1, -1)
        if "x_text" in self.projections:
            tokens = tokens + projected("text") * flat.has_text[rows].view(-1, 1, 1)
        if self.filter:
            picture = projected("image") + self.picture_places
            tokens = self.filter(tokens, picture, flat.has_image[rows])
        return FEATURE_SCALE * self.encoder(tokens)


class MLSFFEncoder(nn.Module):
    """An entity's own embedding, if `structure` is among the modalities, plus a map of its code.

    With `multimodal_steps`, `tokens` is trained beforehand and run once, by `prepare`: it is too
    dear to run for every entity that a graph layer reads at every step.
    """

    reads_edges = False

    def __init__(
        self, graph: KnowledgeGraph, modalities: Collection[str], settings: ModelSettings
    ) -> None:
        super().__init__()
        count, channels = graph[ENTITY].num_nodes, settings.channels
        self.tokens = TokenEncoder(graph, modalities, settings)
        self.cached = settings.multimodal_steps > 0
        self.structure_dropout = settings.structure_dropout
        self.embedding = EntityStore(count, channels) if "structure" in modalities else None
        self.project = nn.Linear(channels, channels)

    def prepare(self, flat: Data) -> Data:
        flat = self.tokens.prepare(flat)
        if self.cached:
            self.tokens.eval().requires_grad_(False)
            starts = range(0, flat.num_nodes, ENTITIES_PER_PASS)
            passes = (slice(start, start + ENTITIES_PER_PASS) for start in starts)
            flat.x_code = torch.cat([self.tokens(flat, rows) for rows in passes])
            for name in self.tokens.features:
                del flat[name]
        return flat

    def forward(self, flat: Data) -> Tensor:
        x = self.project(flat.x_code if self.cached else self.tokens(flat))
        if self.embedding is None:
            return x
        has_own = flat.has_structure
        if self.training:
            has_own = has_own & (torch.rand_like(x[:, 0]) * flat.degree >= self.structure_dropout)
        return torch.addcmul(x, self.embedding(flat.n_id), has_own.unsqueeze(1).to(x.dtype))


def pretrain_tokens(model: nn.Module, flat: Data, settings: TrainingSettings, steps: int) -> None:
    """If the model caches its codes, train them: for link prediction, under a plain scorer."""
    encoder = getattr(model, "encoder", None)
    if not (isinstance(encoder, MLSFFEncoder) and encoder.cached):
        return
    scorer = DistMult(encoder.project.in_features, flat.num_query_relations)
    alone = Pipeline(encoder.tokens, [], scorer).to(flat.n_id.device)
    own = TrainingSettings(
        seed=settings.seed,
        time_limit=settings.time_limit,
        max_epochs=steps,
        max_steps=steps,
        batch_size=min(settings.batch_size, 256),
        negatives=128,
        learning_rate=0.3,
        dense_learning_rate=0.001,
        n3=0,
        warmup_steps=steps // 20,
    )
    # No validation: each would run the encoder over all entities, and only the end is kept.
    fit_link_predictor(alone, flat, own, label="Training the multimodal encoder")
