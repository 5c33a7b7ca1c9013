"""What `fill` found in a catalogue, in the user's own words."""

from dataclasses import dataclass, field

from mmkg.graph.catalogue import Catalogue, Verdict


@dataclass(frozen=True)
class Suggestion:
    """For one empty cell.

    Attributes:
        values: A few, best first, with their `probabilities`. None if the column has no value yet.
        probability: That the first is right.
        chosen: Those of the `values` that make up the cell: the first, or in a column of sets the
            set.
        written: Whether `chosen` went into the sheet.
        similar: The ids of the items that the `reason` names.
    """

    id: str
    name: str
    column: str
    values: list[str]
    probabilities: list[float]
    probability: float
    chosen: list[str]
    written: bool
    reason: str
    similar: list[str]


@dataclass(frozen=True)
class Doubt:
    """A known `value` that is wrong with this `probability`, and what would fit `instead`."""

    id: str
    name: str
    column: str
    value: str
    instead: str
    probability: float
    reason: str
    similar: list[str]


@dataclass(frozen=True)
class Spelling:
    """A `value` in so many `cells` that seems to be another way to write a commoner one."""

    column: str
    value: str
    cells: int
    instead: str
    cells_instead: int


@dataclass(frozen=True)
class Accuracy:
    """Of a column's `known` cells, each predicted without itself: the share whose first suggestion
    is right, and the share that the `commonest` value gets right. None without known cells."""

    accuracy: float | None
    commonest: float | None
    known: int


@dataclass(frozen=True)
class Findings:
    """Suggestions stand in the sheet's order, doubts surest first.

    Attributes:
        thumbnails: By id, a small picture of each item that has one.
        verdicts: Those that were given, and have been applied.
        earlier: By id, the names of the items of a kept run that reasons refer to.
    """

    catalogue: Catalogue
    precision: float
    accuracy: dict[str, Accuracy]
    suggestions: list[Suggestion]
    doubts: list[Doubt]
    spellings: list[Spelling]
    thumbnails: dict[str, bytes]
    verdicts: list[Verdict]
    earlier: dict[str, str] = field(default_factory=dict)
