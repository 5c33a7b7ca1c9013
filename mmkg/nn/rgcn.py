"""The relational graph convolution of Schlichtkrull et al. (2018)."""

from typing import Any

import torch
import torch_geometric.nn
from torch import Tensor

from mmkg.nn.aggregate import extremes, weighted_sums
from mmkg.nn.basis_sums import basis_sums


class RGCNConv(torch_geometric.nn.RGCNConv):
    """PyG's `RGCNConv`, with its arguments, state dict and results, computed for all relations
    at once.

        x'_i = W_root x_i + sum_r aggr_{j in N_r(i)} W_r x_j + b

    A `SparseTensor`, reversed flow, and aggregations other than sum, mean, and (on features)
    max and min are left to PyG's own forward pass.
    """

    def forward(self, x: Any, edge_index: Any, edge_type: Tensor | None = None) -> Tensor:
        """`[N, out_channels]` from `x` `[N, in_channels]`, `edge_index` and `edge_type` `[E]`."""
        source_x, target_x = x if isinstance(x, tuple) else (x, x)
        if source_x is None:
            source_x = torch.arange(self.in_channels_l, device=self.weight.device)
        if target_x is None:
            target_x = source_x
        featureless = not source_x.is_floating_point()
        linear = self.aggr in ("add", "sum", "mean")
        if (
            edge_type is None
            or not isinstance(edge_index, Tensor)
            or self.flow != "source_to_target"
            or not (linear or (self.aggr in ("max", "min") and not featureless))
            or (featureless and self.num_blocks is not None)
        ):
            # PyG builds its message passing from the next line, which it looks for in this class.
            # propagate_type: (x: Tensor, edge_type_ptr: Tensor | None)
            return super().forward(x, edge_index, edge_type)

        edges = edge_index, edge_type, target_x.size(0)
        is_plain = source_x.is_cpu and source_x.dtype == self.weight.dtype == torch.float32
        # Under `torch.func`, tensors have no memory that a compiled loop could read.
        is_plain = is_plain and not torch._C._are_functorch_transforms_active()
        if is_plain and linear and self.num_bases is not None:
            pooled = basis_sums(source_x, self.comp, *edges, self.aggr == "mean")
            out = pooled.flatten(1) @ self.weight.flatten(0, 1)
        else:
            out = self._aggregate(source_x, *edges, linear)
        if self.root is not None:
            is_features = target_x.is_floating_point()
            out = out + (target_x @ self.root if is_features else self.root[target_x])
        return out if self.bias is None else out + self.bias

    def _aggregate(
        self, x: Tensor, edge_index: Tensor, edge_type: Tensor, num_targets: int, linear: bool
    ) -> Tensor:
        source, target = edge_index[0], edge_index[1]
        # A group is the edges of one relation into one node. Groups are ordered by relation.
        groups, group, sizes = torch.unique(
            edge_type * num_targets + target, return_inverse=True, return_counts=True
        )
        share = self.weight.new_ones(len(source))
        if self.aggr == "mean":
            share = share / sizes[group]

        if linear and self.num_bases is not None:
            table, rows = self._basis_rows(x, source)
            weights = self.comp.index_select(0, edge_type) * share.unsqueeze(1)
            return weighted_sums(table, rows, weights, target, num_targets)
        if not x.is_floating_point():
            rows = edge_type * self.in_channels_l + x[source]
            return weighted_sums(self.weight.flatten(0, 1), rows, share, target, num_targets)
        if linear:
            pooled = weighted_sums(x, source, share, group, len(groups))
        else:
            pooled = extremes(x, source, group, len(groups), self.aggr)
        messages = self._transform(pooled, groups // num_targets)
        out = messages.new_zeros(num_targets, self.out_channels)
        return out.index_add(0, groups % num_targets, messages)

    def _basis_rows(self, x: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
        """Every node under every basis, and the rows of that table which each edge reads."""
        basis = torch.arange(self.num_bases, device=source.device)
        if not x.is_floating_point():
            return self.weight.flatten(0, 1), x[source].unsqueeze(1) + basis * self.in_channels_l
        table = (x @ self.weight.transpose(0, 1).flatten(1)).view(-1, self.out_channels)
        return table, source.unsqueeze(1) * self.num_bases + basis

    def _transform(self, pooled: Tensor, relation: Tensor) -> Tensor:
        """Apply each relation's matrix to its own slice of the groups."""
        weight = self.weight
        if self.num_bases is not None:
            weight = torch.tensordot(self.comp, weight, dims=1)
        if self.num_blocks is None:
            weight = weight.unsqueeze(1)
        blocked = pooled.unflatten(1, (weight.size(1), weight.size(2)))
        slices = blocked.split(torch.bincount(relation, minlength=self.num_relations).tolist())
        products = [
            torch.bmm(rows.transpose(0, 1), blocks).transpose(0, 1)
            for rows, blocks in zip(slices, weight.unbind(0), strict=True)
        ]
        return torch.cat(products).flatten(1)
