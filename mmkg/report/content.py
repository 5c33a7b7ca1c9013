"""What a page is made of, whatever the kind of run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from mmkg.report.charts import Chart, chart

DEGREES = {0: "none", 1: "1–2", 3: "3–9", 10: "10–29", 30: "30–99", 100: "100 or more"}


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
    """Rows of a label, the run's MRR, the baseline's (or None), and the number of queries."""

    title: str
    note: str
    rows: list[tuple[str, float, float | None, int]]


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


def learning_curves(history: Sequence[Mapping[str, Any]]) -> list[Chart]:
    epochs = [entry["epoch"] for entry in history]
    return [
        chart(title, "epoch", epochs, [entry[key] for entry in history])
        for key, title in {
            "valid_mrr": "Validation MRR in training",
            "loss": "Training loss",
        }.items()
        if history[-1][key] is not None
    ]


def grouped(
    title: str,
    note: str,
    groups: Tensor,
    labels: Sequence[str],
    ranks: Tensor,
    baseline: Tensor,
    by_size: bool = False,
) -> Bars:
    table = pd.DataFrame({"own": (1 / ranks).numpy(), "baseline": (1 / baseline).numpy()})
    by_group = table.groupby(groups.numpy())
    found = by_group.mean().assign(queries=by_group.size())
    found = found.sort_values("queries", ascending=False, kind="stable") if by_size else found
    return Bars(title, note, [(labels[at], *rest) for at, *rest in found.itertuples()])


def by_degree(degree: Tensor, ranks: Tensor, baseline: Tensor) -> Bars:
    groups = torch.bucketize(degree, torch.tensor(list(DEGREES)), right=True) - 1
    note = "By the number of training facts of the entity that is asked about."
    return grouped("Accuracy by degree", note, groups, list(DEGREES.values()), ranks, baseline)
