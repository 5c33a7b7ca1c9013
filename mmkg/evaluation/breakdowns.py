"""MRR by groups of queries, beside a baseline's."""

from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor

DEGREES = {0: "none", 1: "1–2", 3: "3–9", 10: "10–29", 30: "30–99", 100: "100 or more"}
Rows = list[tuple[str, float, float | None, int]]
"""A label, the MRR, the baseline's, and the number of queries."""


def grouped(groups: Tensor, labels: Sequence[str], ranks: Tensor, baseline: Tensor) -> Rows:
    table = pd.DataFrame({"own": (1 / ranks).numpy(), "baseline": (1 / baseline).numpy()})
    by_group = table.groupby(groups.numpy())
    found = by_group.mean().assign(queries=by_group.size())
    return [(labels[at], own, other, queries) for at, own, other, queries in found.itertuples()]


def by_relation(relation: Tensor, names: Sequence[str], ranks: Tensor, baseline: Tensor) -> Rows:
    """Most queries first. `relation` holds query relations."""
    return sorted(grouped(relation // 2, names, ranks, baseline), key=lambda row: -row[3])


def by_degree(degree: Tensor, ranks: Tensor, baseline: Tensor) -> Rows:
    groups = torch.bucketize(degree, torch.tensor(list(DEGREES)), right=True) - 1
    return grouped(groups, list(DEGREES.values()), ranks, baseline)
