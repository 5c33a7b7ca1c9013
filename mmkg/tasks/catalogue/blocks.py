"""The known cells with which a cell is compared: all of them, or in a large sheet the nearest.

Ridge regression takes cubic time and square memory in them, so their number is bounded.
"""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.tasks.catalogue.items import ASPECTS, Items
from mmkg.tasks.catalogue.kernel import ALL, CONTENT, Comparison, Kernel, inverse_of
from mmkg.tasks.catalogue.terms import owners, taken

MOST_EXACT, MOST_ASKED, NEAREST = 6000, 2000, 3000
SKETCH, CENTRES, ROWS_PER_PASS = 256, 400, 8192


class Block:
    """The `reference` items, which have a value in the `column`, ready for comparison.

    Attributes:
        place: Each item's place in the reference, or -1. Its last entry is -1, for "no item".
        values: Those that the reference has.
        aspects: The comparisons of content; `links` is that of the other link columns.
        diagonals: For CONTENT and ALL, the reference items' similarities to themselves.
    """

    def __init__(self, items: Items, column: str, kernel: Kernel, reference: np.ndarray) -> None:
        self.kernel, self.reference = kernel, torch.from_numpy(reference)
        self.place = torch.full((len(items) + 1,), -1)
        self.place[self.reference] = torch.arange(len(reference))
        views = items.views_for(column)
        linked = [view for view in views if not items.is_content(view)]
        self.links = Comparison(linked, kernel.weights(linked), reference)
        self.aspects = {
            name: Comparison(own, kernel.weights(own), reference)
            for name, kinds in ASPECTS.items()
            if (own := items.views_for(column, kinds))
        }
        content = sum((own.diagonal for own in self.aspects.values()), torch.zeros(len(reference)))
        self.diagonals = content, content + self.links.diagonal
        bags = taken(items.links[column].bags, reference)
        values, local = np.unique(bags.term, return_inverse=True)
        self.values = torch.from_numpy(values).long()
        self._marks = torch.from_numpy(local), torch.from_numpy(owners(bags))

    @cached_property
    def solutions(self) -> list[tuple[Tensor, Tensor]]:
        """For each kernel, the inverse [N, N] and the coefficients [N, values]."""
        similarity, found = torch.zeros(len(self.reference), len(self.reference)), []
        value, item = self._marks
        order = value.argsort(stable=True)
        starts = torch.searchsorted(value[order], torch.arange(len(self.values)))
        for which, comparisons in ((CONTENT, [*self.aspects.values()]), (ALL, [self.links])):
            for comparison in comparisons:
                comparison(self.reference.numpy(), to=similarity)
            inverse = inverse_of(self.kernel.matrix(similarity, which))
            found.append((inverse, F.embedding_bag(item[order], inverse, starts, mode="sum").T))
        return found

    @property
    def num_bytes(self) -> int:
        return 8 * len(self.reference) * (len(self.reference) + len(self.values))


class Partition:
    """Groups of like items. It reads no link, or a cell's own value would choose its reference."""

    def __init__(self, items: Items, asked: np.ndarray) -> None:
        self.items, self.asked = items, asked

    def __call__(self, column: str) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each group of the asked items, with its reference."""
        known = self.items.links[column].known
        if len(known) <= MOST_EXACT:
            return [(self.asked, known)]
        return [
            (group, np.sort(known[(-near[known]).argpartition(NEAREST)[:NEAREST]]))
            for group, near in self._groups
        ]

    @cached_property
    def _groups(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each with every item's nearness to it."""
        sketch, found = _sketch(self.items), []
        for group in _split(sketch, self.asked, -(-len(self.asked) // MOST_ASKED)):
            centres = sketch[group[:: -(-len(group) // CENTRES)]].T
            near = torch.cat([(x @ centres).amax(1) for x in sketch.split(ROWS_PER_PASS)])
            near[group] += 1
            found.append((np.sort(group), near.numpy()))
        return found


def _sketch(items: Items) -> Tensor:
    """[items, SKETCH]: a random projection of all content, and a little noise to break ties."""
    generator = torch.Generator().manual_seed(0)
    sketch = 1e-3 * torch.randn(len(items), SKETCH, generator=generator)
    for view in filter(items.is_content, items.views):
        if view.vectors is not None:
            projection = torch.randn(view.vectors.size(1), SKETCH, generator=generator)
            sketch.addmm_(view.vectors, projection, alpha=SKETCH**-0.5)
        elif view.terms:
            bags, size = view.terms.bags, (len(view.terms.index),)
            slot = torch.randint(SKETCH, size, generator=generator)[bags.term]
            sign = 2 * torch.randint(2, size, generator=generator)[bags.term] - 1
            slot += SKETCH * torch.from_numpy(owners(bags))
            sketch.view(-1).index_add_(0, slot, sign * torch.from_numpy(bags.weight))
    return F.normalize(sketch - sketch.mean(0))


def _split(sketch: Tensor, rows: np.ndarray, parts: int) -> list[np.ndarray]:
    """Parts of equal size, by cutting across the direction of most spread, again and again."""
    if parts <= 1:
        return [rows]
    x = sketch[rows] - sketch[rows].mean(0)
    rows = rows[(x @ torch.linalg.eigh(x.T @ x).eigenvectors[:, -1]).argsort().numpy()]
    first, second = np.split(rows, [len(rows) * (parts // 2) // parts])
    return _split(sketch, first, parts // 2) + _split(sketch, second, parts - parts // 2)
