"""The columns of one table, and the roles that they have been given so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmkg.errors import InputError
from mmkg.io.columns import Column
from mmkg.io.names import fit
from mmkg.io.tables import Table

BY_NAME, BY_PLACE, ASKED, AS_IN_RUN = "by name", "by place", "as asked", "as in the run"


@dataclass(frozen=True)
class Items:
    """Which rows of a catalogue are one item."""

    of_row: np.ndarray
    leads: np.ndarray
    """Each item's main row."""
    is_variation: np.ndarray
    """A mask of the rows that only vary a parent, and say nothing of the item as a whole."""


@dataclass
class Roles:
    table: Table
    """The rows of data alone."""
    columns: list[Column]
    asked: list[str] = field(default_factory=list)
    """The columns of the options that it has."""
    items: Items | None = None

    @property
    def has_names(self) -> bool:
        return any(column.name for column in self.columns)

    @property
    def is_node(self) -> np.ndarray:
        """A mask of the rows of nodes, which APOC and SIF put in the table of edges."""
        has_no_end = (self.of("head")[0].codes == 0) & (self.of("tail")[0].codes == 0)
        return has_no_end & bool(self.of("id"))

    def of(self, role: str) -> list[Column]:
        return [column for column in self.columns if column.role == role]

    def free(self, test: Callable[[Column], object] = bool) -> list[Column]:
        """The columns without a role yet that pass the test."""
        return list(filter(test, self.of("")))

    def give(self, role: str, reason: str, test: Callable[[Column], object]) -> None:
        for column in self.free(test):
            column.take(role, reason)

    def best(self, role: str, test: Callable[[Column], object] = bool) -> list[Column]:
        """Of the free columns that pass the test, those whose name suits the role best."""
        named = self.free(lambda column: fit(role, column.name) and test(column))
        most = max((fit(role, column.name) for column in named), default=0)
        return [column for column in named if fit(role, column.name) == most]

    def settle(self, role: str, reason: str, choices: Sequence[Column]) -> None:
        """Give a role that only one column can have, unless one has it."""
        if choices and not self.of(role):
            if len(choices) > 1:
                raise self.doubt(f"the {role} may be {titles_of(choices)}", choices[0], role)
            choices[0].take(role, reason)

    def doubt(self, readings: str, column: Column, *roles: str) -> InputError:
        # Another table may have a column of that name, which is not to be ignored.
        file = f"{self.table.name}:"
        titles = {role: file * (role == "ignore") + column.title for role in roles}
        cures = " or ".join(f"--role '{title}={role}'" for role, title in titles.items())
        return InputError(f"{self.table.source}: {readings}. Say which, as in {cures}.")


def titles_of(columns: Sequence[Column]) -> str:
    return " or ".join(repr(c.name) if c.name else f"column {c.title}" for c in columns)
