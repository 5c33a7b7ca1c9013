"""Learning from a person's verdicts."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from mmkg.graph.catalogue import Catalogue, Verdict
from mmkg.graph.vocabulary import spelling_key
from mmkg.tasks.catalogue.items import Items
from mmkg.tasks.catalogue.kernel import Comparison, Kernel
from mmkg.tasks.catalogue.kinds.neighbours import SHARPNESS
from mmkg.tasks.catalogue.model import CellModel
from mmkg.tasks.catalogue.shortlists import Shortlists

MOST_COMPARED, ROWS_PER_PASS = 2000, 256
# The nearest item with a value stands for a few.
BEHIND_NEAREST = 2


def latest(verdicts: Sequence[Verdict], catalogue: Catalogue) -> list[Verdict]:
    """A later verdict replaces an earlier one on its value; in a column of single values, so does
    the acceptance of another value."""
    by_cell: dict[tuple[str, str], dict[str, Verdict]] = {}
    for verdict in verdicts:
        own = by_cell.setdefault((verdict.id, verdict.column), {})
        if verdict.accepted and verdict.column not in catalogue.separators:
            own.update({key: other._replace(accepted=False) for key, other in own.items()})
        own[spelling_key(verdict.value)] = verdict
    return [verdict for own in by_cell.values() for verdict in own.values()]


def corrected(catalogue: Catalogue, verdicts: Sequence[Verdict]) -> Catalogue:
    """A copy whose cells have the accepted values, and not the rejected ones."""
    links = {column: list(cells) for column, cells in catalogue.links.items()}
    place = {id_: at for at, id_ in enumerate(catalogue.ids)}
    for id_, column, value, accepted in verdicts:
        cell = links[column][place[id_]]
        others = tuple(own for own in cell if spelling_key(own) != spelling_key(value))
        if not accepted:
            links[column][place[id_]] = others
        elif others == cell:
            links[column][place[id_]] = (*(cell if column in catalogue.separators else ()), value)
    return replace(catalogue, links=links)


class Rejections:
    """The values that were rejected in one `column`, whose `kernel` says which items are alike."""

    def __init__(self, items: Items, column: str, kernel: Kernel, verdicts: Sequence[Verdict]):
        self.items, self.column, self.kernel, links = items, column, kernel, items.links[column]
        own = [verdict for verdict in verdicts if verdict.column == column and not verdict.accepted]
        place = {id_: at for at, id_ in enumerate(items.catalogue.ids)} if own else {}
        pairs = [(place[verdict.id], links.number(verdict.value)) for verdict in own]
        self.item, self.value = torch.tensor([p for p in pairs if p[1] >= 0]).long().view(-1, 2).T

    def without(self, lists: Shortlists) -> Shortlists:
        """No cell lists a value that was rejected for it."""
        size = len(self.items.links[self.column].values)
        asked = lists.item[:, None] * size + lists.candidates
        return replace(lists, wrong=lists.wrong & ~torch.isin(asked, self.item * size + self.value))

    def lowered(self, logits: Tensor, lists: Shortlists, model: CellModel) -> Tensor:
        """In an empty cell, the items for which a value was rejected vote against it, and the
        nearest that has it votes for it; each by its similarity."""
        is_empty = torch.from_numpy(~self.items.links[self.column].is_known)[lists.item]
        if not len(self.item) or not is_empty.any():
            return logits
        views, item, value = self.items.views_for(self.column), self.item, self.value
        item, value = item[-MOST_COMPARED:], value[-MOST_COMPARED:]
        comparison = Comparison(views, self.kernel.weights(views), item.numpy())
        nearest = lists.x[..., model.mixer.names.index("neighbours/nearest")]
        logits = logits.clone()
        for rows in is_empty.nonzero()[:, 0].split(ROWS_PER_PASS):
            similarity, own = comparison(lists.item[rows].numpy())
            cosine = similarity * (own[:, None] * comparison.diagonal).clamp(min=1e-6).rsqrt()
            weight = (SHARPNESS * cosine).expm1().clamp(min=0)
            against = ((lists.candidates[rows, :, None] == value) * weight[:, None]).sum(2)
            support = BEHIND_NEAREST * (SHARPNESS * nearest[rows]).exp()
            lower = logits[rows].double().sigmoid() * support / (support + against)
            logits[rows] = lower.logit(1e-12).float()
        return logits
