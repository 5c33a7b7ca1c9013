"""Evidence from how often a value goes with a word, with a value of another column, or a number."""

import re
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmkg.rerank.evidence import stacked
from mmkg.rerank.kinds.words import Bags
from mmkg.runtime.compiled import compiled, in_parts
from mmkg.tasks.catalogue.cells import Cells
from mmkg.tasks.catalogue.items import View
from mmkg.tasks.catalogue.kinds.base import CellEvidence, CellReason
from mmkg.tasks.catalogue.terms import WORD, add_products, holds, owners, taken

MEASURES = ("purest", "sure", "typical", "against", "lift", "likelihood", "pure terms")
# After the measures: the number of terms, then the best term's gain, number and two counts.
TERMS, GAIN, BEST, WITH_VALUE, WITH_TERM = range(len(MEASURES), len(MEASURES) + 5)
DOUBT = 4
CODE = re.compile(r"\S*(\d|[A-Z]{2})")


class _CountEvidence(CellEvidence):
    """For each term of the item: of the other items that have it, how many have the value.

    Attributes:
        families: The kinds of view that are counted, each into columns of its own.
    """

    families: tuple[str, ...] = ()

    def __init__(self) -> None:
        super().__init__()
        self.columns = [f"{own} {measure}" for own in self.families for measure in MEASURES]
        self.compared = tuple(f"{own} {m}" for own in self.families for m in ("lift", "likelihood"))
        self._tables: dict[tuple[View, str], tuple[Bags, np.ndarray]] = {}

    def forward(self, cells: Cells, candidates: Tensor) -> Tensor:
        columns = []
        for family in self.families:
            x = self._tally(cells, candidates, cells.items.views_for(cells.column, [family]))
            scale = 1 / (3 * np.sqrt(x[TERMS] + 1))
            columns += [*x[:3], x[3] / 3, x[4] * scale, x[5] * scale, np.log1p(x[6])]
        return stacked(columns, candidates)

    def reasons(self, cells: Cells, candidate: Tensor) -> list[CellReason | None]:
        if not (views := cells.items.views_for(cells.column, self.families)):
            return [None] * len(cells)
        x = np.stack([self._tally(cells, candidate, [view])[..., 0] for view in views])
        gains = x[:, GAIN]
        # The start of a code reads as a reason. That of a word does not.
        for own, view in (
            (own, v) for own, v in zip(gains, views, strict=True) if v.kind == "starts"
        ):
            own *= [bool(CODE.match(cells.cell(view.column, q))) for q in range(len(cells))]
        found: list[CellReason | None] = [None] * len(cells)
        for query in (gains.max(0) > 0).nonzero()[0]:
            view, best = views[at := gains[:, query].argmax()], x[at, :, query].astype(int)
            assert view.terms is not None
            term, cell = view.terms.names[best[BEST]], cells.cell(view.column, query)
            condition, without = self._described(cells, view, term, cell)
            text = f"{condition} ({best[WITH_VALUE]:,} of {best[WITH_TERM]:,} such items have it)"
            found[query] = CellReason(text, edit=(view.column, without))
        return found

    def _asked(self, cells: Cells, view: View) -> Bags:
        return cells.of(view)

    def _described(self, cells: Cells, view: View, term: Any, cell: Any) -> tuple[str, Any]:
        """A `term` in words, and the `cell` without it."""
        raise NotImplementedError

    def _table(self, cells: Cells, view: View) -> tuple[Bags, np.ndarray]:
        """For each term, the values of the items that have it with their counts; and its own."""
        if (view, cells.column) not in self._tables:
            assert view.terms is not None
            links, size = cells.links, len(view.terms.index)
            entries = taken(view.terms.bags, owners(links.bags))
            pairs = entries.term * np.int64(len(links.values)) + links.bags.term[owners(entries)]
            pairs, counts = np.unique(pairs, return_counts=True)
            term, value = np.divmod(pairs, len(links.values))
            table = Bags(
                term.searchsorted(np.arange(size + 1)), value.astype("i"), counts.astype("f")
            )
            holders = np.bincount(taken(view.terms.bags, links.known).term, minlength=size)
            self._tables[view, cells.column] = table, holders
        return self._tables[view, cells.column]

    def _tally(self, cells: Cells, candidates: Tensor, views: list[View]) -> np.ndarray:
        out = np.zeros((*candidates.shape, WITH_TERM + 1), np.float32)
        marks = holds(cells.links.bags, cells.hidden, candidates)
        given = candidates, cells.counts(candidates), cells.total[:, 0], cells.hidden, marks
        arrays = [own.contiguous().numpy() for own in given]
        for view in views:
            assert view.terms is not None
            own = self._asked(cells, view), view.terms.bags, *self._table(cells, view), *arrays, out
            in_parts(lambda rows: _tally(rows.start, rows.stop, *own), len(cells))  # noqa: B023
        return out.transpose(2, 0, 1)


