"""The weighted graph convolution of SACN (Shang et al., 2019)."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from mmkg.nn.aggregate import weighted_sums


class WeightedGCNConv(MessagePassing):
    """SACN's graph layer (Shang et al., 2019), with a learned scalar `a_r` for each relation:

        x'_i = W (a_self x_i + sum_{(j, r, i)} a_r x_j) + b

    It holds no message for each edge, unless `fuse` is set to false or PyG explains the layer.

    Args:
        in_channels: The width of `x`.
        out_channels: The width of the result.
        num_relations: The number of edge types.
        bias: Whether to learn `b`.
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
        super().__init__(aggr="sum")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.symmetric, self.normalize = symmetric, normalize
        self.linear = nn.Linear(in_channels, out_channels, bias=bias)
        self.relation_weight = nn.Parameter(torch.ones(num_relations))
        self.self_weight = nn.Parameter(torch.ones(()))

    def reset_parameters(self) -> None:
        """Start the weights afresh."""
        self.linear.reset_parameters()
        nn.init.ones_(self.relation_weight)
        nn.init.ones_(self.self_weight)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        """`[N, out_channels]` from `x` `[N, in_channels]`, `edge_index` and `edge_type` `[E]`."""
        if self.symmetric:
            edge_index = torch.cat([edge_index, edge_index.flip(0)], 1)
            edge_type = edge_type.repeat(2)
        weight, target = self.relation_weight.index_select(0, edge_type), edge_index[1]
        if self.normalize:
            degree = weight.new_zeros(len(x)).index_add_(0, target, torch.ones_like(weight))
            weight = weight / degree[target]
        # `propagate` fuses only for a sparse matrix, which would have to be built at every step.
        if self.fuse and not self.explain:
            neighbours = self.message_and_aggregate(edge_index, x, weight)
        else:
            neighbours = self.propagate(edge_index, x=x, weight=weight)
        return self.linear(neighbours + self.self_weight * x)

    def message(self, x_j: Tensor, weight: Tensor) -> Tensor:
        """Each edge's source `x_j` `[E, in_channels]` times its `weight` `[E]`."""
        return weight.unsqueeze(1) * x_j

    def message_and_aggregate(self, edge_index: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        """Each node's sum `[N, in_channels]` of `weight` times `x` over `edge_index`, at once."""
        return weighted_sums(x, edge_index[0], weight, edge_index[1], len(x))
