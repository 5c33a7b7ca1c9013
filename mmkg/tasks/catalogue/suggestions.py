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

SHOWN, LEAST_SHOWN, DOUBTFUL = 5, 0.1, 0.75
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
    links, catalogue = items.links[column], items.catalogue
    rows = torch.from_numpy(~links.is_known)[judged.lists.item]
    lists, known = judged.lists[rows], len(links.known)
    applying = applies(items, column, lists.item.numpy())
    usual = familiar(lists.likeness, model.likeness[list(model.kernels).index(column)], known)
    found = judged.logits[rows].double().sigmoid() * lists.listed
    found, order = found.sort(dim=1, descending=True, stable=True)
    # So many known cells cannot show that a rule has no exception.
    found = (found * (1 - model.error_rate(column))).clamp(max=1 - 1 / (known + 2))
    found *= torch.minimum(applying, usual)[:, None]

    may_write = torch.from_numpy(np.isin(lists.item, list(writable)))
    written = to_write(found * may_write[:, None], links.is_set, precision).sum(1)
    likely = (found >= 0.5).sum(1).clamp(min=1, max=None if links.is_set else 1)
    chosen, is_written = written.where(written > 0, likely).tolist(), (written > 0).tolist()
    shown = (found >= LEAST_SHOWN).sum(1).clamp(min=SHOWN).minimum(lists.listed.sum(1)).tolist()
    candidates, chances = (
        lists.candidates.gather(1, order).tolist(),
        found.round(decimals=4).tolist(),
    )
    caveats = np.select(
        [(applying < DOUBTFUL).numpy(), (usual < DOUBTFUL).numpy()],
        [f"; but items of its kind have no {column}", f"; but it is unlike those with a {column}"],
        "",
    )
    for row, item in enumerate(lists.item.tolist()):
        if not (values := [links.values[value] for value in candidates[row][: shown[row]]]):
            yield item, without_model(items, item, column, (), False)
            continue
        reason, similar = judged.wording(items, column, item, candidates[row][0])
        suggestion = Suggestion(
            id=catalogue.ids[item],
            name=catalogue.names[item],
            column=column,
            values=values,
            probabilities=chances[row][: shown[row]],
            probability=chances[row][0],
            chosen=values[: chosen[row]],
            written=is_written[row],
            reason=f"for “{values[0]}”: " * (chosen[row] > 1) + f"{reason}{caveats[row]}",
            similar=similar,
        )
        yield item, suggestion


def without_model(
    items: Items, item: int, column: str, accepted: Sequence[str], writable: bool
) -> Suggestion:
    """For a cell whose values were `accepted`; without any, for one that nothing can be said of."""
    return Suggestion(
        id=items.catalogue.ids[item],
        name=items.catalogue.names[item],
        column=column,
        values=list(accepted),
        probabilities=[1.0] * len(accepted),
        probability=float(bool(accepted)),
        chosen=list(accepted),
        written=bool(accepted) and writable,
        reason=ACCEPTED if accepted else NOTHING_KNOWN,
        similar=[],
    )
