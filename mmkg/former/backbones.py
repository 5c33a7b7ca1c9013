"""Three ways to let a text tower see pictures. Each maps both streams to the text's last states."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mmkg.former.block import MASKED, Block, Shape, attend, key_bias, zeroed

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
    gates: Tensor | float = 0.0
    """[rows, L + P, L + P]: the logarithms of MarT's gates among the words and then these."""


class _Biases(NamedTuple):
    """What is added to the attention logits [rows, queries, keys] where pictures take part."""

    text_to_pictures: Tensor
    pictures_to_text: Tensor
    among_pictures: Tensor

    @classmethod
    def of(cls, text: Text, pictures: Pictures) -> "_Biases":
        real, words = torch.cat([text.mask[pictures.rows], pictures.mask], 1), text.x.size(1)
        bias = key_bias(real)[:, 0].expand(-1, real.size(1), -1) + pictures.gates
        return cls(bias[:, :words, words:], bias[:, words:, :words], bias[:, words:, words:])


def _openness(bias: Tensor) -> Tensor:
    """[B, queries, 1]: the widest gate to any key. A softmax sums to 1 even if all are shut, so
    what it gathers is scaled by this."""
    return bias.amax(2, keepdim=True).exp()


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
        x, below, biases = text.x, None, pictures and _Biases.of(text, pictures)
        pairs = dict(zip(_coupled(towers), self.couplings, strict=True))
        for depth, block in enumerate(towers.text, -len(towers.text)):
            fusion = None
            if pictures and biases and depth in pairs:
                coupling: Any = pairs[depth]
                rows, bias, prefix = pictures.rows, biases.among_pictures, None
                if below:
                    prefix = coupling.key(below.keys[rows]), coupling.value(below.values[rows])
                    bias = torch.cat([biases.pictures_to_text, bias], 2)
                patches = towers.vision[depth](pictures.x, bias[:, None], prefix).x
                pictures = pictures._replace(x=patches)
                fusion = partial(coupling, pictures, biases.text_to_pictures)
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

    def forward(self, pictures: Pictures, bias: Tensor, context: Tensor) -> Tensor:
        x = self.to_text(pictures.x)
        logits = context[pictures.rows] @ x.mT + bias
        term = self.fuse(logits.softmax(2) @ x)
        term = term * _openness(bias).to(term.dtype)
        return _in_batch(term, pictures.rows, len(context), 0)


class CoAttention(nn.Module):
    """ViLBERT's layout (Lu et al., 2019) over our towers, with patches in place of its regions:
    before each top layer, each stream queries the other's keys and values."""

    def __init__(self, towers: Any) -> None:
        super().__init__()
        text, vision = towers.text_shape, towers.vision_shape
        self.to_text = nn.ModuleList(_Cross(text, vision, text) for _ in _coupled(towers))
        self.to_vision = nn.ModuleList(_Cross(vision, text, text) for _ in _coupled(towers)[1:])

    def forward(self, towers: Any, text: Text, pictures: Pictures | None) -> Tensor:
        x, biases = text.x, pictures and _Biases.of(text, pictures)
        for depth, block in enumerate(towers.text, -len(towers.text)):
            if pictures and biases and depth in _coupled(towers):
                to_pictures, to_text, among_pictures = biases
                patches = towers.vision[depth](pictures.x, among_pictures[:, None]).x
                words = x[pictures.rows]
                seen = self.to_text[depth](words, patches, to_pictures)
                x = x.index_add(0, pictures.rows, seen.to(x.dtype))
                # After the last exchange nothing reads the pictures any more.
                if depth < -1:
                    patches = patches + self.to_vision[depth + 1](patches, words, to_text)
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

    def forward(self, own: Tensor, other: Tensor, bias: Tensor) -> Tensor:
        keys, values = self.pair(other).chunk(2, 2)
        context = attend(self.query(own), keys, values, bias[:, None], self.heads)
        return self.output(context) * _openness(bias)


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
        x, bias = x if is_new else towers.text_to_joint(x), text.bias[:, 0]
        if pictures:
            patches, biases = pictures.x, _Biases.of(text, pictures)
            for block in towers.vision:
                patches = block(patches, biases.among_pictures[:, None]).x
            patches = (self.to_text if is_new else towers.vision_to_joint)(patches).to(x.dtype)
            patches = _in_batch(patches, pictures.rows, len(x), 0)
            to_pictures, to_text, among_pictures = (
                _in_batch(own, pictures.rows, len(x), MASKED) for own in biases
            )
            x = torch.cat([patches, x], 1)
            rows = torch.cat([among_pictures, to_text], 2), torch.cat([to_pictures, bias], 2)
            bias = torch.cat(rows, 1)
        if not is_new:
            x = torch.cat([towers.joint_start.expand(len(x), -1, -1).to(x.dtype), x], 1)
            # This token stands where [CLS] does, on the same side of the gates.
            first = torch.arange(-1, bias.size(1), device=x.device)
            first[0] = bias.size(1) - text.x.size(1)
            bias = bias[:, first][:, :, first]
        for block in self.blocks or towers.joint:
            x = block(x, bias[:, None]).x
        return (x if is_new else towers.joint_norm(x))[:, -text.x.size(1) :]


def _in_batch(x: Tensor, rows: Tensor, size: int, fill: float) -> Tensor:
    """`x` in these `rows` of a batch of this `size`."""
    return x.new_full((size, *x.shape[1:]), fill).index_copy(0, rows, x)


def _coupled(towers: Any) -> range:
    """The depths, counted from the top, at which both towers have a layer."""
    return range(-min(len(towers.text), len(towers.vision)), 0)


def _bridge(from_width: int, to_width: int) -> nn.Module:
    return nn.Identity() if from_width == to_width else nn.Linear(from_width, to_width, bias=False)


BACKBONES = {"mkgformer": MEncoder, "flava": JointEncoder, "vilbert": CoAttention}
