"""All that is learned about a catalogue: weights over views and evidence. None is an item's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmkg.rerank.mixer import Mixer
from mmkg.rerank.mixer_fit import LEAST_QUERIES, MASKED, fit_mixer
from mmkg.runtime.compiled import side_by_side
from mmkg.runtime.fitting import argmin
from mmkg.runtime.tensors import sampled
from mmkg.tasks.catalogue.items import Items
from mmkg.tasks.catalogue.kernel import Kernel
from mmkg.tasks.catalogue.shortlists import Shortlister, Shortlists, default_evidence, input_names

MOST_GROUPS, MOST_EXAMPLES = 3, 24_000
CALIBRATION_PRECISION, BELOW_CHANCE, USUAL_SLIP = 4.0, 0.75, -4.6
QUANTILES, SHRINKAGE, LAYER_PRECISION = 201, 0.3, 20.0


class CellModel(nn.Module):
    """A kernel for each column, and the one mixer.

    Args:
        views: For each column that can be filled, the names of the views that may tell about it.
        network: Whether the mixer has one.

    Attributes:
        calibration: [columns, 5]: the logarithm of a factor for the scores and an offset for them,
            how those two change where a row lacks its links, and half the change in the log-odds
            of a slip.
        is_informed: [columns]: False where the evidence says nothing, so that only counts do.
        likeness: [columns, QUANTILES] of how like each known item is to its nearest other.
    """

    calibration: Tensor
    is_informed: Tensor
    likeness: Tensor

    def __init__(self, views: Mapping[str, Sequence[str]], network: bool) -> None:
        super().__init__()
        self.kernels = {column: Kernel(names) for column, names in views.items()}
        self.kernel_list = nn.ModuleList(self.kernels.values())
        evidence = default_evidence()
        prior = {f"{kind.name}/{name}": w for kind in evidence for name, w in kind.prior.items()}
        self.mixer = Mixer(input_names(evidence), len(views), prior, network)
        self.register_buffer("calibration", torch.zeros(len(views), 5))
        self.register_buffer("is_informed", torch.ones(len(views), dtype=torch.bool))
        self.register_buffer("likeness", torch.zeros(len(views), QUANTILES))

    @classmethod
    def untrained(cls, items: Items) -> "CellModel":
        columns = [column for column, links in items.links.items() if len(links.known)]
        known = sum(len(links.known) for links in items.links.values())
        views = {column: [view.name for view in items.views_for(column)] for column in columns}
        return cls(views, known >= 2 * LEAST_QUERIES["network"])

    def error_rate(self, column: str) -> float:
        """The share of the `column`'s known cells that seem to be mistakes."""
        return float(_error_rate(self.calibration[list(self.kernels).index(column)]))

    def fit_kernels(self, items: Items) -> None:
        side_by_side(lambda column: self.kernels[column].fit(items, column), list(self.kernels))

    def fit_mixer(self, shortlister: Shortlister) -> dict[str, Shortlists]:
        """Fit the mixer and its calibration. Returns the known cells that it read, as they are."""
        plain, taught = {}, {}
        for group, column in enumerate(self.kernels):
            plain[column], bare = _examples(shortlister, column)
            self.likeness[group] = plain[column].likeness.quantile(torch.linspace(0, 1, QUANTILES))
            # Leaving a cell out makes its own value a little rarer. Where nothing else tells, the
            # mixer would learn to read that, and seem always right.
            links = shortlister.items.links[column]
            commonest = (links.counts.max() - 1) / len(links.known)
            self.is_informed[group] = (
                plain[column].right[:, 0].float().mean() >= BELOW_CHANCE * commonest
            )
            if self.is_informed[group]:
                taught[group] = Shortlists.cat([plain[column], *bare])
        shortlister.end_teaching()
        if taught and (examples := sampled(Shortlists.cat([*taught.values()]))).right.any():
            with torch.enable_grad():
                shrinkage = SHRINKAGE if self.mixer.network else 1
                fit_mixer(self.mixer, examples, lambda: 1, shrinkage, LAYER_PRECISION)
                for group, own in taught.items():
                    self.calibration[group] = self._calibration(own)
        return plain

    def forward(self, lists: Shortlists, items: Items) -> Tensor:
        """[Q, K] calibrated log-odds for cells of one column. A known cell is left to the member
        of the mixer that was fitted without it."""
        group = int(lists.group[0])
        links = items.links[list(self.kernels)[group]]
        if not self.is_informed[group]:
            return (links.counts[lists.candidates] / (len(links.known) + 1)).logit()
        is_known = torch.from_numpy(links.is_known)[lists.item]
        scores = torch.empty(lists.candidates.shape)
        scores[is_known] = self.mixer(*(x[is_known] for x in (lists.x, lists.group, lists.fold)))
        scores[~is_known] = self.mixer(lists.x[~is_known], lists.group[~is_known])
        return lists.logits(self._calibrated(scores, lists, self.calibration[group]))

    def _calibrated(self, scores: Tensor, lists: Shortlists, weights: Tensor) -> Tensor:
        lacking = 1 - lists.x[:, :1, self.mixer.names.index("ridge/share of links")]
        factor, offset = weights[:2, None, None] + 3 * weights[2:4, None, None] * lacking
        return scores * factor.exp() + offset

    def _calibration(self, lists: Shortlists) -> Tensor:
        scores = lists.held_out_scores(self.mixer)
        # In a set, the first value would otherwise count for little beside the many others.
        first = scores.masked_fill(~lists.listed, MASKED).argmax(1, keepdim=True)
        is_first = torch.zeros_like(lists.right).scatter_(1, first, True)
        firsts = replace(lists, right=lists.right & is_first, wrong=lists.wrong & is_first)

        def loss(weights: Tensor) -> Tensor:
            own = self._calibrated(scores, lists, weights), _error_rate(weights)
            misfit = lists.losses(*own) + (2 * firsts.losses(*own) if lists.is_set[0] else 0)
            return (misfit.sum() + CALIBRATION_PRECISION * weights.square().sum()) / len(lists)

        return argmin(loss, torch.zeros(5), iterations=20)


