"""Each cell's best few values, with the evidence for them."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.rerank.evidence import inputs_of
from mmkg.rerank.mixer import fold_of
from mmkg.rerank.mixer_fit import MASKED, Examples
from mmkg.tasks.catalogue.blocks import Block, Partition
from mmkg.tasks.catalogue.cells import Cells
from mmkg.tasks.catalogue.items import Items
from mmkg.tasks.catalogue.kernel import Kernel
from mmkg.tasks.catalogue.kinds.base import CellEvidence
from mmkg.tasks.catalogue.kinds.counts import GuessEvidence, RuleCountEvidence, WordCountEvidence
from mmkg.tasks.catalogue.kinds.neighbours import AspectEvidence, NeighbourEvidence, likely_values
from mmkg.tasks.catalogue.kinds.ridge import RidgeEvidence
from mmkg.tasks.catalogue.kinds.values import MentionEvidence, ValueEvidence
from mmkg.tasks.catalogue.terms import holds, owners, taken

SHORTEST, LONGEST, OWN_SLOTS = 15, 30, 2
CELLS_PER_PASS, KEPT_BYTES = 4_000_000, 1_200_000_000
ERROR_RATE, BARE_SHARE, LEAST_BARE = 0.02, 0.25, 240


@dataclass(frozen=True)
class Shortlists(Examples):
    """Cells with their candidates. Those that are neither `right` nor `wrong` are not listed: they
    are padding, or a cell's own values that did not make its list and are scored to be judged."""

    item: Tensor
    candidates: Tensor
    own: Tensor
    """[Q, K]: the cell's values that another item has too, listed or not."""
    slips: Tensor
    """[Q, K]: see `Links.slips`."""
    is_set: Tensor
    likeness: Tensor
    """[Q]: how like the item's content is to that of the nearest known item."""

    @property
    def listed(self) -> Tensor:
        return self.right | self.wrong

    def logits(self, scores: Tensor) -> Tensor:
        """[Q, K] log-odds. In a set each value stands alone. Single values share a softmax with
        "none of these", which scores 0."""
        listed = scores.masked_fill(~self.listed, MASKED)
        rivals = listed[:, None] + MASKED * torch.eye(scores.size(1))
        return scores - F.pad(rivals, (0, 1)).logsumexp(2) * ~self.is_set[:, None]

    def losses(self, scores: Tensor, error_rate: Tensor | float = ERROR_RATE) -> Tensor:
        """Each cell's negative log-likelihood, if that share of cells are slips. The scores then
        need not make room for mistakes, which stand out all the more."""
        scores, slips = scores.masked_fill(~self.listed, -30), error_rate * self.slips * self.listed
        has = torch.lerp(slips, scores.new_ones(()) - error_rate, scores.sigmoid())
        each = (has.where(self.right, 1 - has) + 1e-7).log().sum(1) / 2
        chance = F.pad(scores, (0, 1)).softmax(1) * (1 - error_rate)
        chance = chance + torch.cat([slips, error_rate - slips.sum(1, keepdim=True)], 1)
        answer = torch.cat([self.right, ~self.right.any(1, keepdim=True)], 1)
        return -torch.where(self.is_set, each, ((chance * answer).sum(1).clamp(min=0) + 1e-7).log())


def default_evidence() -> list[CellEvidence]:
    return [
        *(RidgeEvidence(), NeighbourEvidence(), AspectEvidence(), WordCountEvidence()),
        *(RuleCountEvidence(), MentionEvidence(), ValueEvidence(), GuessEvidence()),
    ]


def input_names(evidence: Sequence[CellEvidence]) -> list[str]:
    """The mixer's names for the columns of `Shortlists.x`."""
    behind = [
        [f"{kind.name}/{name} behind the best" for name in kind.compared] for kind in evidence
    ]
    return [
        name
        for kind, more in zip(evidence, behind, strict=True)
        for name in kind.input_names + more
    ]


