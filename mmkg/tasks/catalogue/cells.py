"""What evidence about a catalogue is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmkg.tasks.catalogue.blocks import Block
from mmkg.tasks.catalogue.items import Items, Links, View
from mmkg.tasks.catalogue.kernel import ALL, CONTENT
from mmkg.tasks.catalogue.terms import holds

NEIGHBOURS = 20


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
    def similarities(self) -> list[tuple[Tensor, Tensor]]:
        """For CONTENT and ALL: [Q, N] to the reference, 0 to the hidden; and [Q] to themselves."""
        content, own = self.block.content(self.item, self.edited)
        links, own_links = self.block.links(self.item, self.edited)
        found = {CONTENT: (content, own), ALL: (links.add_(content), own + own_links)}
        place = self.block.place[self.hidden]
        for similarity, _ in found.values():
            similarity[(place >= 0).nonzero()[:, 0], place[place >= 0]] = 0
        return [found[CONTENT], found[ALL]]

    @cached_property
    def nearest(self) -> tuple[Tensor, Tensor]:
        """The cosines [Q, R] of the most similar known items, and those items; -1 for none."""
        block, (similarity, own) = self.block, self.similarities[ALL]
        scale = (block.content.diagonal + block.links.diagonal).clamp(min=1e-6).rsqrt()
        top, place = (similarity * scale).topk(min(NEIGHBOURS, len(scale)))
        cosine = top.clamp(min=0) * own.clamp(min=1e-6).rsqrt()[:, None]
        return cosine, block.reference[place].where(cosine > 0, -1)

    @property
    def likeness(self) -> Tensor:
        """[Q]: the cosine of each item's content with that of the nearest known item."""
        (similarity, own), theirs = self.similarities[CONTENT], self.block.content.diagonal
        return (similarity * theirs.clamp(min=1e-6).rsqrt()).amax(1) * own.clamp(min=1e-6).rsqrt()
