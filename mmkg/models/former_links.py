"""A former over a graph's entities: MKGformer's link prediction, and MarT's first stage."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.encoders.attach import EncoderSettings
from mmkg.errors import InputError
from mmkg.former import Former, FormerSettings, PromptInput, Towers
from mmkg.former.adapters import tower_optimizer
from mmkg.former.pretrained import load_towers
from mmkg.former.shortcut import Shortcut
from mmkg.former.towers import NO_WORD
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.graph.modalities import NAME, PICTURE_TOKENS
from mmkg.graph.nodes import keeping
from mmkg.models.frozen_features import FrozenFeatures
from mmkg.nn import EntityStore
from mmkg.training import LinkPredictor, TrainingSettings
from mmkg.training.optimizers import Optimizers, tables_and_rest

PICTURE_SCALE = 0.03


class FormerLinks(LinkPredictor):
    """MKGformer's link prediction: a `Former` fills the blank in (entity, relation, [MASK]).

    An entity's token is its text's feature, plus maps of its other features and of a small code
    of its own. The same token stands in prompts and is predicted for blanks.

    Args:
        graph: Encoded, and with `picture_tokens=True` if pictures are read.
        modalities: Those to read.
        settings: The backbone, adapter and cues.
        blueprint: That of stored `Towers`. They are then built empty, for `load_state_dict`.
    """

    reads_edges = False
    picture_share: float | None = None
    """In training, the share of entities that appear as a bare picture; the others then appear
    without theirs. By default each appears with all that it has."""
    anonymity = 0.0
    """With a `picture_share`, the share of those others that appear as a bare text."""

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
        self.former = Former(towers, graph.num_query_relations, settings)
        width = self.former.width
        self.text: nn.Module | None = None
        if "text" in modalities:
            own = nodes.x_text.size(1)
            self.text = nn.Identity() if own == width else nn.Linear(own, width, bias=False)
        self.features = FrozenFeatures(graph, {*modalities} - {"text"}, settings.picture_rank)
        self.projections = self.features.linear_maps(width)
        self.has_codes = "structure" in modalities
        self.codes = EntityStore(nodes.num_nodes, settings.entity_rank + 1, 0.01)
        self.decode = nn.Linear(settings.entity_rank, width, bias=False)
        nn.init.orthogonal_(self.decode.weight)
        self.shortcut = Shortcut(width, graph.num_query_relations) if settings.shortcut else None
        self._picture_shape = (0, 0)
        if towers.vision_shape:
            self._picture_shape = tuple(nodes[PICTURE_TOKENS].shape[1:])

    def prepare(self, flat: Data) -> Data:
        """The graph with its features whitened and its texts' first word pieces as `words`."""
        flat = self.features(flat)
        most = self.former.settings.prompt_words if self.text else 0
        flat.words = self.former.towers.tokenize(flat.texts, most)
        return flat

    def tokens(self, flat: Data) -> tuple[Tensor, Tensor]:
        """Each prepared node's token `[N, width]`, and its bias as an answer `[N]`."""
        code = self.codes(flat.n_id) * (flat.has_structure & self.has_codes).unsqueeze(1)
        token = self.decode(code[:, 1:])
        if self.text:
            text, weight = flat.x_text, self.former.settings.name_weight
            if weight and NAME in flat:
                text = F.normalize(text + weight * flat[NAME])
            token = token + self.text(text) * flat.has_text.unsqueeze(1)
        for name, project in self.projections.items():
            scale = PICTURE_SCALE * flat[self.features.mask_names[name]].unsqueeze(1)
            token = token + scale * project(flat[name])
        return token, code[:, 0]

    def prompt_input(self, flat: Data, pictured: Tensor) -> PromptInput:
        """How prepared nodes enter a prompt. Only those in `pictured` `[N]` bring a picture."""
        words = flat.words.where(flat.has_text.unsqueeze(1), NO_WORD) if self.text else flat.words
        token = self.tokens(flat)[0]
        if not self.former.towers.vision_shape:
            return PromptInput(token, words, token.new_zeros(len(token), 0, 0), pictured & False)
        return PromptInput(token, words, flat[PICTURE_TOKENS], pictured & flat.has_image)

    def visible(self, flat: Data) -> tuple[Data, Tensor]:
        """What prepared nodes show of themselves as inputs, and which `[N]` bring a picture."""
        if not self.training or self.picture_share is None:
            return flat, torch.ones_like(flat.has_structure)
        none = torch.zeros_like(flat.has_structure)
        has_image, has_text = (flat.get(mask, none) for mask in ("has_image", "has_text"))
        draws = torch.rand(2, len(none), device=none.device)
        pictured = has_image & (draws[0] < self.picture_share)
        bare = has_text & ~pictured & (draws[1] < self.anonymity)
        return keeping(copy.copy(flat), ~pictured & ~bare, ~pictured, ~bare), pictured

    def embed(self, flat: Data) -> Tensor:
        """A row holds all that a prompt needs of its entity, so that `score` needs no graph."""
        token, bias = self.tokens(flat)
        fields = token, bias, *self.prompt_input(*self.visible(flat))
        return torch.cat([field.reshape(len(token), field[0].numel()) for field in fields], 1)

    def score(
        self, x: Tensor, entity: Tensor, relation: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """Logits `[Q, C]`: the blank's state times each candidate's token, plus its bias."""
        known = self._unpacked(x[entity])
        candidates = torch.arange(len(x), device=x.device) if candidates is None else candidates
        answers = x[:, : self.former.width + 1][candidates]
        return self.logits(
            self.former.ask_entity(known, relation),
            known.token,
            F.one_hot(relation, self.former.relations.num_embeddings).to(x.dtype),
            (answers[:, :-1], answers[:, -1]),
            entity[:, None] == candidates,
        )

    def logits(
        self,
        blank: Tensor,
        known: Tensor,
        chances: Tensor,
        answers: tuple[Tensor, Tensor],
        is_known: Tensor,
    ) -> Tensor:
        """`[Q, C]`, for a prompt of any kind.

        Args:
            blank: Its blank's state, `[Q, width]`.
            known: The token of the entity that it asks about, `[Q, width]`.
            chances: Those of the relations, `[Q, relations]`.
            answers: The candidates' `tokens`.
            is_known: Whether a candidate is that entity, `[Q, C]`.
        """
        if not self.shortcut:
            return blank @ answers[0].T + answers[1]
        state, self_score = self.shortcut(known, chances, blank)
        return answer_logits(state, *answers, self_score, is_known)

    def score_relations(self, x: Tensor, entity: Tensor, answer: Tensor) -> Tensor:
        """Logits `[Q, relations]` for the blank in (entity, [MASK], answer)."""
        state = self.former.ask_relation(self._unpacked(x[entity]), self._unpacked(x[answer]))
        return state @ self.former.relations.weight.T

    def vectors(self, x: Tensor) -> Tensor:
        """The entities' tokens `[N, width]`."""
        return x[:, : self.former.width]

    def extra_loss(self, flat: Data, x: Tensor) -> Tensor | float:
        """The adapters' regulariser."""
        return self.former.regulariser()

    def optimizers(self, settings: TrainingSettings) -> Optimizers:
        """Adam for new tables, AdamW for other new weights, and the adapter's own."""
        towers, rate = self.former.towers, settings.dense_learning_rate
        pretrained = {id(weights) for weights in towers.parameters()}
        tables, dense = (
            [weights for weights in group if id(weights) not in pretrained]
            for group in tables_and_rest(self)
        )
        found = {
            "tables": torch.optim.Adam(tables, settings.learning_rate, fused=True),
            "dense": torch.optim.AdamW(dense, rate, fused=True),
            "towers": tower_optimizer(towers, self.former.settings, rate),
        }
        return {name: optimizer for name, optimizer in found.items() if optimizer}

    def freeze_tokens(self) -> None:
        """Keep the tokens and the shortcut's maps as `token_epochs` left them. A step of the towers
        has so few facts that it would undo more than it adds."""
        if self.former.settings.token_epochs:
            for part in self._token_parts():
                part.requires_grad_(False)

    def learned_state(self) -> dict[str, Tensor]:
        """The state dict less the frozen towers, which no checkpoint needs to repeat."""
        whole = self.former.settings.adapter == "full"
        return {
            name: tensor
            for name, tensor in self.state_dict().items()
            if whole or ".towers." not in name or "lora_" in name
        }

    def parameter_counts(self) -> dict[str, int]:
        """How many weights the backbone has, how many in it learn, and how many learn in all."""

        def trained(module: nn.Module) -> int:
            return sum(weights.numel() for weights in module.parameters() if weights.requires_grad)

        tokens = (weights for part in self._token_parts() for weights in part.parameters())
        return {
            "backbone": self.former.pretrained_parameters,
            "trained_in_backbone": trained(self.former.towers),
            "trained": trained(self) + sum(w.numel() for w in tokens if not w.requires_grad),
        }

    def _token_parts(self) -> list[nn.Module]:
        maps = self.shortcut and self.shortcut.relations
        return [p for p in (self.codes, self.decode, self.text, self.projections, maps) if p]

    def _unpacked(self, rows: Tensor) -> PromptInput:
        width, shape = self.former.width, self._picture_shape
        token, rest = rows[:, width + 1 :].tensor_split([width], 1)
        words, picture, has_picture = rest.tensor_split([-1 - shape[0] * shape[1], -1], 1)
        return PromptInput(
            token, words.long(), picture.reshape(len(rows), *shape), has_picture[:, 0] > 0
        )


def answer_logits(
    state: Tensor, tokens: Tensor, bias: Tensor, self_score: Tensor, is_known: Tensor
) -> Tensor:
    """[Q, C], from what a `Shortcut` gave."""
    return torch.where(is_known, self_score, state @ tokens.T + bias)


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
