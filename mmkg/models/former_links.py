"""A former over a graph's entities: MKGformer's link prediction, and MarT's first stage."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.encoders.attach import EncoderSettings
from mmkg.errors import InputError
from mmkg.former import Former, FormerSettings, PromptInput, Towers
from mmkg.former.adapters import tower_optimizer
from mmkg.former.pretrained import load_towers
from mmkg.former.towers import NO_WORD
from mmkg.graph.knowledge_graph import ENTITY, PICTURE_TOKENS, KnowledgeGraph, count_query_relations
from mmkg.graph.nodes import keeping
from mmkg.models.frozen_features import FrozenFeatures
from mmkg.nn.tables import EntityStore
from mmkg.training.settings import TrainingSettings

PICTURE_RANK = 128
PICTURE_SCALE = 0.03


class FormerLinks(nn.Module):
    """An entity's token is its text's feature, plus maps of its other features and of a small code
    of its own. The same token stands in prompts and is predicted for blanks.

    With `blueprint` the towers are built empty, to be filled from a stored run.
    """

    reads_edges = False
    picture_share: float | None = None
    """In training, the share of entities that appear as a bare picture; the others then appear
    without theirs. By default each appears with all that it has."""

    def __init__(
        self,
        graph: KnowledgeGraph,
        modalities: Collection[str],
        settings: FormerSettings,
        blueprint: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        nodes = graph[ENTITY]
        towers = Towers(blueprint) if blueprint else _towers_for(graph, modalities, settings)
        self.blueprint = towers.blueprint
        self.former = Former(towers, count_query_relations(graph), settings)
        width = self.former.width
        self.text: nn.Module | None = None
        if "text" in modalities:
            own = nodes.x_text.size(1)
            self.text = nn.Identity() if own == width else nn.Linear(own, width, bias=False)
        self.features = FrozenFeatures(graph, {*modalities} - {"text"}, PICTURE_RANK)
        self.projections = nn.ModuleDict(
            {name: nn.Linear(size, width) for name, size in self.features.widths.items()}
        )
        self.has_codes = "structure" in modalities
        self.codes = EntityStore(nodes.num_nodes, settings.entity_rank + 1, 0.01)
        self.decode = nn.Linear(settings.entity_rank, width, bias=False)
        nn.init.orthogonal_(self.decode.weight)
        self._picture_shape = (0, 0)
        if towers.vision_shape:
            self._picture_shape = tuple(nodes[PICTURE_TOKENS].shape[1:])

    def prepare(self, graph: Data) -> Data:
        graph = self.features(graph)
        most = self.former.settings.prompt_words if self.text else 0
        graph.words = self.former.towers.tokenize(graph.texts, most)
        return graph

    def tokens(self, graph: Data) -> tuple[Tensor, Tensor]:
        """Each node's token [N, width], and its bias as an answer [N]."""
        code = self.codes(graph.n_id) * (graph.has_structure & self.has_codes).unsqueeze(1)
        token = self.decode(code[:, 1:])
        if self.text:
            token = token + self.text(graph.x_text) * graph.has_text.unsqueeze(1)
        for name, project in self.projections.items():
            scale = PICTURE_SCALE * graph[self.features.mask_names[name]].unsqueeze(1)
            token = token + scale * project(graph[name])
        return token, code[:, 0]

    def shown(self, graph: Data, pictured: Tensor) -> PromptInput:
        """The vision tower reads the pictures of the `pictured` nodes only."""
        words = (
            graph.words.where(graph.has_text.unsqueeze(1), NO_WORD) if self.text else graph.words
        )
        token = self.tokens(graph)[0]
        if not self.former.towers.vision_shape:
            return PromptInput(token, words, token.new_zeros(len(token), 0, 0), pictured & False)
        return PromptInput(token, words, graph[PICTURE_TOKENS], pictured & graph.has_image)

    def embed(self, graph: Data) -> Tensor:
        """A row holds all that a prompt needs of its entity, so that `score` needs no graph."""
        asking, pictured = graph, torch.ones_like(graph.has_structure)
        if self.training and self.picture_share is not None and "has_image" in graph:
            pictured = graph.has_image & (torch.rand_like(pictured.float()) < self.picture_share)
            asking = keeping(copy.copy(graph), ~pictured, ~pictured, graph.has_image)
        token, bias = self.tokens(graph)
        fields = token, bias, *self.shown(asking, pictured)
        return torch.cat([field.reshape(len(token), field[0].numel()) for field in fields], 1)

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        state = self.former.ask_entity(self._unpacked(x[entity]), relation)
        answers = x[:, : self.former.width + 1]
        answers = answers if candidates is None else answers[candidates]
        return state @ answers[:, :-1].T + answers[:, -1]

    def score_relations(self, x: Tensor, entity: Tensor, answer: Tensor) -> Tensor:
        state = self.former.ask_relation(self._unpacked(x[entity]), self._unpacked(x[answer]))
        return state @ self.former.relations.weight.T

    def vectors(self, x: Tensor) -> Tensor:
        return x[:, : self.former.width]

    def extra_loss(self, graph: Data, x: Tensor) -> Tensor | float:
        return self.former.regulariser()

    def optimizers(self, settings: TrainingSettings) -> dict[str, torch.optim.Optimizer]:
        towers, rate = self.former.towers, settings.dense_learning_rate
        pretrained = {id(weights) for weights in towers.parameters()}
        tables = {id(m.weight) for m in self.modules() if isinstance(m, nn.Embedding)}
        new = [weights for weights in self.parameters() if id(weights) not in pretrained]
        in_tables, dense = ([w for w in new if (id(w) in tables) == kind] for kind in (True, False))
        found = {
            "tables": torch.optim.Adam(in_tables, settings.learning_rate, fused=True),
            "dense": torch.optim.AdamW(dense, rate, fused=True),
            "towers": tower_optimizer(towers, self.former.settings, rate),
        }
        return {name: optimizer for name, optimizer in found.items() if optimizer}

    def learned_state(self) -> dict[str, Tensor]:
        """The state dict less the frozen towers, which no checkpoint needs to repeat."""
        whole = self.former.settings.adapter == "full"
        return {
            name: tensor
            for name, tensor in self.state_dict().items()
            if whole or ".towers." not in name or "lora_" in name
        }

    def parameter_counts(self) -> dict[str, int]:
        def trained(module: nn.Module) -> int:
            return sum(weights.numel() for weights in module.parameters() if weights.requires_grad)

        return {
            "backbone": self.former.pretrained_parameters,
            "trained_in_backbone": trained(self.former.towers),
            "trained": trained(self),
        }

    def _unpacked(self, rows: Tensor) -> PromptInput:
        width, shape = self.former.width, self._picture_shape
        token, rest = rows[:, width + 1 :].tensor_split([width], 1)
        words, picture, has_picture = rest.tensor_split([-1 - shape[0] * shape[1], -1], 1)
        return PromptInput(
            token, words.long(), picture.reshape(len(rows), *shape), has_picture[:, 0] > 0
        )


def _towers_for(
    graph: KnowledgeGraph, modalities: Collection[str], settings: FormerSettings
) -> Towers:
    encoders = EncoderSettings().updated(getattr(graph, "encoded_with", {}))
    sees = "image" in modalities
    if sees and PICTURE_TOKENS not in graph[ENTITY]:
        raise InputError(
            "A former reads the pictures' tokens, which these features lack. Encode the pictures "
            "with picture_tokens=true and pretrained_layers=true."
        )
    return load_towers(
        encoders.text_encoder,
        encoders.image_encoder if sees else None,
        encoders.coupled_layers,
        joint=settings.backbone == "flava",
        text_revision=encoders.text_revision,
        image_revision=encoders.image_revision,
    )