def _error_rate(weights: Tensor) -> Tensor:
    return (USUAL_SLIP + 2 * weights[4]).sigmoid()


def _examples(shortlister: Shortlister, column: str) -> tuple[Shortlists, list[Shortlists]]:
    """Known cells as they are, and some of them again with other links of their row hidden."""
    items, groups = shortlister.items, shortlister.groups[column]
    links, random = items.links[column], np.random.default_rng(0)
    known = [group[links.is_known[group]] for group, _ in groups]
    filled = [at for at, own in enumerate(known) if len(own)]
    chosen = filled[:: -(-len(filled) // MOST_GROUPS)]
    plain, bare = list[Shortlists](), list[Shortlists]()
    for at in chosen:
        rows = random.permutation(known[at])[
            : MOST_EXAMPLES // len(shortlister.kernels) // len(chosen)
        ]
        plain += map(shortlister, shortlister.cells(column, at, rows))
        rows = rows[shortlister.may_be_bare[rows]]
        if edited := dict(_with_gaps(items, column, rows, random)):
            bare += map(shortlister, shortlister.cells(column, at, rows, edited))
    return Shortlists.cat(plain), bare


def _with_gaps(
    items: Items, column: str, rows: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[str, list[Any]]]:
    """The other link columns of these rows. Half lose all, as next week's rows will lack all; the
    rest get the gaps of a row that is to be filled."""
    empty = (~items.links[column].is_known).nonzero()[0]
    like = random.choice(empty if len(empty) else rows, len(rows))
    keeps_some = random.random(len(rows)) < 0.5 * bool(len(empty))
    for name, links in items.links.items():
        if name != column and len(links.known):
            kept = keeps_some & links.is_known[like]
            yield (
                name,
                [links.cells[row] if own else () for row, own in zip(rows, kept, strict=True)],
            )
