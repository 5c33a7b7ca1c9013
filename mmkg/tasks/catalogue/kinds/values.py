"""Evidence from the values themselves, by which one with few items can be chosen."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.rerank.evidence import stacked
from mmkg.rerank.kinds.words import Bags
from mmkg.tasks.catalogue.cells import Cells
from mmkg.tasks.catalogue.items import View
from mmkg.tasks.catalogue.kernel import ALL
from mmkg.tasks.catalogue.kinds.base import CellEvidence, CellReason
from mmkg.tasks.catalogue.kinds.counts import without_words
from mmkg.tasks.catalogue.kinds.ridge import ridge_scores
from mmkg.tasks.catalogue.terms import add_products, bags_of, owners, transposed, words

MODALITIES = ("text", "image")
RIVALS, EVEN = 8, 0.5


class MentionEvidence(CellEvidence):
    """How much of the value's name stands in the item's texts, or in its other links."""

    name = "mentions"
    columns = compared = ("phrases", "words")
    prior = {"phrases": 3.0}

    def __init__(self) -> None:
        super().__init__()
        self._values: dict[tuple[View, str], Bags] = {}

    def nominate(self, cells: Cells, scores: Tensor) -> None:
        for own in self._named(cells):
            scores.add_(own, alpha=0.15)

    def forward(self, cells: Cells, candidates: Tensor) -> Tensor:
        return stacked([own.gather(1, candidates) for own in self._named(cells)], candidates)

    def reasons(self, cells: Cells, candidate: Tensor) -> list[CellReason | None]:
        found: list[CellReason | None] = [None] * len(cells)
        for view in reversed(cells.items.views_for(cells.column, ["phrases"])):
            for query in (self._in(cells, view).gather(1, candidate) > 0.999).nonzero()[:, 0]:
                value = cells.links.values[candidate[query]]
                rest = without_words(cells.cell(view.column, query), words(value))
                found[query] = CellReason(f"“{value}” in {view.column}", edit=(view.column, rest))
        return found

    def _named(self, cells: Cells) -> list[Tensor]:
        if MentionEvidence not in cells.cache:
            found = [torch.zeros(len(cells), len(cells.links.values)) for _ in self.columns]
            for best, kind in zip(found, self.columns, strict=True):
                for view in cells.items.views_for(cells.column, [kind]):
                    torch.maximum(best, self._in(cells, view), out=best)
            cells.cache[MentionEvidence] = found
        return cells.cache[MentionEvidence]

    def _in(self, cells: Cells, view: View) -> Tensor:
        """[Q, values]: the share of each value's words, the rare counting more, in this `view`."""
        if (view, cells.column) not in self._values:
            assert view.terms is not None
            index, rarity = view.terms.index, view.terms.rarity
            named = [set(words(value)) for value in cells.links.values]
            bags = bags_of((index[word] for word in own if word in index) for own in named)
            weight, owner = rarity[bags.term], owners(bags)
            unseen = (np.array([*map(len, named)]) - np.diff(bags.start)) * rarity.max(initial=1)
            whole = (np.bincount(owner, weight, len(named)) + unseen).astype(np.float32)
            shares = bags._replace(weight=weight / whole[owner])
            self._values[view, cells.column] = transposed(shares, len(index))
        bags, out = cells.of(view), torch.zeros(len(cells), len(cells.links.values))
        bags = bags._replace(weight=np.ones_like(bags.weight))
        return add_products(out, bags, self._values[view, cells.column])


class ValueEvidence(CellEvidence):
    """How common the value is, how well its name suits the item's text and picture, and how well
    the values with like names score."""

    name = "values"
    compared = (*MODALITIES, *(f"{own} against other items" for own in MODALITIES), "like values")
    columns = (*compared, "count", "rareness", "share", "bias")
    prior = {"bias": -0.5, "rareness": -1.0}

    def __init__(self) -> None:
        super().__init__()
        self._vectors: dict[str, dict[str, tuple[Tensor, Tensor, Tensor]]] = {}

    def nominate(self, cells: Cells, scores: Tensor) -> None:
        for modality, (x, usual, _) in self._of(cells).items():
            own = cells.items.vectors.items[modality][cells.item]
            scores.addmm_(own, x.T, alpha=0.05).sub_(usual, alpha=0.05)

    def forward(self, cells: Cells, candidates: Tensor) -> Tensor:
        found = dict.fromkeys(self.compared, torch.zeros(()))
        for modality, (x, usual, centred) in self._of(cells).items():
            own = cells.items.vectors.items[modality][cells.item]
            cosine = torch.linalg.vecdot(x[candidates], own[:, None])
            # CLIP's cosines between texts and pictures lie close together.
            scale = own.any(1, keepdim=True) * (5 if modality == "image" else 1)
            found[modality] = cosine * scale
            found[f"{modality} against other items"] = (cosine - usual[candidates]) * scale
            if modality == "text":
                top, rivals = ridge_scores(cells, ALL).topk(min(RIVALS, len(x)))
                alike = (centred[candidates] @ centred[rivals].mT).clamp(min=0).square()
                alike *= candidates[..., None] != rivals[:, None]
                found["like values"] = (alike * top.clamp(min=0)[:, None]).sum(2)
        counts, whole = cells.counts(candidates).float(), cells.links.counts.float()
        # Among values that are more equally common than by chance, one fewer betrays a cell's own.
        if whole.var(correction=0) < EVEN * whole.mean() and whole.min() > 1:
            counts = whole.mean().expand_as(counts)
        sizes = counts.log1p(), 1 / (counts + 1), counts / cells.total.clamp(min=1), 1
        return stacked([*found.values(), *sizes], candidates)

    def _of(self, cells: Cells) -> dict[str, tuple[Tensor, Tensor, Tensor]]:
        """By modality: the values' vectors, their mean cosine with items, and centred vectors."""
        if cells.column not in self._vectors:
            vectors, found = cells.items.vectors, {}
            for modality in filter(vectors.values.__contains__, MODALITIES):
                named, none = vectors.values[modality], torch.zeros_like(vectors.items[modality][0])
                x = torch.stack([named.get(value, none) for value in cells.links.values])
                mean = vectors.items[modality].sum(0) / vectors.items[modality].any(1).sum()
                found[modality] = x, x @ mean, F.normalize(x - x.mean(0))
            self._vectors[cells.column] = found
        return self._vectors[cells.column]
