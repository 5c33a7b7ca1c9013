"""A, B and C as a solver gets them. A text or a picture keeps no trace of whose it is."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.graph.nodes import keeping, some_nodes
from mmkg.tasks.analogy.questions import ENTITY, PICTURE, TEXT, Questions


class Things(NamedTuple):
    nodes: Data
    form: Tensor

    @property
    def entity(self) -> Tensor:
        """-1 for a text or a picture."""
        return self.nodes.n_id.where(self.form == ENTITY, -1)

    @classmethod
    def of(cls, graph: Data, entities: Tensor, form: Tensor) -> "Things":
        """An entity that lacks the form asked for is given as itself."""
        nodes = some_nodes(graph, entities.to(graph.n_id.device))
        form = form.to(graph.n_id.device)
        for kind, mask in ((TEXT, "has_text"), (PICTURE, "has_image")):
            has = nodes[mask] if mask in nodes else torch.zeros_like(nodes.has_structure)
            form = form.where((form != kind) | has, ENTITY)
        return cls(keeping(nodes, form == ENTITY, form != PICTURE, form != TEXT), form)


Posed = tuple[Things, Things, Things]


def pose(graph: Data, questions: Questions) -> Posed:
    a, b, c = (Things.of(graph, questions.given[:, at], questions.forms[:, at]) for at in range(3))
    return a, b, c
