"""Which suggestions are sure enough to be written."""

import torch
from torch import Tensor

# No value is written whose risk is more than this many times the share that may be wrong.
MOST_RISK = 5
LEAST_SHARE_OF_SET = 0.3
STEPS = 200


def to_write(probabilities: Tensor, is_set: bool, precision: float) -> Tensor:
    """A mask over the `probabilities` [cells, values] of one column, each row in descending order.

    It takes all values above the lowest threshold at which the share of written cells without a
    wrong value is expected to be `precision`. Those of a set that are that sure are written
    only if they are a fair part of what it is likely to hold.
    """
    allowed = torch.ones_like(probabilities, dtype=torch.bool)
    allowed[:, 1:] = is_set
    lowest = max(1 - MOST_RISK * (1 - precision), min(0.5, precision))
    for threshold in torch.linspace(lowest, 1, STEPS):
        chosen = allowed & (probabilities >= threshold) & (probabilities > 0)
        chosen[:, 1:] &= probabilities[:, 1:] >= 0.5
        if is_set:
            share = (probabilities * chosen).sum(1) / probabilities.sum(1)
            chosen &= (share >= LEAST_SHARE_OF_SET)[:, None]
        right = probabilities.where(chosen, 1).prod(1)[chosen[:, 0]]
        if not len(right) or right.mean() >= precision:
            return chosen
    return torch.zeros_like(allowed)
