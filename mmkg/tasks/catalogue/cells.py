"""What evidence about a catalogue is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmkg.runtime.compiled import compiled, in_parts
from mmkg.tasks.catalogue.blocks import Block
from mmkg.tasks.catalogue.items import Items, Links, View
from mmkg.tasks.catalogue.kernel import ALL, CONTENT
from mmkg.tasks.catalogue.terms import holds

NEIGHBOURS = 20
Nearest = tuple[Tensor, Tensor]
"""The cosines [Q, R] of the most similar known items, and those items; -1 for none."""


class Compared(NamedTuple):
    """A batch of items beside the reference of their block."""

    similarities: tuple[Tensor, Tensor]
    """For CONTENT and ALL: [Q, N], with 0 for the hidden items."""
    nearest: Nearest
    by_content: Nearest
    by_aspect: dict[str, Nearest]
    share_of_links: Tensor
    """[Q]: how much of the weight of the other link columns is in cells that the item has."""


@dataclass(frozen=True, eq=False)
class Cells:
    """A batch of queries (item, column, ?). A cell's own value never counts as evidence.

    Args:
        item: [Q] the items.
        edited: By column, what those items are taken to have there in place of their own cells.
        also_hidden: [Q, H] further items whose cells in the `column` do not count, padded with -1.
    """

    items: Items
    column: str
    block: Block
    item: np.ndarray
    edited: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    also_hidden: Tensor | None = None
    cache: dict[Any, Any] = field(default_factory=dict, init=False)
    """Work on this batch that several kinds of evidence share."""

    def __len__(self) -> int:
        return len(self.item)

    @property
    def links(self) -> Links:
        return self.items.links[self.column]

    @cached_property
    def hidden(self) -> Tensor:
        """[Q, H] all items whose known cells do not count, padded with -1."""
        own = torch.from_numpy(np.where(self.links.is_known[self.item], self.item, -1))[:, None]
        return own if self.also_hidden is None else torch.cat([own, self.also_hidden], 1)

    def counts(self, candidates: Tensor) -> Tensor:
        """[Q, K]: how many other items have each of the `candidates`."""
        return self.links.counts[candidates] - holds(self.links.bags, self.hidden, candidates).sum(
            1
        )

    @property
    def total(self) -> Tensor:
        """[Q, 1]: how many other items have any value."""
        return len(self.links.known) - (self.hidden >= 0).sum(1, keepdim=True)

    def of(self, view: View) -> Any:
        """The items' bags or vectors."""
        return view.of(self.item, self.edited)

    def cell(self, column: str, query: int) -> Any:
        own = self.edited.get(column)
        return self.items.cells[column][self.item[query]] if own is None else own[query]

    @cached_property
    def compared(self) -> Compared:
        block, place = self.block, self.block.place[self.hidden]
        hidden = (place >= 0).nonzero()[:, 0], place[place >= 0]
        content, own = torch.zeros(len(self), len(block.reference)), torch.zeros(len(self))
        part, by_aspect = torch.empty_like(content), {}
        for name, comparison in block.aspects.items():
            _, to_itself = comparison(self.item, self.edited, part.zero_())
            part[hidden] = 0
            by_aspect[name] = self._nearest(part, to_itself, comparison.diagonal)
            content += part
            own += to_itself
        whole, more = block.links(self.item, self.edited, part.copy_(content))
        whole[hidden] = 0
        by_content = self._nearest(content, own, block.diagonals[CONTENT])
        nearest = self._nearest(whole, own + more, block.diagonals[ALL])
        share = more / (sum(block.links.weights.values()) + 1e-6)
        return Compared((content, whole), nearest, by_content, by_aspect, share)

    def _nearest(self, similarity: Tensor, own: Tensor, theirs: Tensor) -> Nearest:
        size = min(NEIGHBOURS, len(theirs))
        top, place = torch.zeros(len(self), size), torch.zeros(len(self), size, dtype=torch.long)
        arrays = [x.numpy() for x in (similarity, theirs.clamp(min=1e-6).rsqrt(), top, place)]
        in_parts(lambda rows: _largest(rows.start, rows.stop, *arrays), len(self))
        cosine = top * own.clamp(min=1e-6).rsqrt()[:, None]
        return cosine, self.block.reference[place].where(cosine > 0, -1)


@compiled
def _largest(
    first: int, last: int, x: np.ndarray, scale: np.ndarray, top: np.ndarray, place: np.ndarray
) -> None:
    """Each row's largest positive products with the `scale`. Several times as fast as `topk`."""
    for row in range(first, last):
        values, best, least = x[row], top[row], top[row, -1]
        for column in range(len(scale)):
            value = values[column] * scale[column]
            if value > least:
                at = len(best) - 1
                while at > 0 and best[at - 1] < value:
                    best[at], place[row, at] = best[at - 1], place[row, at - 1]
                    at -= 1
                best[at], place[row, at] = value, column
                least = best[-1]
