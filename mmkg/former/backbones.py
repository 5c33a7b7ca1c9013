"""Three ways to let a text tower see pictures. Each maps both streams to the text's last states."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.former.block import Block, Shape, attend, key_bias, zeroed

NEW_JOINT_LAYERS = 2


class Text(NamedTuple):
    x: Tensor
    mask: Tensor
    bias: Tensor
    """[B, 1, L, L], added to the attention logits: the padding, and MarT's gates."""


class Pictures(NamedTuple):
    """Of those prompts that have any: their `rows` in the batch, and their tokens side by side."""

    rows: Tensor
    x: Tensor
    mask: Tensor


class MEncoder(nn.Module):
    """MKGformer's coupling of the towers' top layers (Chen et al., 2022).

    Prefix-guided interaction: vision also attends to the previous text layer's keys and values.
    Correlation-aware fusion: F = softmax(C X^T) X, FFN = W_2 GELU(W_1 a + W_3 F), for the text's
    attention context C and the vision layer's output X. Linear maps bridge unequal widths.
    """

    def __init__(self, towers: Any) -> None:
        super().__init__()
        self.couplings = nn.ModuleList(
            _Coupling(towers.text_shape, towers.vision_shape) for _ in _coupled(towers)
        )

    def forward(self, towers: Any, text: Text, pictures: Pictures | None) -> Tensor:
        x, below = text.x, None
        pairs = dict(zip(_coupled(towers), self.couplings, strict=True))
        for depth, block in enumerate(towers.text, -len(towers.text)):
            fusion = None
            if pictures and depth in pairs:
                coupling: Any = pairs[depth]
                rows, patches, mask, prefix = *pictures, None
                if below:
                    prefix = coupling.key(below.keys[rows]), coupling.value(below.values[rows])
                    mask = torch.cat([text.mask[rows], mask], 1)
                pictures = pictures._replace(
                    x=towers.vision[depth](patches, key_bias(mask), prefix).x
                )
                fusion = partial(coupling, pictures)
            below = block(x, text.bias, fusion=fusion)
            x = below.x
        return x


class _Coupling(nn.Module):
    def __init__(self, text: Shape, vision: Shape) -> None:
        super().__init__()
        self.key, self.value = (_bridge(text.width, vision.width) for _ in range(2))
        # A few of a ViT's tokens have huge norms, which would take all of an unscaled softmax.
        self.to_text = nn.Sequential(nn.LayerNorm(vision.width), _bridge(vision.width, text.width))
        self.fuse = zeroed(nn.Linear(text.width, text.hidden))

    def forward(self, pictures: Pictures, context: Tensor) -> Tensor:
        x = self.to_text(pictures.x)
        logits = context[pictures.rows] @ x.mT + key_bias(pictures.mask)[:, 0]
        term = self.fuse(logits.softmax(2) @ x)
        return term.new_zeros(len(context), *term.shape[1:]).index_copy(0, pictures.rows, term)


class CoAttention(nn.Module):
    """ViLBERT's layout (Lu et al., 2019) over our towers, with patches in place of its regions:
    before each top layer, each stream queries the other's keys and values."""

    def __init__(self, towers: Any) -> None:
        super().__init__()
        text, vision = towers.text_shape, towers.vision_shape
        self.to_text = nn.ModuleList(_Cross(text, vision, text) for _ in _coupled(towers))
        self.to_vision = nn.ModuleList(_Cross(vision, text, text) for _ in _coupled(towers)[1:])

    def forward(self, towers: Any, text: Text, pictures: Pictures | None) -> Tensor:
        x = text.x
        for depth, block in enumerate(towers.text, -len(towers.text)):
            if pictures and depth in _coupled(towers):
                rows, patches, mask = pictures
                patches = towers.vision[depth](patches, key_bias(mask)).x
                words = x[rows]
                x = x.index_add(0, rows, self.to_text[depth](words, patches, mask).to(x.dtype))
                # After the last exchange nothing reads the pictures any more.
                if depth < -1:
                    patches = patches + self.to_vision[depth + 1](patches, words, text.mask[rows])
                pictures = pictures._replace(x=patches)
            x = block(x, text.bias).x
        return x


class _Cross(nn.Module):
    def __init__(self, own: Shape, other: Shape, inner: Shape) -> None:
        super().__init__()
        self.heads = inner.heads
        self.query = nn.Sequential(nn.LayerNorm(own.width), nn.Linear(own.width, inner.width))
        self.pair = nn.Sequential(
            nn.LayerNorm(other.width), nn.Linear(other.width, 2 * inner.width)
        )
        self.output = zeroed(nn.Linear(inner.width, own.width))

    def forward(self, own: Tensor, other: Tensor, other_mask: Tensor) -> Tensor:
        keys, values = self.pair(other).chunk(2, 2)
        return self.output(attend(self.query(own), keys, values, key_bias(other_mask), self.heads))


class JointEncoder(nn.Module):
    """FLAVA (Singh et al., 2022): both towers run to their ends, and a third encoder reads their
    tokens together. It is FLAVA's own if the towers come from its checkpoint, and otherwise new."""

    def __init__(self, towers: Any) -> None:
        super().__init__()
        shape, is_new = replace(towers.text_shape, norm_first=True), not len(towers.joint)
        blocks = [Block(shape) for _ in range(NEW_JOINT_LAYERS * is_new)]
        for block in blocks:
            zeroed(block.output)
            zeroed(block.reduce)
        self.blocks = nn.ModuleList(blocks)
        if is_new and towers.vision_shape:
            width = towers.vision_shape.width
            self.to_text = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, shape.width))

    def forward(self, towers: Any, text: Text, pictures: Pictures | None) -> Tensor:
        x, is_new = text.x, bool(self.blocks)
        for block in towers.text:
            x = block(x, text.bias).x
        x, bias = x if is_new else towers.text_to_joint(x), text.bias
        if pictures:
            rows, patches, mask = pictures
            for block in towers.vision:
                patches = block(patches, key_bias(mask)).x
            patches = (self.to_text if is_new else towers.vision_to_joint)(patches)
            patches, mask = (
                own.new_zeros(len(x), *own.shape[1:]).index_copy(0, rows, own)
                for own in (patches, mask)
            )
            x, bias = _with_leading(patches, mask, x, bias, text.mask)
        if not is_new:
            start = towers.joint_start.expand(len(x), -1, -1)
            real = torch.cat([mask, text.mask], 1) if pictures else text.mask
            x, bias = _with_leading(start, torch.ones_like(real[:, :1]), x, bias, real)
        for block in self.blocks or towers.joint:
            x = block(x, bias).x
        return (x if is_new else towers.joint_norm(x))[:, -text.x.size(1) :]


def _with_leading(
    leading: Tensor, leading_mask: Tensor, x: Tensor, bias: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor]:
    """More tokens in front. Those that were there keep their bias towards one another."""
    count = leading.size(1)
    padding = key_bias(torch.cat([leading_mask, mask], 1))
    return torch.cat([leading.to(x.dtype), x], 1), F.pad(bias, (count, 0, count, 0)) + padding


def _coupled(towers: Any) -> range:
    """The depths, counted from the top, at which both towers have a layer."""
    return range(-min(len(towers.text), len(towers.vision)), 0)


def _bridge(from_width: int, to_width: int) -> nn.Module:
    return nn.Identity() if from_width == to_width else nn.Linear(from_width, to_width, bias=False)


BACKBONES = {"mkgformer": MEncoder, "flava": JointEncoder, "vilbert": CoAttention}
