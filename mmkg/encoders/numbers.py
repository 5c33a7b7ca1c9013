"""Numeric columns as features."""

import torch
from torch import Tensor


def encode_numbers(numbers: Tensor, reference: Tensor) -> Tensor:
    """Two features per column: the value's quantile, scaled to [-1, 1], and whether it is given.

    Quantiles are taken among the `reference` numbers. No unit and no outlier can distort them.
    """
    given = ~numbers.isnan()
    scaled = torch.zeros_like(numbers)
    for column, values in enumerate(numbers.T.contiguous()):
        known = reference[~reference[:, column].isnan(), column].sort().values
        twice_below = torch.searchsorted(known, values) + torch.searchsorted(
            known, values, right=True
        )
        scaled[:, column] = twice_below / max(len(known), 1) - 1
    return torch.cat([scaled * given, given], 1).float()
