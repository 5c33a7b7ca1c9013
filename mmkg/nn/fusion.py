"""Joining an entity's modalities."""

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
