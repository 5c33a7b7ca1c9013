"""What evidence is asked about."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmkg.paths.index import nothing_hidden


class Queries:
    """A batch of queries (entity, relation, ?).

    Args:
        entity: [Q] the entity that each query gives.
        relation: [Q] 2r to ask for tails under relation r, and 2r + 1 to ask for heads.
        hidden: [Q, 3 or more] rows of training facts that must not count as evidence, padded with
            -1. Explanations hide a path's facts to see what the score loses.
    """

    def __init__(self, entity: Tensor, relation: Tensor, hidden: Tensor | None = None) -> None:
        self.entity, self.relation = entity, relation
        self.hidden = torch.from_numpy(nothing_hidden(len(entity))) if hidden is None else hidden
        self.cache: dict[Any, Any] = {}
        """Work on this batch that several kinds of evidence share."""

    def arrays(self, candidates: Tensor) -> tuple[np.ndarray, ...]:
        """`entity`, `relation`, the `candidates` [Q, K] and `hidden`, for compiled loops."""
        parts = self.entity, self.relation, candidates, self.hidden
        return tuple(part.cpu().numpy().copy() for part in parts)

    def __len__(self) -> int:
        return len(self.entity)