class Shortlister:
    """Gathers the evidence about the cells of the `asked` items.

    Args:
        kernels: One for each column that is to be filled. Its place is the column's group.
        is_to_teach: Whether a mixer is to be fitted. Some items then `may_be_bare`: they are
            shown to it without their links too.
    """

    def __init__(
        self,
        items: Items,
        kernels: Mapping[str, Kernel],
        asked: np.ndarray,
        is_to_teach: bool = False,
    ) -> None:
        self.items, self.kernels, self.evidence = items, kernels, default_evidence()
        partition = Partition(items, asked)
        self.groups = {
            column: partition(column) for column in kernels if len(items.links[column].known)
        }
        self._blocks: OrderedDict[tuple[str, int], Block] = OrderedDict()
        sizes = (len(own.bags.term) / max(len(own.known), 1) for own in items.links.values())
        self.length = int(np.clip(3 * max(sizes), SHORTEST, LONGEST))
        share = max(LEAST_BARE / len(items), BARE_SHARE) * is_to_teach
        self.may_be_bare = np.random.default_rng(0).random(len(items)) < share
        [self.together] = (kind for kind in self.evidence if isinstance(kind, GuessEvidence))
        self.together.guesses = {c: dict(self._guesses(c)) for c in self.groups if len(kernels) > 1}

    def end_teaching(self) -> None:
        """Forget the guesses for known cells. They would stand in for a reason that is removed."""
        for column, guesses in self.together.guesses.items():
            for item in self.items.links[column].known.tolist():
                guesses.pop(item, None)

    def cells(
        self, column: str, at: int, item: np.ndarray, edited: Mapping[str, Sequence[Any]] = {}
    ) -> Iterator[Cells]:
        """Batches of these items, which are of the column's group `at` this place."""
        if not len(item):
            return
        block = self._block(column, at)
        size = max(
            64, CELLS_PER_PASS // max(len(block.reference), len(self.items.links[column].values))
        )
        for start in range(0, len(item), size):
            rows = slice(start, start + size)
            own = {name: cells[rows] for name, cells in edited.items()}
            yield Cells(self.items, column, block, item[rows], own)

    def _block(self, column: str, at: int) -> Block:
        """The latest are kept, as far as memory allows, since each is read several times."""
        if (column, at) not in self._blocks:
            block = Block(self.items, column, self.kernels[column], self.groups[column][at][1])
            self._blocks[column, at] = block
            while (
                len(self._blocks) > 1
                and sum(b.num_bytes for b in self._blocks.values()) > KEPT_BYTES
            ):
                self._blocks.popitem(last=False)
        self._blocks.move_to_end((column, at))
        return self._blocks[column, at]

    def _guesses(self, column: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """For the cells that are empty, or may be made to seem so."""
        is_wanted = ~self.items.links[column].is_known | self.may_be_bare
        for at, (group, _) in enumerate(self.groups[column]):
            for cells in self.cells(column, at, group[is_wanted[group]]):
                yield from zip(cells.item.tolist(), likely_values(cells), strict=True)

    def __call__(self, cells: Cells) -> Shortlists:
        links, item = cells.links, torch.from_numpy(cells.item)
        scores = (0.01 * links.counts.log1p()).repeat(len(cells), 1)
        for kind in self.evidence:
            kind.nominate(cells, scores)
        bags = taken(links.bags, cells.item)
        row, value = torch.from_numpy(owners(bags)), torch.from_numpy(bags.term).long()
        is_lone = links.counts[value] == 1
        scores[row[is_lone], value[is_lone]] = -torch.inf
        size = self.length + OWN_SLOTS
        top, best = scores.topk(min(self.length, len(links.values)))
        listed, candidates = (F.pad(x, (0, size - x.size(1))) for x in (top.isfinite(), best))
        # Own values that are not listed go into the last slots.
        is_left = ~is_lone & (best[row] != value[:, None]).all(1)
        row, value = row[is_left], value[is_left]
        slot = self.length + torch.arange(len(row)) - torch.searchsorted(row, row)
        row, value, slot = (x[slot < size] for x in (row, value, slot))
        candidates[row, slot] = value
        right = holds(links.bags, item[:, None], candidates)[:, 0] & listed
        own = right.index_put((row, slot), torch.tensor(True))
        group = torch.full_like(item, list(self.kernels).index(cells.column))
        is_set, x = torch.full((len(item),), links.is_set), self._inputs(cells, candidates, listed)
        marks = right, listed & ~right, item, candidates, own, links.slips[candidates], is_set
        return Shortlists(x, group, fold_of(item), *marks, cells.compared.by_content[0][:, 0])

    def again(self, cells: Cells, lists: Shortlists) -> Shortlists:
        """The same candidates, with the evidence that these `cells` have for them."""
        return replace(lists, x=self._inputs(cells, lists.candidates, lists.listed))

    def _inputs(self, cells: Cells, candidates: Tensor, listed: Tensor) -> Tensor:
        columns = []
        for kind in self.evidence:
            x = inputs_of(kind, cells, candidates)
            compared = x[[kind.columns.index(name) for name in kind.compared]]
            best = compared.where(listed, compared.amin(2, keepdim=True)).amax(2, keepdim=True)
            columns += [x, compared - best]
        return torch.cat(columns).permute(1, 2, 0).contiguous()