class WordCountEvidence(_CountEvidence):
    """The words and pairs of words in each text, and how it starts."""

    name = "words"
    families = ("phrases", "starts")

    def _described(self, cells: Cells, view: View, term: str, cell: str) -> tuple[str, str]:
        if view.kind == "starts":
            return f"{view.column} starts with “{cell[: len(term)].strip()}”", cell[len(term) :]
        return f"“{term}” in {view.column}", without_words(cell, term.split())


class RuleCountEvidence(_CountEvidence):
    """Rules across columns: the paths item, value, other item, candidate. And equal numbers."""

    name = "rules"
    families = ("values", "number")

    def nominate(self, cells: Cells, scores: Tensor) -> None:
        """In a large sheet, a rule's items may all lie outside the block."""
        if len(cells.block.reference) < len(cells.links.known):
            for view in cells.items.views_for(cells.column, ["values"]):
                (table, holders), bags = self._table(cells, view), cells.of(view)
                is_own = cells.hidden[:, 0].numpy()[owners(bags)] >= 0
                share = (1 / (holders[bags.term] - is_own + 1)).astype(np.float32)
                add_products(scores, bags._replace(weight=share), table, 0.2)
                own = taken(cells.links.bags, cells.item)
                vote = torch.from_numpy(np.bincount(owners(bags), share, len(cells))).float()
                scores[owners(own), own.term] -= 0.2 * vote[owners(own)]

    def _described(self, cells: Cells, view: View, term: Any, cell: Any) -> tuple[str, Any]:
        if view.kind == "number":
            return f"the same {view.column}", None
        links = cells.items.links[view.column]
        verb = "has" if links.is_set and len(term) == 1 else "is"
        values = " + ".join(links.values[value] for value in term)
        return f"{view.column} {verb} “{values}”", tuple(v for v in cell if v not in term)


class GuessEvidence(_CountEvidence):
    """Cells filled together: the rules again, from the likely values of the item's empty cells.

    Attributes:
        guesses: By column, each item's likely values. They come from its content alone, since a
            guess from its links would carry the value that is asked for.
    """

    name = "together"
    families = ("values",)

    def __init__(self) -> None:
        super().__init__()
        self.guesses: dict[str, dict[int, tuple[int, ...]]] = {}

    def reasons(self, cells: Cells, candidate: Tensor) -> list[CellReason | None]:
        return [None] * len(cells)

    def _asked(self, cells: Cells, view: View) -> Bags:
        assert view.terms is not None
        guesses = self.guesses.get(view.column, {})
        pairs = enumerate(cells.item.tolist())
        return view.terms.of(
            [() if cells.cell(view.column, q) else guesses.get(i, ()) for q, i in pairs]
        )


def without_words(text: str, words: list[str]) -> str:
    return re.sub(" +", " ", WORD.sub(lambda own: "" if own[0].lower() in words else own[0], text))


@compiled
def _tally(
    first: int,
    last: int,
    asked: Bags,
    of_items: Bags,
    table: Bags,
    holders: np.ndarray,
    candidates: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    hidden: np.ndarray,
    marks: np.ndarray,
    out: np.ndarray,
) -> None:
    shares_it = np.zeros(hidden.shape[1], np.bool_)
    for query in range(first, last):
        total, values = totals[query] + 1, candidates[query]
        for term in asked.term[asked.start[query] : asked.start[query + 1]]:
            with_term = holders[term]
            for at in range(len(shares_it)):
                item = hidden[query, at]
                shares_it[at] = item >= 0 and _weight_of(of_items, item, term) > 0
                with_term -= shares_it[at]
            if not 0 < with_term < totals[query]:
                continue
            usual = with_term / total
            for column in range(len(values)):
                both = _weight_of(table, term, values[column])
                count, x = counts[query, column], out[query, column]
                for at in range(len(shares_it)):
                    both -= shares_it[at] and marks[query, at, column]
                prior = (count + 0.5) / total
                purity = (both + prior) / (with_term + 1)
                lift = np.log(purity / prior)
                x[0] = max(x[0], purity)
                x[1] = max(x[1], both / (with_term + DOUBT))
                x[2] = max(x[2], -both / (count + 1) * np.log(usual) / 4)
                x[3] = min(x[3], lift)
                x[4] += lift
                x[5] += np.log((both / usual + 0.3) / (count + 0.3))
                x[6] += purity**3
                x[TERMS] += 1
                gain = (both - prior * with_term) / (with_term + DOUBT)
                if gain > x[GAIN] and both * DOUBT >= with_term:
                    x[GAIN], x[BEST], x[WITH_VALUE], x[WITH_TERM] = gain, term, both, with_term


@compiled
def _weight_of(bags: Bags, row: int, term: int) -> float:
    low, high = bags.start[row], bags.start[row + 1]
    while low < high:
        middle = (low + high) // 2
        if bags.term[middle] == term:
            return bags.weight[middle]
        low, high = (middle + 1, high) if bags.term[middle] < term else (low, middle)
    return 0.0
