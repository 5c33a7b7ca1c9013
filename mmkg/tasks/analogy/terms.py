"""A, B and C as a solver gets them. A text or a picture keeps no trace of whose it is."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.graph.nodes import keeping, some_nodes
from mmkg.tasks.analogy.questions import ENTITY, PICTURE, TEXT, Questions


class Terms(NamedTuple):
    """One of A, B and C, for each analogy of a batch."""

    nodes: Data
    form: Tensor

    @property
    def entity(self) -> Tensor:
        """On the CPU; -1 for a text or a picture."""
        return self.nodes.n_id.where(self.form == ENTITY, -1).cpu()

    @classmethod
    def of(cls, flat: Data, entities: Tensor, form: Tensor) -> "Terms":
        """An entity that lacks the form asked for is given as itself."""
        nodes = some_nodes(flat, entities.to(flat.n_id.device))
        form = form.to(flat.n_id.device)
        for kind, mask in ((TEXT, "has_text"), (PICTURE, "has_image")):
            has = nodes[mask] if mask in nodes else torch.zeros_like(nodes.has_structure)
            form = form.where((form != kind) | has, ENTITY)
        return cls(keeping(nodes, form == ENTITY, form != PICTURE, form != TEXT), form)

    @classmethod
    def of_entity(cls, flat: Data, entity: int) -> "Terms":
        return cls.of(flat, torch.tensor([entity]), torch.tensor([ENTITY]))


@dataclass
class AnalogyQueries:
    """What evidence about analogies is asked: a batch of "A is to B as C is to ?"."""

    terms: list[Terms]
    cross_validated: bool = False
    relations: Tensor | None = None
    """[Q, query relations]: the chance that the example shows each, once it has been inferred."""
    vectors: list[dict[str, Tensor]] = field(default_factory=list)
    """For each term, by space: its unit vectors, and in `cosines` [Q, entities] their products."""
    cosines: list[dict[str, Tensor]] = field(default_factory=list)

    @classmethod
    def of(cls, flat: Data, asked: Questions, cross_validated: bool = False) -> "AnalogyQueries":
        terms = zip(asked.given.T, asked.forms.T, strict=True)
        return cls([Terms.of(flat, *own) for own in terms], cross_validated)

    @property
    def c(self) -> Terms:
        return self.terms[2]

    @property
    def chances(self) -> Tensor:
        """The `relations`, for what is asked only after they were inferred."""
        assert self.relations is not None
        return self.relations
