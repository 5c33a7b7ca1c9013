"""The part of a graph that some entities' graph layers read, with a sample of each one's edges."""

import torch
from torch import Tensor


class NeighbourSampler:
    """For a flat graph, whose edges are its facts and then their inverses."""

    def __init__(self, edge_index: Tensor, num_nodes: int, neighbours: int, hops: int) -> None:
        self.edge_index, self.neighbours, self.hops = edge_index, neighbours, hops
        target = edge_index[1]
        self.by_target = target.argsort(stable=True)
        self.degree = torch.bincount(target, minlength=num_nodes)
        self.start = self.degree.cumsum(0) - self.degree

    def __call__(self, seeds: Tensor, hidden_facts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The nodes, `seeds` first; the edges between their places in that list; their numbers."""
        num_facts = len(self.by_target) // 2
        place = torch.full_like(self.degree, -1)
        nodes, frontier, edges = seeds[:0], seeds, []
        for hop in range(self.hops + 1):
            place[frontier] = len(nodes) + torch.arange(len(frontier), device=seeds.device)
            nodes = torch.cat([nodes, frontier])
            if hop < self.hops:
                drawn = self._edges_into(frontier)
                edges.append(drawn[~torch.isin(drawn % num_facts, hidden_facts)])
                sources = self.edge_index[0, edges[-1]]
                frontier = sources[place[sources] < 0].unique()
        kept = torch.cat(edges)
        return nodes, place[self.edge_index[:, kept]], kept

    def _edges_into(self, nodes: Tensor) -> Tensor:
        """Evenly spaced from a random offset: none comes twice, and relations get their share."""
        degree = self.degree[nodes]
        taken = degree.clamp(max=self.neighbours)
        row = torch.repeat_interleave(taken)
        nth = torch.arange(len(row), device=row.device) - (taken.cumsum(0) - taken)[row]
        offset = torch.randint_like(nodes, 2**31) % degree.clamp(min=1)
        within = (nth * degree[row] + offset[row]) // taken[row]
        return self.by_target[self.start[nodes][row] + within]
