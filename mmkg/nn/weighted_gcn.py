"""The weighted graph convolution of SACN (Shang et al., 2019)."""

import torch
from torch import Tensor, nn

from mmkg.nn.aggregate import weighted_sums


class WeightedGCNConv(nn.Module):
    """x' = A x W + b, where A_ij sums a learned scalar per relation over the edges joining i and j,
    and A_ii has a scalar of its own.

    Args:
        symmetric: Count each edge in both directions. Turn it off if `edge_index` has both already.
        normalize: Divide the neighbours' sum by their number, which SACN does not.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_relations: int,
        bias: bool = True,
        symmetric: bool = True,
        normalize: bool = False,
    ) -> None:
        super().__init__()
        self.symmetric = symmetric
        self.normalize = normalize
        self.linear = nn.Linear(in_channels, out_channels, bias=bias)
        self.relation_weight = nn.Parameter(torch.ones(num_relations))
        self.self_weight = nn.Parameter(torch.ones(()))

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        if self.symmetric:
            edge_index = torch.cat([edge_index, edge_index.flip(0)], 1)
            edge_type = edge_type.repeat(2)
        source, target = edge_index[0], edge_index[1]
        weights = self.relation_weight.index_select(0, edge_type)
        if self.normalize:
            degree = weights.new_zeros(len(x)).index_add_(0, target, torch.ones_like(weights))
            weights = weights / degree[target]
        neighbours = weighted_sums(x, source, weights, target, x.size(0))
        return self.linear(neighbours + self.self_weight * x)
