"""All of a former that is pretrained, in a form that needs no model hub to be built again."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from mmkg.former.block import Block, Shape

NO_WORD = -1
STACKS = ("text", "vision", "joint")


class Towers(nn.Module):
    """A whole text tower, a vision tower's top layers and, for FLAVA, its joint encoder.

    Args:
        blueprint: Their sizes, as plain JSON. `load_towers` makes one, and fills in the weights.
    """

    tokenizer_file: Tensor

    def __init__(self, blueprint: Mapping[str, Any]) -> None:
        super().__init__()
        self.blueprint = dict(blueprint)
        stacks = {name: [Shape(**shape) for shape in blueprint[name]] for name in STACKS}
        self.text, self.vision, self.joint = (
            nn.ModuleList(map(Block, stacks[name])) for name in STACKS
        )
        self.text_shape = shape = stacks["text"][0]
        self.vision_shape = next(iter(stacks["vision"]), None)
        self.words, self.positions, self.segments = (
            nn.Embedding(count, shape.width) for count in blueprint["embeddings"]
        )
        self.norm = nn.LayerNorm(shape.width, shape.eps)
        self.register_buffer("tokenizer_file", torch.zeros(blueprint["tokenizer"]).byte())
        if joint := next(iter(stacks["joint"]), None):
            self.joint_start = nn.Parameter(torch.zeros(1, 1, joint.width))
            self.joint_norm = nn.LayerNorm(joint.width, joint.eps)
            self.text_to_joint = nn.Linear(shape.width, joint.width)
            if self.vision_shape:
                self.vision_to_joint = nn.Linear(self.vision_shape.width, joint.width)

    def special(self, name: str) -> Tensor:
        """The embedding `[width]` of the token with this `name`: "cls", "sep" or "mask"."""
        return self.words.weight[self.blueprint["special"][name]]

    def tokenize(self, texts: Sequence[str], most: int) -> Tensor:
        """The first `most` word pieces of each text, `[texts, most]`, padded with -1."""
        # A user's "[MASK]" is text like any other.
        self._tokenizer.encode_special_tokens = True
        encoded = self._tokenizer.encode_batch(list(texts), add_special_tokens=False)
        rows = [(text.ids + [NO_WORD] * most)[:most] for text in encoded]
        return torch.tensor(rows, dtype=torch.long, device=self.tokenizer_file.device)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_buffer(self.tokenizer_file.cpu().numpy().tobytes())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer
