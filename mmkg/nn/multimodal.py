"""Joining an entity's modalities: by gates, or by tokens as MLSFF (Zhai et al., 2023) does."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class GatedFusion(nn.Module):
    """A sum in which each entity weighs each of its inputs:

        x = sum_m mask_m * 2 sigmoid(w_m . x_m + b_m) * x_m

    The gates start at 1. A masked input has no effect on the output or on any gradient.

    Args:
        channels: The width of each input and of the result.
        num_inputs: How many are summed.
    """

    def __init__(self, channels: int, num_inputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(num_inputs, channels))
        self.bias = nn.Parameter(torch.zeros(num_inputs))

    def forward(self, inputs: Sequence[Tensor], masks: Sequence[Tensor]) -> Tensor:
        """`inputs` `[N, channels]` each, and `masks` `[N]` of where they exist, to their sum."""
        fused = torch.zeros_like(inputs[0])
        for x, mask, weight, bias in zip(inputs, masks, self.weight, self.bias, strict=True):
            present = torch.where(mask.unsqueeze(1), x, 0)
            gate = 2 * torch.sigmoid(present @ weight + bias)
            fused = torch.addcmul(fused, gate.unsqueeze(1), present)
        return fused


class IrrelevanceFilter(nn.Module):
    """Lets each text token take in as much of the picture as agrees with it (MLSFF, §4.2).

        U   = softmax(T V^T / sqrt d) V
        g_i = sigmoid(w . ((W_v U_i) * (W_t T_i)))
        M_i = g_i U_i + (1 - g_i) T_i

    Args:
        channels: The tokens' width `d`.
        fusion: "gate", or an ablation of the paper: `M = U + T` ("sum"), `M = U * T` ("product").
    """

    def __init__(self, channels: int, fusion: str = "gate") -> None:
        super().__init__()
        self.fusion = fusion
        if fusion == "gate":
            self.of_picture = nn.Linear(channels, channels, bias=False)
            self.of_text = nn.Linear(channels, channels, bias=False)
            self.agreement = nn.Linear(channels, 1, bias=False)

    def forward(self, text: Tensor, picture: Tensor, has_picture: Tensor) -> Tensor:
        """`M` `[B, L, d]` from the tokens `T` of `text` `[B, L, d]` and `V` of `picture`
        `[B, P, d]`. It is `T` where `has_picture` `[B]` is false."""
        has_picture = has_picture.view(-1, 1, 1)
        picture = picture.where(has_picture, 0)
        attended = (text @ picture.mT / text.size(2) ** 0.5).softmax(2) @ picture
        if self.fusion == "gate":
            gate = self.agreement(self.of_picture(attended) * self.of_text(text)).sigmoid()
            mixed = torch.lerp(text, attended.to(text.dtype), gate.to(text.dtype))
        else:
            mixed = text + attended if self.fusion == "sum" else text * attended
        return mixed.where(has_picture, text)


class MultimodalEncoder(nn.Module):
    """Pre-norm transformer layers over fused tokens (MLSFF, §4.2):

        x = LayerNorm(layers(dropout(M))[0])

    Args:
        channels: The tokens' width.
        layers: How many there are.
        dropout: The chance to zero a channel of the input.
    """

    def __init__(self, channels: int, layers: int = 3, dropout: float = 0.1) -> None:
        super().__init__()
        heads = 4 if channels % 4 == 0 else 1
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                channels, heads, 2 * channels, dropout=0, batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(channels)

    def forward(self, tokens: Tensor) -> Tensor:
        """`tokens` `[B, L, channels]` to the first one's state `[B, channels]`."""
        tokens = self.dropout(tokens)
        for layer in self.layers:
            tokens = layer(tokens)
        return self.norm(tokens[:, 0])
