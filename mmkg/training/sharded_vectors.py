"""Entity vectors of which each process computes, keeps and scores only its own shard."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.graph.nodes import some_nodes
from mmkg.runtime.shards import Shards
from mmkg.training.link_predictor import LinkPredictor

ROWS_AT_ONCE = 4096
QUERIES_AT_ONCE = 128


class ShardedVectors:
    """For a model that reads no edges, and a prepared graph. Every process must make every call."""

    @torch.no_grad()
    def __init__(self, model: LinkPredictor, flat: Data, shards: Shards) -> None:
        self.model, self.shards = model, shards
        own = torch.arange(shards.length, device=flat.n_id.device)
        # As many passes in every process, since each is a collective.
        for at, rows in enumerate(own.tensor_split(-(-shards.longest // ROWS_AT_ONCE))):
            x = model.embed(some_nodes(flat, rows + shards.own.start))
            if not at:
                # The spare rows hold the queries' entities, so that `score` needs no copy of all.
                self._x = x.new_empty(shards.length + QUERIES_AT_ONCE, *x.shape[1:])
            self._x[rows] = x

    def rows(self, entities: Tensor) -> Tensor:
        """`[n, channels]` for any `entities` `[n]`, which may differ between the processes."""
        return self.shards.fetch(entities.to(self._x.device), self._x.__getitem__)

    def own_scores(self, entity: Tensor, relation: Tensor) -> Tensor:
        """`[Q, own rows]`, for queries `entity` `[Q]` and `relation` `[Q]` that all pass alike."""
        shards, parts = self.shards, []
        queries = entity, relation, self.rows(entity)
        for given, asked, x in zip(*(own.split(QUERIES_AT_ONCE) for own in queries), strict=True):
            spare = torch.arange(len(x), device=x.device) + shards.length
            self._x[spare] = x
            # An entity that is a candidate here goes by its own row, as a scorer sets it apart.
            row = torch.where(shards.owns(given), given - shards.own.start, spare)
            parts.append(self.model.score(self._x, row, asked)[:, : shards.length])
        return torch.cat(parts)
