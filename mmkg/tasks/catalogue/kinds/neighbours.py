"""Evidence from the most similar items."""

from torch import Tensor

from mmkg.rerank.evidence import stacked
from mmkg.tasks.catalogue.cells import Cells
from mmkg.tasks.catalogue.kinds.base import CellEvidence, CellReason
from mmkg.tasks.catalogue.terms import holds

SHARPNESS, SHOWN, AMONG = 10.0, 3, 10


class NeighbourEvidence(CellEvidence):
    """Which of the nearest known items have the value, under the column's own kernel."""

    name = "neighbours"
    compared = ("nearest",)
    columns = (*compared, "vote", "first", "of five", "of all", "lone values", "likeness")

    def forward(self, cells: Cells, candidates: Tensor) -> Tensor:
        (cosine, items), links = cells.nearest, cells.links
        has = holds(links.bags, items, candidates).float()
        weight = (SHARPNESS * cosine).softmax(1) * (items >= 0)
        # Where like items have values of their own, this one may well have a new value too.
        first = links.bags.term[
            links.bags.start[items.clamp(min=0).numpy()].clip(max=len(links.bags.term) - 1)
        ]
        first = items.new_tensor(first)
        lone = (weight * (cells.counts(first) == 1)).sum(1, keepdim=True)
        nearest, vote = (has * cosine[..., None]).amax(1), (has * weight[..., None]).sum(1)
        shares = has[:, 0], has[:, :5].mean(1), has.mean(1)
        return stacked([nearest, vote, *shares, lone, cosine[:, :1]], candidates)

    def reasons(self, cells: Cells, candidate: Tensor) -> list[CellReason | None]:
        catalogue, items = cells.items.catalogue, cells.nearest[1][:, :AMONG]
        having = items.where(holds(cells.links.bags, items, candidate)[..., 0], -1)
        found: list[CellReason | None] = []
        for row in having.tolist():
            similar = tuple(item for item in row if item >= 0)[:SHOWN]
            names = (f"“{(catalogue.names[at] or catalogue.ids[at])[:60]}”" for at in similar)
            text = f"like {', '.join(dict.fromkeys(names))}"
            found.append(CellReason(text, similar=similar) if similar else None)
        return found
