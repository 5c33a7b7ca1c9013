"""MRR by groups of queries, beside a baseline's."""

from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor

DEGREES = {0: "none", 1: "1–2", 3: "3–9", 10: "10–29", 30: "30–99", 100: "100 or more"}
DIRECTIONS = ("forwards", "in reverse")
"""Queries for tails, and queries for heads."""
Rows = list[tuple[str, float, float | None, int]]
"""A label, the MRR, the baseline's, and the number of queries."""


def grouped(groups: Tensor, labels: Sequence[str], ranks: Tensor, baseline: Tensor) -> Rows:
    table = pd.DataFrame({"own": (1 / ranks).numpy(), "baseline": (1 / baseline).numpy()})
    by_group = table.groupby(groups.numpy())
    found = by_group.mean().assign(queries=by_group.size())
    return [(labels[at], own, other, queries) for at, own, other, queries in found.itertuples()]


def by_relation(relation: Tensor, names: Sequence[str], ranks: Tensor, baseline: Tensor) -> Rows:
    """A row for each of the query `relation`s. Relations with the most queries come first, each
    with its two directions together."""
    order = (relation // 2).bincount().argsort(descending=True, stable=True)
    labels = [f"{names[at]}, {direction}" for at in order.tolist() for direction in DIRECTIONS]
    return grouped(2 * order.argsort()[relation // 2] + relation % 2, labels, ranks, baseline)


def by_degree(degree: Tensor, ranks: Tensor, baseline: Tensor) -> Rows:
    groups = torch.bucketize(degree, torch.tensor(list(DEGREES)), right=True) - 1
    return grouped(groups, list(DEGREES.values()), ranks, baseline)
