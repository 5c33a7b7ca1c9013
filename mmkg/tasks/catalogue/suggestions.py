"""From a column's judged cells to suggestions for its empty ones."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import torch

from mmkg.tasks.catalogue.applicability import applies, familiar
from mmkg.tasks.catalogue.findings import Suggestion
from mmkg.tasks.catalogue.items import Items
from mmkg.tasks.catalogue.judging import Judged
from mmkg.tasks.catalogue.model import CellModel
from mmkg.tasks.catalogue.precision import to_write

SHOWN, LEAST_SHOWN = 5, 0.1
ACCEPTED, NOTHING_KNOWN = "accepted in review", "no value is known that could go here"


def suggest(
    model: CellModel,
    items: Items,
    column: str,
    judged: Judged,
    precision: float,
    writable: Collection[int],
) -> Iterator[tuple[int, Suggestion]]:
    """Each empty cell's item and suggestion. Only those of the `writable` items are written."""
    links, group = items.links[column], list(model.kernels).index(column)
    rows = torch.from_numpy(~links.is_known)[judged.lists.item]
    lists, catalogue = judged.lists[rows], items.catalogue
    applying = applies(items, column, lists.item.numpy())
    known = familiar(lists.likeness, model.likeness[group], len(links.known))
    # So many known cells cannot show that a rule has no exception.
    found = judged.logits[rows].double().sigmoid().clamp(max=1 - 1 / (len(links.known) + 2))
    found, order = (found * lists.listed).sort(dim=1, descending=True, stable=True)
    found *= (1 - model.error_rate(column)) * torch.minimum(applying, known)[:, None]
    may_write = torch.from_numpy(np.isin(lists.item, list(writable)))
    written = to_write(found * may_write[:, None], links.is_set, precision).sum(1)
    likely = (found >= 0.5).sum(1).clamp(min=1, max=None if links.is_set else 1)
    shown = (found >= LEAST_SHOWN).sum(1).clamp(min=SHOWN).minimum(lists.listed.sum(1))
    parts = lists.item, lists.candidates.gather(1, order), found.round(decimals=4), shown, written
    doubts = zip(likely.tolist(), (applying < 0.5).tolist(), (known < 0.75).tolist(), strict=True)
    for item, candidates, chances, size, sure, (most, is_idle, is_strange) in zip(
        *(own.tolist() for own in parts), doubts, strict=True
    ):
        values = [links.values[value] for value in candidates[:size]]
        if not values:
            yield item, without_model(items, item, column, (), False)
            continue
        reason, similar = judged.wording(items, column, item, candidates[0])
        reason = f"for “{values[0]}”: " * ((sure or most) > 1) + reason
        reason += f"; but items of its kind have no {column}" * is_idle
        reason += f"; but it is unlike the items whose {column} is known" * (is_strange > is_idle)
        about = catalogue.ids[item], catalogue.names[item], column, values, chances[:size]
        yield (
            item,
            Suggestion(*about, chances[0], values[: sure or most], sure > 0, reason, similar),
        )


def without_model(
    items: Items, item: int, column: str, accepted: Sequence[str], writable: bool
) -> Suggestion:
    """For a cell whose values were `accepted`; without any, for one of which nothing can be said."""
    about, values = (items.catalogue.ids[item], items.catalogue.names[item], column), [*accepted]
    reason, is_sure = ACCEPTED if values else NOTHING_KNOWN, bool(values)
    chances = [1.0] * len(values)
    return Suggestion(
        *about, values, chances, float(is_sure), values, is_sure and writable, reason, []
    )
