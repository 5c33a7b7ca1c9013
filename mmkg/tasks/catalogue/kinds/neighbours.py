"""Evidence from the most similar items."""

from collections import defaultdict

from torch import Tensor

from mmkg.rerank.evidence import stacked
from mmkg.tasks.catalogue.cells import Cells, Nearest
from mmkg.tasks.catalogue.items import ASPECTS
from mmkg.tasks.catalogue.kinds.base import CellEvidence, CellReason
from mmkg.tasks.catalogue.terms import holds

SHARPNESS, SHOWN, AMONG, LIKELY = 10.0, 3, 10, 0.4


class NeighbourEvidence(CellEvidence):
    """Which of the nearest known items have the value, under the column's own kernel."""

    name = "neighbours"
    compared = ("nearest",)
    columns = (*compared, "vote", "first", "of five", "of all", "lone values", "likeness")

    def forward(self, cells: Cells, candidates: Tensor) -> Tensor:
        (cosine, items), links = cells.compared.nearest, cells.links
        has, weight, nearest, vote = _votes(cells, (cosine, items), candidates)
        # Where like items have values of their own, this one may well have a new value too.
        first = items.new_tensor(links.bags.term.take(links.bags.start[items.numpy()], mode="clip"))
        lone = (weight * (cells.counts(first) == 1)).sum(1, keepdim=True)
        shares = has[:, 0], has[:, :5].mean(1), has.mean(1)
        return stacked([nearest, vote, *shares, lone, cosine[:, :1]], candidates)

    def reasons(self, cells: Cells, candidate: Tensor) -> list[CellReason | None]:
        catalogue, items = cells.items.catalogue, cells.compared.nearest[1][:, :AMONG]
        having = items.where(holds(cells.links.bags, items, candidate)[..., 0], -1)
        found: list[CellReason | None] = []
        for row in having.tolist():
            similar = tuple(item for item in row if item >= 0)[:SHOWN]
            names = (f"“{(catalogue.names[at] or catalogue.ids[at])[:60]}”" for at in similar)
            text = f"like {', '.join(dict.fromkeys(names))}"
            found.append(CellReason(text, similar=similar) if similar else None)
        return found


class AspectEvidence(CellEvidence):
    """The same for the items that are nearest in one aspect alone. The very same photo says much,
    though it moves the sum over all views but little."""

    name = "aspects"
    compared = tuple(f"nearest in {aspect}" for aspect in ASPECTS)
    columns = (*compared, *(f"vote in {aspect}" for aspect in ASPECTS))

    def forward(self, cells: Cells, candidates: Tensor) -> Tensor:
        nearest = cells.compared.by_aspect
        found = {name: _votes(cells, own, candidates)[2:] for name, own in nearest.items()}
        columns = [found.get(name, (0, 0))[at] for at in (0, 1) for name in ASPECTS]
        return stacked(columns, candidates)


def likely_values(cells: Cells) -> list[tuple[int, ...]]:
    """Those that win the vote of the items that are nearest in content."""
    (cosine, items), found = cells.compared.by_content, []
    for row, weights in zip(items.tolist(), (SHARPNESS * cosine).softmax(1).tolist(), strict=True):
        votes: dict[int, float] = defaultdict(float)
        for item, weight in zip(row, weights, strict=True):
            for value in cells.links.cells[item] if item >= 0 else ():
                votes[value] += weight
        found.append(tuple(sorted(value for value in votes if votes[value] > LIKELY)))
    return found


def _votes(cells: Cells, nearest: Nearest, candidates: Tensor) -> tuple[Tensor, ...]:
    """Whether each item has each candidate [Q, R, K], and its weight [Q, R]; then for each
    candidate [Q, K] the cosine of the nearest item that has it, and the weight of all that do."""
    cosine, items = nearest
    has = holds(cells.links.bags, items, candidates).float()
    weight = (SHARPNESS * cosine).softmax(1) * (items >= 0)
    return has, weight, (has * cosine[..., None]).amax(1), (has * weight[..., None]).sum(1)
