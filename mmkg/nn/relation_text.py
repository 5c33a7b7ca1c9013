"""What a relation's text adds to its vector."""

import torch.nn.functional as F
from torch import Tensor, nn


class RelationText(nn.Module):
    """A linear map of each relation's frozen text feature, and another for its inverse (MLSFF,
    §4.1). So relations with like texts share what they learn.

    Args:
        features: `[relations, width]`, without the inverses.
        channels: The width of the result.
    """

    features: Tensor

    def __init__(self, features: Tensor, channels: int) -> None:
        super().__init__()
        # A row for each query relation, as in all other weights by relation.
        self.register_buffer("features", F.normalize(features.float()).repeat_interleave(2, 0))
        self.project = nn.Linear(features.size(1), 2 * channels, bias=False)

    def forward(self) -> Tensor:
        """`[2 * relations, channels]`: row 2r is for relation r, and 2r + 1 for its inverse."""
        return self.project(self.features[::2]).view(len(self.features), -1)
