"""What the kinds of evidence about cells share."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from mmkg.rerank.evidence import Evidence, Reason
from mmkg.tasks.catalogue.cells import Cells


@dataclass(frozen=True, eq=False)
class CellReason(Reason):
    """A reason, and how to take its evidence away.

    Attributes:
        edit: A column, and the item's cell in it without the evidence.
        similar: Other items, which are the evidence.
    """

    edit: tuple[str, Any] | None = None
    similar: tuple[int, ...] = ()


class CellEvidence(Evidence):
    """The queries are `Cells`, and the candidates are numbers of their column's values.

    Attributes:
        compared: The columns that the mixer also reads as a distance from the shortlist's best.
    """

    compared: tuple[str, ...] = ()

    def nominate(self, cells: Cells, scores: Tensor) -> None:
        """Add to the `scores` [Q, values] by which the shortlist is drawn."""

    def reasons(self, cells: Cells, candidate: Tensor) -> list[CellReason | None]:
        """What speaks most for each cell's `candidate` [Q, 1], if anything does."""
        return [None] * len(cells)
