"""Folds of the training facts. Stages that were trained without one give a mixer more examples."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.facts import among, degrees, fact_keys, mirrored
from mmkg.rerank.settings import TRAINING_FOLDS
from mmkg.runtime.tensors import sampled

KINDS = 8
# Without more of a kind than this, the graph would no longer be like the whole one.
MOST_OF_A_KIND = 0.2


def training_fold(train: Tensor, fold: int, like: Tensor | None = None) -> Tensor:
    """[n] mask of one fold of the [n, 3] `train` facts: a tenth of them. No two folds overlap.

    Args:
        like: [m, 3] held-out facts. The fold then has their shares of facts whose ends another
            fact links, and of facts with an end that has no other. It is smaller, or empty, if
            too few training facts are of those kinds.
    """
    chance = torch.full((len(train),), 1 / TRAINING_FOLDS)
    if like is not None:
        kinds = _kinds(train, train, own=1)
        wanted = _kinds(like, train, own=0).bincount(minlength=KINDS) / max(len(like), 1)
        present = kinds.bincount(minlength=KINDS).clamp(min=1) / len(train)
        chance = (chance * (wanted / present)[kinds]).clamp(max=MOST_OF_A_KIND)
    # No fact has the place 0 in a fold, so one is always left to train on.
    place = sampled(torch.arange(len(train))) / len(train)
    return (fold * chance < place) & (place <= (fold + 1) * chance)


def _kinds(facts: Tensor, train: Tensor, own: int) -> Tensor:
    """[n] what `train` says of each fact's ends, apart from the `own` 0 or 1 times that it has the
    fact itself. Makers of data sets often keep some of these kinds out of the held-out facts."""
    # With their ends in order and no relation, all facts about one pair are equal.
    asked, known = fact_keys(*(F.pad(x[:, ::2].sort().values, (0, 1)) for x in (facts, train)))
    known = np.sort(known)
    links = torch.from_numpy(known.searchsorted(asked, "right") - known.searchsorted(asked)) - own
    is_mirrored = among(mirrored(facts), train) & (facts[:, 0] != facts[:, 2])
    degree = degrees(train, int(facts.numpy().max(initial=0)) + 1)
    is_alone = degree[facts[:, ::2]].amin(1) <= own
    return is_mirrored + 2 * (links > is_mirrored) + 4 * is_alone
