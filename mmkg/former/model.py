"""A masked language model whose blanks are entities and relations."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.errors import InputError
from mmkg.former.adapters import adapt, squared_updates
from mmkg.former.backbones import BACKBONES, Pictures, Text
from mmkg.former.block import MASKED, key_bias
from mmkg.former.cues import CueLayer
from mmkg.former.prompts import EXAMPLE, QUESTION, SHARED, Prompt, PromptInput
from mmkg.former.settings import FormerSettings
from mmkg.former.towers import NO_WORD, Towers
from mmkg.runtime.device import quick_layers

TOKEN_SCALE = 0.02
MOST_INPUTS = 3
# Logits of how far the example attends to the question, and the question to the example.
INITIAL_GATES = (-2.0, 2.0)


class AnalogyStates(NamedTuple):
    """[B, width] each, after the prediction head's transform."""

    answer: Tensor
    example_head: Tensor
    example_relation: Tensor
    question: Tensor
    question_relation: Tensor


class Former(nn.Module):
    """A masked language model over prompts with pictures (MKGformer; R-MKG, §3.2).

    Each method gives the state of a prompt's blank. That state times a token is the token's logit.

    Args:
        towers: The pretrained layers. They get adapters (R-MKG, equations 7 to 9) in place.
        num_relations: Twice the graph's, as each is asked both ways.
        settings: The backbone, adapter and cues.
    """

    def __init__(self, towers: Towers, num_relations: int, settings: FormerSettings) -> None:
        super().__init__()
        self.settings = settings
        self.width = width = towers.text_shape.width
        self.pretrained_parameters = sum(weights.numel() for weights in towers.parameters())
        self.longest_example = 7 + 2 * (settings.cues + settings.prompt_words)
        longest = self.longest_example + 6 + 2 * settings.cues + settings.prompt_words
        if longest > towers.positions.num_embeddings:
            raise InputError(
                f"A prompt could have {longest} tokens, and the text encoder takes "
                f"{towers.positions.num_embeddings}. Lower prompt_words."
            )
        self.backbone = BACKBONES[settings.backbone](towers)
        vision = towers.vision_shape
        widths = {"text": width, "image": vision.width} if vision else {"text": width}
        self.cues = nn.ModuleDict(
            {name: CueLayer(w, width, settings.cues) for name, w in widths.items() if settings.cues}
        )
        if settings.cues and settings.pair_cue:
            self.cues["pair"] = CueLayer(3 * width, width, 1)
        self.picture_places = _table(torch.zeros(MOST_INPUTS, vision.width if vision else 0))
        self.relations = _table(TOKEN_SCALE * torch.randn(num_relations, width))
        self.unnamed_relation = _table(torch.zeros(1, width))
        self.gates = _table(torch.tensor([INITIAL_GATES]))
        last_width = towers.joint_start.size(2) if len(towers.joint) else width
        transform = nn.Linear(last_width, width)
        nn.init.eye_(transform.weight)
        nn.init.zeros_(transform.bias)
        self.head = nn.Sequential(transform, nn.GELU(), nn.LayerNorm(width))
        self.towers = adapt(towers, settings)

    def ask_entity(self, known: PromptInput, relation: Tensor) -> Tensor:
        """The blank `[B, width]` of `[CLS] cues known [SEP] relation [SEP] [MASK] [SEP]`."""
        prompt = self._opening([known])
        self._append(prompt, known)
        self._append(prompt, self.relations(relation))
        return self._encode(prompt, [known], [self._append(prompt, self.towers.special("mask"))])[0]

    def ask_relation(self, head: PromptInput, tail: PromptInput) -> Tensor:
        """The blank `[B, width]` of `[CLS] cues head [SEP] [MASK] [SEP] tail [SEP]`."""
        prompt = self._opening([head, tail])
        _, blank, _ = (self._append(prompt, x) for x in (head, self.towers.special("mask"), tail))
        return self._encode(prompt, [head, tail], [blank])[0]

    def ask_analogy(self, a: PromptInput, b: PromptInput, c: PromptInput) -> AnalogyStates:
        """The states, `[B, width]` each, of the blank, `a`, `c` and both `[R]` in this prompt:

        `[CLS] cues a [SEP] [R] [SEP] b [SEP] | cues c [SEP] [R] [SEP] [MASK] [SEP]`

        The gates stand between its two segments, and between their pictures. Where one is shut,
        nothing passes. With `gate_scope="text"`, as in MarT's code, the segments share `[CLS]`,
        one set of cues and the pictures.
        """
        relation, apart = self.unnamed_relation.weight[0], self.settings.gate_scope == "all"
        prompt = self._opening([a, b], EXAMPLE) if apart else self._opening([a, b, c])
        cue = self.pair_cue(a.token, b.token) if "pair" in self.cues else 0.0
        prompt.segment = EXAMPLE
        example = [self._append(prompt, x) for x in (a, relation + cue, b)]
        relation = relation + self.gates.weight[0, 1].sigmoid() * cue
        prompt.segment = QUESTION
        if apart:
            self._add_cues(prompt, [c], 2)
        *question, blank = (
            self._append(prompt, x) for x in (c, relation, self.towers.special("mask"))
        )
        marks, owners = [blank, *example[:2], *question], [EXAMPLE, EXAMPLE, QUESTION]
        return AnalogyStates(*self._encode(prompt, [a, b, c], marks, owners if apart else None))

    def pair_cue(self, a: Tensor, b: Tensor) -> Tensor:
        """The cue `[B, width]` for two tokens, `a` and `b`. It is added to the example's `[R]`
        and, as far as the gate is open, to the question's."""
        a, b = (F.layer_norm(token, (self.width,)) for token in (a, b))
        pair = torch.cat([a, b, a * b], 1).unsqueeze(1)
        return self.cues["pair"](pair, torch.ones_like(pair[..., 0], dtype=torch.bool))[:, 0]

    def regulariser(self) -> Tensor | float:
        """`frobenius` times the sum of `||BA||_F^2` over the adapters (R-MKG, equation 10)."""
        weight = self.settings.frobenius
        return weight * squared_updates(self.towers) if weight else 0.0

    def _opening(self, inputs: Sequence[PromptInput], segment: int = SHARED) -> Prompt:
        prompt = Prompt(len(inputs[0].token), segment)
        prompt.add(self.towers.special("cls"))
        self._add_cues(prompt, inputs)
        return prompt

    def _add_cues(self, prompt: Prompt, inputs: Sequence[PromptInput], first: int = 0) -> None:
        if "text" in self.cues:
            tokens, mask = self._words(torch.cat([own.words for own in inputs], 1))
            prompt.add(self.cues["text"](tokens, mask), mask.any(1, keepdim=True))
        if "image" in self.cues:
            tokens, mask = self._patches(inputs, first)
            cues = self.cues["image"](F.layer_norm(tokens, tokens.shape[2:]), mask)
            prompt.add(cues, mask.any(1, keepdim=True))

    def _append(self, prompt: Prompt, piece: PromptInput | Tensor) -> int:
        mark = prompt.add(piece.token if isinstance(piece, PromptInput) else piece)
        if isinstance(piece, PromptInput):
            prompt.add(*self._words(piece.words))
        prompt.add(self.towers.special("sep"))
        return mark

    def _words(self, words: Tensor) -> tuple[Tensor, Tensor]:
        return self.towers.words(words.clamp(min=0)), words != NO_WORD

    def _patches(self, inputs: Sequence[PromptInput], first: int = 0) -> tuple[Tensor, Tensor]:
        """`first` is the place of the first of these `inputs` in their prompt."""
        places = zip(inputs, self.picture_places.weight[first:], strict=False)
        masks = [own.has_picture[:, None].expand(own.picture.shape[:2]) for own in inputs]
        return torch.cat([own.picture + place for own, place in places], 1), torch.cat(masks, 1)

    def _encode(
        self,
        prompt: Prompt,
        inputs: Sequence[PromptInput],
        marks: list[int],
        owners: list[int] | None = None,
    ) -> list[Tensor]:
        """`owners` are the segments of the inputs' pictures, if the gates cover those."""
        towers = self.towers
        tokens, mask, segments, places = prompt.laid_out()
        in_question = segments == QUESTION
        position = torch.arange(mask.size(1), device=mask.device)
        if owners:
            # Or the question's positions would tell how long the example is.
            position = position.where(
                ~in_question, self.longest_example + in_question.cumsum(1) - 1
            )
        second = in_question.long().clamp(max=towers.segments.num_embeddings - 1)
        x = towers.norm(tokens + towers.positions(position * mask) + towers.segments(second))
        text = Text(x, mask, self._log_gates(segments)[:, None] + key_bias(mask))
        pictures = self._pictures(inputs, segments, owners) if towers.vision_shape else None
        with quick_layers(x.device):
            x = self.backbone(towers, text, pictures)
        return list(self.head(x.float().take_along_dim(places[:, marks, None], 1)).unbind(1))

    def _pictures(
        self, inputs: Sequence[PromptInput], segments: Tensor, owners: list[int] | None
    ) -> Pictures | None:
        patches, real = self._patches(inputs)
        rows, kept = (real.any(dim).nonzero().flatten() for dim in (1, 0))
        if not len(rows):
            return None
        pictures = Pictures(rows, patches[:, kept][rows], real[:, kept][rows])
        if not owners:
            return pictures
        own = segments.new_tensor(owners)[kept // inputs[0].picture.size(1)].expand(len(rows), -1)
        return pictures._replace(gates=self._log_gates(torch.cat([segments[rows], own], 1)))

    def _log_gates(self, segments: Tensor) -> Tensor:
        """Adaptive interaction, [B, L, L]. It joins the logits, so a gate of 0 is a true mask."""
        example, question = segments == EXAMPLE, segments == QUESTION
        to_question, to_example = F.logsigmoid(self.gates.weight[0]).clamp(min=MASKED)
        gated = to_question * (example[:, :, None] & question[:, None])
        return gated + to_example * (question[:, :, None] & example[:, None])


def _table(values: Tensor) -> nn.Embedding:
    return nn.Embedding.from_pretrained(values, freeze=False)
