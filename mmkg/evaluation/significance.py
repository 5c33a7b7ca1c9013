"""Whether two sets of figures differ by more than chance."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

SIGN_FLIPS = 10_000
SIGNS_AT_ONCE = 4_000_000
Z_95 = statistics.NormalDist().inv_cdf(0.975)


def paired_test(differences: Tensor) -> list[dict[str, float]]:
    """For each column of `differences` [n, columns] between paired measurements: their mean
    "difference", the "low" and "high" ends of its 95% interval, and a two-sided "p_value".

    The p-value is the share of random flips of the signs that give a mean at least as far from 0.
    """
    x, generator = differences.double(), torch.Generator().manual_seed(0)
    mean, error = x.mean(0), (x.std(0) / len(x) ** 0.5).nan_to_num()
    reached, step = torch.zeros_like(mean), max(1, SIGNS_AT_ONCE // len(x))
    for start in range(0, SIGN_FLIPS, step):
        shape = min(step, SIGN_FLIPS - start), len(x)
        signs = 2 * torch.randint(2, shape, generator=generator, dtype=x.dtype) - 1
        reached += ((signs @ x).abs() >= x.sum(0).abs() - 1e-9).sum(0)
    columns = mean, mean - Z_95 * error, mean + Z_95 * error, (reached + 1) / (SIGN_FLIPS + 1)
    keys = "difference", "low", "high", "p_value"
    return [dict(zip(keys, own, strict=True)) for own in torch.stack(columns, 1).tolist()]


def over_seeds(figures: Sequence[Mapping[str, Any]], how: Any) -> dict[str, Any]:
    """Figures laid out like each of these, with `how`, such as the mean, of each measure. Counts
    are the same for every seed, and stay."""
    found = {}
    for key, first in figures[0].items():
        values = [own[key] for own in figures]
        if isinstance(first, Mapping):
            found[key] = over_seeds(values, how)
        else:
            found[key] = how(values) if isinstance(first, float) else first
    return found
