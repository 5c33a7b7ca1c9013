"""Shrinking frozen features once, so that each training step is cheap."""

import torch
from torch import Tensor, nn

OVERSAMPLING = 16
MOST_ROWS = 20_000


class Whitening(nn.Module):
    """Projects onto the leading principal components and evens out their variances.

    An encoder's features for one catalogue differ in a few loud directions and many quiet ones. The
    quiet ones hold the detail, and would otherwise be learned last. It has no parameters.

    Args:
        in_channels: The features' width.
        out_channels: How many components are kept, at most `in_channels`.
        strength: Each is divided by its deviation to this power. 1 makes all variances equal.
    """

    mean: Tensor
    components: Tensor
    fitted: Tensor

    def __init__(self, in_channels: int, out_channels: int, strength: float = 0.5) -> None:
        super().__init__()
        self.strength = strength
        self.out_channels = min(in_channels, out_channels)
        self.register_buffer("mean", torch.zeros(in_channels))
        self.register_buffer("components", torch.zeros(in_channels, self.out_channels))
        self.register_buffer("fitted", torch.tensor(False))

    @torch.no_grad()
    def fit(self, x: Tensor) -> None:
        """Afterwards the outputs for `x` `[N, in_channels]` have mean 0 and mean variance 1."""
        self.fitted.fill_(True)
        if len(x) < 2:
            return
        x = x[torch.randperm(len(x))[:MOST_ROWS]]
        self.mean.copy_(x.mean(0))
        centred = x - self.mean
        _, spread, axes = torch.svd_lowrank(
            centred, min(self.out_channels + OVERSAMPLING, *x.shape)
        )
        # Directions with no more spread than rounding leaves are not blown up into features.
        keep = min(self.out_channels, int((spread > 1e-4 * x.norm()).sum()))
        if keep:
            components = axes[:, :keep] / spread[:keep] ** self.strength
            variance = (centred @ components).square().sum(1).mean() / self.out_channels
            self.components[:, :keep] = components / variance.sqrt()

    def forward(self, x: Tensor) -> Tensor:
        """`(x - mean) @ components`: `[..., in_channels]` to `[..., out_channels]`."""
        return (x - self.mean) @ self.components
