"""Evidence from kernel ridge regression."""

import torch
from torch import Tensor

from mmkg.rerank.evidence import stacked
from mmkg.tasks.catalogue.cells import Cells
from mmkg.tasks.catalogue.kernel import ALL, CONTENT
from mmkg.tasks.catalogue.kinds.base import CellEvidence


class RidgeEvidence(CellEvidence):
    """Regression on whether an item has each value: from all views, and from its content alone."""

    name = "ridge"
    compared = ("score", "log", "content", "content log")
    columns = (*compared, "log of the rest", "total", "share of links")
    prior = {"score": 3.0, "log": 0.5, "log of the rest": -0.5}

    def nominate(self, cells: Cells, scores: Tensor) -> None:
        scores.add_(ridge_scores(cells, ALL), alpha=0.7).add_(
            ridge_scores(cells, CONTENT), alpha=0.3
        )

    def forward(self, cells: Cells, candidates: Tensor) -> Tensor:
        full, content = (ridge_scores(cells, own).gather(1, candidates) for own in (ALL, CONTENT))
        logs = [(x.clamp(0, 1) + 0.02).log() for x in (full, content, 1 - full)]
        total = ridge_scores(cells, ALL).sum(1, keepdim=True).clamp(min=0).log1p()
        # So the mixer knows a new row, which has no link yet, from an old one.
        share = cells.compared.share_of_links[:, None]
        return stacked([full, logs[0], content, logs[1], logs[2], total, share], candidates)


def ridge_scores(cells: Cells, which: int) -> Tensor:
    """[Q, values], exactly as if the regression had been fitted without the hidden items.

    With A the inverse and a the coefficients, leaving out the items S turns the prediction k a into
    k a - (k A)_S (A_SS)⁻¹ a_S.
    """
    if (key := (RidgeEvidence, which)) not in cells.cache:
        block = cells.block
        inverse, coefficients = block.solutions[which]
        k = block.kernel(cells.compared.similarities[which], which)
        scores, place = k @ coefficients, block.place[cells.hidden]
        if (is_hidden := place >= 0).any():
            among = inverse[place[:, :, None], place[:, None]]
            among = among.where(is_hidden[:, None] & is_hidden[..., None], torch.eye(place.size(1)))
            pull = torch.stack([torch.linalg.vecdot(k, inverse[own]) for own in place.T], 1)
            for share, own in zip(
                torch.linalg.solve(among, pull * is_hidden).T, place.T, strict=True
            ):
                scores.addcmul_(coefficients[own], share[:, None], value=-1)
        if len(block.values) < (size := len(cells.links.values)):
            scores = torch.zeros(len(cells), size).index_copy_(1, block.values, scores)
        cells.cache[key] = scores
    return cells.cache[key]
