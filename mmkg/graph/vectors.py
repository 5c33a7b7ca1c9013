"""Users' ready-made vectors, which become the modality `vector`."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike

from mmkg.errors import InputError
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.runtime.console import a_few


def attach_vectors(graph: KnowledgeGraph, vectors: Mapping[str, ArrayLike]) -> KnowledgeGraph:
    """Give entities ready-made vectors as `x_vector` [entities, width], and return the graph.

    Args:
        graph: It is changed in place.
        vectors: [width] numbers by entity id. Entities that are left out are masked.
    """
    rows = graph.entities.positions(map(str, vectors))
    if unknown := [id_ for id_, row in zip(vectors, rows, strict=True) if row < 0]:
        raise InputError(f"There are vectors for ids that are no entities: {a_few(unknown)}.")
    try:
        x = torch.from_numpy(np.array(list(vectors.values()), np.float32))
        if x.dim() != 2 or not x.numel() or not x.isfinite().all():
            raise ValueError
    except (ValueError, TypeError):
        raise InputError("Vectors must be lists of finite numbers, all of one length.") from None
    nodes = graph[ENTITY]
    nodes.x_vector = x.new_zeros(nodes.num_nodes, x.size(1)).index_copy_(0, rows, x)
    nodes.has_vector = torch.zeros(nodes.num_nodes, dtype=torch.bool).index_fill_(0, rows, True)
    return graph
