"""One transformer layer for every tower, with the two openings that MKGformer needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MASKED = -1e9
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "quick gelu": lambda x: x * torch.sigmoid(1.702 * x),
    "tanh gelu": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
}


@dataclass(frozen=True)
class Shape:
    width: int
    heads: int
    hidden: int
    norm_first: bool
    activation: str = "gelu"
    eps: float = 1e-5


class Output(NamedTuple):
    x: Tensor
    keys: Tensor
    values: Tensor


def key_bias(mask: Tensor) -> Tensor:
    """From which keys are real [B, K] to what is added to attention logits [B, 1, 1, K]."""
    return torch.where(mask, 0.0, MASKED)[:, None, None]


def attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, heads: int) -> Tensor:
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (queries, keys, values))
    return F.scaled_dot_product_attention(q, k, v, bias.to(q.dtype)).transpose(1, 2).flatten(2)


def zeroed(layer: nn.Linear) -> nn.Linear:
    """So that a new branch starts by changing nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        width = shape.width
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.expand, self.reduce = nn.Linear(width, shape.hidden), nn.Linear(shape.hidden, width)
        self.first_norm, self.second_norm = (nn.LayerNorm(width, shape.eps) for _ in range(2))

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        prefix: tuple[Tensor, Tensor] | None = None,
        fusion: Callable[[Tensor], Tensor] | None = None,
    ) -> Output:
        """`prefix` holds keys and values that go before the layer's own; `bias` covers both.

        `fusion` maps the attention's context to a term of the feed-forward's hidden layer.
        """
        norm_first = self.shape.norm_first
        normed = self.first_norm(x) if norm_first else x
        keys, values = own = self.key(normed), self.value(normed)
        if prefix:
            keys, values = torch.cat([prefix[0], keys], 1), torch.cat([prefix[1], values], 1)
        context = attend(self.query(normed), keys, values, bias, self.shape.heads)
        x = x + self.output(context)
        x = x if norm_first else self.first_norm(x)
        hidden = self.expand(self.second_norm(x) if norm_first else x)
        if fusion:
            hidden = hidden + fusion(context)
        x = x + self.reduce(ACTIVATIONS[self.shape.activation](hidden))
        return Output(x if norm_first else self.second_norm(x), *own)
