"""From judged cells to the known values that look wrong."""

from collections import defaultdict
from collections.abc import Iterator

import torch

from mmkg.tasks.catalogue.findings import Doubt, Spelling
from mmkg.tasks.catalogue.items import Items
from mmkg.tasks.catalogue.judging import LEAST_RATIO, Judged, posterior
from mmkg.tasks.catalogue.spellings import possible_typos, same_but_for_form

# A spelling of more cells than these is reported once, and not for each of them.
FEW_CELLS, LEAST_FIT = 3, 0.1
LEAST_DOUBT = 0.03


def unlikely_values(items: Items, column: str, judged: Judged, rate: float) -> Iterator[Doubt]:
    """Each cell's least likely value, if it is likelier as a slip. `rate` is that of slips."""
    links, catalogue, lists = items.links[column], items.catalogue, judged.lists
    ratio, slot = judged.slip_ratios.max(1, keepdim=True)
    values = lists.candidates.gather(1, torch.cat([slot, judged.other], 1))
    chance = posterior(ratio[:, 0], rate)
    rows = (ratio[:, 0] > LEAST_RATIO) & (chance >= LEAST_DOUBT) & lists.wrong.any(1)
    parts = (own[rows].tolist() for own in (lists.item, values, chance))
    for item, (value, other), probability in zip(*parts, strict=True):
        spelt = next(own for own in catalogue.links[column][item] if links.number(own) == value)
        reason, similar = judged.wording(items, column, item, other)
        about = catalogue.ids[item], catalogue.names[item], column, spelt, links.values[other]
        yield Doubt(*about, probability, f"for “{links.values[other]}”: {reason}", similar)


def other_spellings(
    items: Items, column: str, judged: Judged
) -> tuple[list[Spelling], list[Doubt]]:
    """The values that are spelt two ways, and a doubt for each cell that has a rare spelling.

    Its probability is that of the usual spelling's value in this cell, times that spelling's share.
    """
    links, catalogue, lists = items.links[column], items.catalogue, judged.lists
    counts, same = links.spellings, same_but_for_form(links.spellings)
    usual, cells = possible_typos(counts) | same, defaultdict(list)
    for row, item in enumerate(lists.item.tolist()):
        for value in filter(usual.__contains__, catalogue.links[column][item]):
            is_meant = lists.listed[row] & (lists.candidates[row] == links.number(usual[value]))
            cells[value].append((item, float(judged.logits[row, is_meant].sigmoid().sum())))
    spellings, doubts = [], []
    for value, own in cells.items():
        # One letter can make another word, so the rest of the row must point to the usual one too.
        if value in same or sum(chance for _, chance in own) >= LEAST_FIT * len(own):
            other = usual[value]
            spellings.append(Spelling(column, value, counts[value], other, counts[other]))
            share = counts[other] / (counts[other] + counts[value])
            reason = (
                f"spelt “{other}” in {counts[other]:,} of {counts[other] + counts[value]:,} cells"
            )
            for item, chance in own if counts[value] <= FEW_CELLS else own[:1]:
                about = catalogue.ids[item], catalogue.names[item], column, value, other
                doubts.append(Doubt(*about, chance * share, reason, []))
    return spellings, doubts
