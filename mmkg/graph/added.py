"""What a run has from `mmkg add`, and not from the data that it was trained on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from mmkg.graph.facts import distinct, no_facts


@dataclass(frozen=True, eq=False)
class Added:
    """The entities and facts that came from `mmkg add`, and the facts that it took out."""

    entities: Tensor
    """The positions of the entities."""
    details: Tensor
    """Those, and entities that the data names but some of whose details it lacks."""
    facts: Tensor
    """[n, 3], true or false, of any split."""
    is_whole: bool = True
    """False if facts between older entities may be missing, since a run did not record them."""
    removed: Tensor = field(default_factory=no_facts)
    """[n, 3] facts that were true until `--remove`, and are false facts of "train" since."""

    @classmethod
    def unpack(cls, stored: Mapping[str, Any]) -> "Added":
        """What `pack` stored."""
        own = {name: torch.tensor(rows, dtype=torch.long) for name, rows in stored.items()}
        facts, removed = (own.get(name, no_facts()).view(-1, 3) for name in ("facts", "removed"))
        return cls(own["entities"], own["details"], facts, stored["is_whole"], removed)

    def pack(self) -> dict[str, Any]:
        """The fields as JSON values."""
        return {name: torch.as_tensor(own).tolist() for name, own in vars(self).items()}

    def joined(self, other: "Added | None") -> "Added":
        """Both additions as one."""
        if other is None:
            return self
        return Added(
            torch.cat([self.entities, other.entities]).unique(),
            torch.cat([self.details, other.details]).unique(),
            distinct(torch.cat([self.facts, other.facts])),
            self.is_whole and other.is_whole,
            distinct(torch.cat([self.removed, other.removed])),
        )
