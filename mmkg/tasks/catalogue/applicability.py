"""How far what holds for the known cells can be trusted to hold for an empty one.

The mixer has seen only cells that have a value, of items like those that have one.
"""

import numpy as np
import torch
from torch import Tensor

from mmkg.tasks.catalogue.items import Items
from mmkg.tasks.catalogue.kernel import Comparison
from mmkg.tasks.catalogue.terms import owners

MOST_COMPARED, MOST_FITTED, NEIGHBOURS, ROWS_PER_PASS = 4000, 500, 10, 1024
# How often a column has a value although it does not apply.
STRAY = 0.02
ROUNDS, SLACK, TAIL = 30, 4, 0.05


def applies(items: Items, column: str, empty: np.ndarray) -> Tensor:
    """For each of the `empty` items, the probability that the column is one for its kind.

    It is low where the items that share a value with it, or are most like it, nearly all lack the
    column while others have it. A row without any link is new, and shows nothing.
    """
    is_filled = items.links[column].is_known
    is_old = np.any([links.is_known for links in items.links.values()], 0)
    found = np.ones(len(empty))
    if is_filled[is_old].all() or not len(empty):
        return torch.from_numpy(found).float()
    # Beside a single value, as in a column of ticks, an empty cell is as likely to mean "no".
    if len(items.links[column].values) == 1:
        found *= is_filled[is_old].mean()
    for other in (
        links for name, links in items.links.items() if name != column and len(links.known)
    ):
        item, value = owners(other.bags), other.bags.term
        total, filled = np.bincount(value), np.bincount(value, is_filled[item])
        mixture = _Mixture(filled, total)
        # Of several values, one that calls for the column is enough.
        best = np.where(other.is_known, 0.0, 1.0)
        np.maximum.at(best, item, mixture.applies(filled[value], total[value] - 1))
        found = np.minimum(found, best[empty])
    old = np.random.default_rng(0).permutation(is_old.nonzero()[0])[:MOST_COMPARED]
    if (size := min(NEIGHBOURS, len(old) // 4)) and (views := items.views_for(column)):
        comparison, counts = Comparison(views, [1] * len(views), old), []
        asked = np.concatenate([old[:MOST_FITTED], empty])
        for rows in np.array_split(asked, -(-len(asked) // ROWS_PER_PASS)):
            similarity = comparison(rows)[0] * comparison.diagonal.clamp(min=1).rsqrt()
            similarity[torch.from_numpy(rows[:, None] == old)] = -torch.inf
            counts.append(is_filled[old[similarity.topk(size).indices.numpy()]].sum(1))
        fitted, filled = np.split(np.concatenate(counts), [len(asked) - len(empty)])
        mixture = _Mixture(fitted, np.full(len(fitted), size))
        found = np.minimum(found, mixture.applies(filled, np.full(len(filled), size)))
    return torch.from_numpy(found).float()


class _Mixture:
    """Groups of items, of which so many are `filled` of their `total`. In a `share` of the groups
    the column does not apply; in the others its cells are filled at one `rate`. Fitted by EM, so
    the share vanishes where gaps fall at random."""

    def __init__(self, filled: np.ndarray, total: np.ndarray) -> None:
        self.share, self.rate = 0.1, (filled.sum() + 1) / (total.sum() + 2)
        for _ in range(ROUNDS):
            chance = self.applies(filled, total)
            self.share = ((1 - chance).sum() + 1e-3) / (len(chance) + 5)
            self.rate = (chance @ filled + 1) / (chance @ total + 2)

    def applies(self, filled: np.ndarray, total: np.ndarray) -> np.ndarray:
        stray = STRAY * self.rate
        odds = filled * np.log(1 / STRAY) + (total - filled) * np.log((1 - self.rate) / (1 - stray))
        return 1 / (1 + np.exp((np.log(self.share / (1 - self.share)) - odds).clip(max=50)))


def familiar(likeness: Tensor, quantiles: Tensor, known: int) -> Tensor:
    """A factor up to 1 for each empty cell, from its item's `likeness` to the nearest known one.

    It is low where far more items are strange than the `quantiles` of the `known` cells lead one to
    expect, as when a new kind of item has come that no known value fits.
    """
    ranked, order = likeness.sort()
    share = torch.searchsorted(quantiles, ranked + 1e-4) / len(quantiles)
    expected, seen = (share + 1 / known) * len(ranked), torch.arange(1, len(ranked) + 1)
    factor = (SLACK * (expected + 1) / seen).clamp(max=1).where(share <= TAIL, 1)
    factor = factor.flip(0).cummin(0).values.flip(0)
    # Cross-validation says nothing of an item that is stranger than any known one.
    return torch.empty_like(factor).index_copy_(
        0, order, factor.where(share > 0, factor.clamp(max=0.7))
    )
