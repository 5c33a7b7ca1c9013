"""What a page is made of, whatever the kind of run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mmkg.evaluation.breakdowns import Rows
from mmkg.report.charts import Chart, chart
from mmkg.training.progress import HistoryEntry

BREAKDOWNS = {
    "by_relation": (
        "Accuracy by relation",
        "Forwards goes from an item to its value, and in reverse from a value to the items that "
        "have it. Most queries first.",
    ),
    "by_relation_jointly": (
        "Accuracy by relation, both directions together",
        "This run stored one figure for a relation and its reverse, which may differ widely. Most "
        "queries first.",
    ),
    "by_degree": ("Accuracy by degree", "By the training facts of the entity that is asked about."),
    "by_form": ("Accuracy by modality", "By the form in which C is given."),
    "by_modality": (
        "What each modality adds",
        "The same weights, with one modality hidden. Training without it may lose less.",
    ),
}

FIRST_FIT = (
    "All figures are those of the first fit. The run was then fitted once more, on all supplied "
    "facts"
)


@dataclass(frozen=True)
class Step:
    """A relation walked to an entity. The first step of a chain has no relation."""

    entity: int
    relation: str = ""
    backwards: bool = False
    picture_only: bool = False


@dataclass(frozen=True)
class Card:
    chain: list[Step]
    badge: str
    remark: str
    reason: list[Step] = field(default_factory=list)


@dataclass(frozen=True)
class Bars:
    title: str
    note: str
    rows: Rows


@dataclass
class Content:
    title: str
    figures: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    bars: list[Bars] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    gallery_title: str = ""
    gallery_note: str = ""
    cards: list[Card] = field(default_factory=list)


def learning_curves(history: Sequence[HistoryEntry]) -> list[Chart]:
    epochs = [entry.epoch for entry in history]
    titles = {"valid_mrr": "Validation MRR, before mixing", "loss": "Training loss"}
    curves = {title: [getattr(entry, key) for entry in history] for key, title in titles.items()}
    return [chart(title, "epoch", epochs, own) for title, own in curves.items() if None not in own]


def bars(breakdowns: Mapping[str, Any]) -> list[Bars]:
    return [
        Bars(*words, breakdowns[key]) for key, words in BREAKDOWNS.items() if breakdowns.get(key)
    ]


def for_a_run(warnings: list[str], final: bool) -> list[str]:
    """The audit's `warnings`. A `final` run holds nothing out, but has its first fit's figures."""
    return [line for line in warnings if not (final and line.startswith("There is no accuracy"))]
