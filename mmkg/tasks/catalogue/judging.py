"""Every cell of a column, scored and explained."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mmkg.rerank.mixer_fit import MASKED
from mmkg.tasks.catalogue.items import Items
from mmkg.tasks.catalogue.kinds.base import CellReason
from mmkg.tasks.catalogue.model import CellModel
from mmkg.tasks.catalogue.reasons import true_reasons
from mmkg.tasks.catalogue.reviewed import Rejections
from mmkg.tasks.catalogue.shortlists import Shortlister, Shortlists

# A value is doubted if it is likelier as a slip than as the truth by this factor.
LEAST_RATIO = 3


@dataclass(frozen=True)
class Judged:
    """The cells of one column.

    Attributes:
        logits: [Q, K] log-odds of the candidates of the `lists`.
        reasons: By item: for an empty cell's best value, or for a doubted cell's best other value.
    """

    lists: Shortlists
    logits: Tensor
    reasons: dict[int, list[CellReason]]

    @property
    def other(self) -> Tensor:
        """[Q, 1]: the slot of the best value that the cell does not have."""
        return self.logits.masked_fill(~self.lists.wrong, MASKED).argmax(1, keepdim=True)

    @property
    def slip_ratios(self) -> Tensor:
        """[Q, K]: for a cell's own values, how much likelier each is as a slip than as true."""
        return (self.lists.slips * (-self.logits.double()).exp()).where(self.lists.own, 0)

    def wording(self, items: Items, column: str, item: int, value: int) -> tuple[str, list[str]]:
        """The reasons for this `value` of an `item` in one line, and the ids of the items in it."""
        reasons, links = self.reasons.get(item, []), items.links[column]
        count = f"{int(links.counts[value]):,} of {len(links.known):,} items have it"
        common = f"no single word, rule or item decides ({count})"
        similar = [items.catalogue.ids[at] for reason in reasons for at in reason.similar]
        return "; ".join(reason.text for reason in reasons) or common, similar


def posterior(ratio: Tensor, prior: float) -> Tensor:
    """The probability of what has this `prior`, given a likelihood `ratio` in its favour."""
    return prior * ratio / (prior * ratio + 1 - prior)


def judge(
    model: CellModel,
    shortlister: Shortlister,
    rejections: Rejections,
    read: Shortlists | None,
) -> Judged:
    """Judge the column of the `rejections`. `read` are cells whose evidence is gathered already."""
    items, column, parts = shortlister.items, rejections.column, []
    reasons: dict[int, list[CellReason]] = {}
    links = items.links[column]
    for at, (group, _) in enumerate(shortlister.groups[column]):
        ready = [] if read is None else [read[torch.from_numpy(np.isin(read.item, group))]]
        rest = group if read is None else np.setdiff1d(group, read.item)
        lists = Shortlists.cat([*ready, *map(shortlister, shortlister.cells(column, at, rest))])
        lists = rejections.without(lists)
        own = Judged(lists, rejections.lowered(model(lists, items), lists, model), {})
        is_empty = torch.from_numpy(~links.is_known)[lists.item]
        is_doubted = own.slip_ratios.amax(1) > LEAST_RATIO
        rows = ((is_empty | is_doubted) & lists.wrong.any(1)).nonzero()[:, 0]
        for cells in shortlister.cells(column, at, lists.item[rows].numpy()):
            some, rows = rows[: len(cells)], rows[len(cells) :]
            found = true_reasons(model, shortlister, cells, lists[some], own.other[some])
            reasons.update(zip(cells.item.tolist(), found, strict=True))
        parts.append((replace(lists, x=torch.zeros(len(lists), 0)), own.logits))
    return Judged(Shortlists.cat([p[0] for p in parts]), torch.cat([p[1] for p in parts]), reasons)
