"""Reasons that are true: each is named only if the score falls without its evidence."""

from dataclasses import replace

import torch
from torch import Tensor

from mmkg.tasks.catalogue.cells import Cells
from mmkg.tasks.catalogue.kinds.base import CellReason
from mmkg.tasks.catalogue.model import CellModel
from mmkg.tasks.catalogue.shortlists import Shortlister, Shortlists

# In log-odds.
LEAST_FALL = 0.1
MOST_REASONS = 3


def true_reasons(
    model: CellModel, shortlister: Shortlister, cells: Cells, lists: Shortlists, slot: Tensor
) -> list[list[CellReason]]:
    """For each of the `cells`, what raised the candidate in this `slot` [Q, 1], most first."""
    before = model(lists, cells.items).gather(1, slot)[:, 0]
    found: list[list[tuple[float, CellReason]]] = [[] for _ in range(len(cells))]
    for kind in shortlister.evidence:
        offered = kind.reasons(cells, lists.candidates.gather(1, slot))
        if reasons := {query: own for query, own in enumerate(offered) if own}:
            rows = torch.tensor(list(reasons))
            without = shortlister.again(_without(cells, reasons), lists[rows])
            falls = before[rows] - model(without, cells.items).gather(1, slot[rows])[:, 0]
            for (query, reason), fall in zip(reasons.items(), falls.tolist(), strict=True):
                found[query] += [(fall, reason)] * (fall > LEAST_FALL)
    return list(map(_strongest, found))


def _strongest(found: list[tuple[float, CellReason]]) -> list[CellReason]:
    """One for each text that they point to, as a word and the value's name are often the same."""
    kept: dict[str | None, CellReason] = {}
    for _, reason in sorted(found, key=lambda pair: -pair[0]):
        kept.setdefault(reason.edit[0] if reason.edit else None, reason)
    return list(kept.values())[:MOST_REASONS]


def _without(cells: Cells, reasons: dict[int, CellReason]) -> Cells:
    """The cells that have a reason, each without its evidence."""
    columns = {own.edit[0] for own in reasons.values() if own.edit}
    edited = {column: [cells.cell(column, query) for query in reasons] for column in columns}
    hidden = torch.full((len(reasons), max(len(own.similar) for own in reasons.values())), -1)
    for row, own in enumerate(reasons.values()):
        if own.edit:
            edited[own.edit[0]][row] = own.edit[1]
        hidden[row, : len(own.similar)] = torch.tensor(own.similar)
    return replace(cells, item=cells.item[list(reasons)], edited=edited, also_hidden=hidden)
