"""Laying tokens out as a batch of prompts."""

from typing import NamedTuple

import torch
from torch import Tensor

EXAMPLE, QUESTION, SHARED = range(3)
"""The segments. MarT's gates stand between the first two."""


class PromptInput(NamedTuple):
    """How a batch of entities, texts or pictures appears in a prompt."""

    token: Tensor
    """`[B, width]`: one token for the whole input, from its id and frozen features, if given."""
    words: Tensor
    """`[B, L]` word pieces, padded with `NO_WORD`."""
    picture: Tensor
    """`[B, P, vision width]`: the tokens that enter the vision tower's top layers."""
    has_picture: Tensor
    """`[B]`: whether `picture` is read."""


class Prompt:
    """Pieces are added in order. Their padding is then squeezed out, so that a token's position,
    and with it every score, is the same in any batch."""

    def __init__(self, batch_size: int, segment: int) -> None:
        self.batch_size = batch_size
        self.segment = segment
        self._tokens: list[Tensor] = []
        self._masks: list[Tensor] = []
        self._segments: list[int] = []

    def add(self, tokens: Tensor, mask: Tensor | None = None) -> int:
        """One token for all [W], one each [B, W] or several [B, L, W]. Gives the first's mark."""
        if tokens.dim() < 3:
            tokens = tokens.expand(self.batch_size, -1).unsqueeze(1)
        real = torch.ones_like(tokens[..., 0], dtype=torch.bool)
        self._tokens.append(tokens)
        self._masks.append(real if mask is None else real & mask)
        self._segments += [self.segment] * tokens.size(1)
        return len(self._segments) - tokens.size(1)

    def laid_out(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Tokens [B, L, W], their mask and segments [B, L], and each mark's place [B, marks]."""
        tokens, mask = torch.cat(self._tokens, 1), torch.cat(self._masks, 1)
        order = (~mask).byte().argsort(dim=1, stable=True)[:, : int(mask.sum(1).max())]
        segments = torch.tensor(self._segments, device=mask.device)[order]
        return (
            tokens.take_along_dim(order.unsqueeze(2), 1),
            mask.gather(1, order),
            segments,
            mask.cumsum(1) - 1,
        )
