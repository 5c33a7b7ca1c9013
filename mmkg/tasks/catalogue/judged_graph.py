"""What `fill`'s model finds in a graph that has the shape of a catalogue, as facts."""

from collections.abc import Collection, Iterator

import pandas as pd
import torch
from torch import Tensor

from mmkg.graph.catalogue import Verdict
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.tasks.catalogue.fill import doubts_in, judge_all
from mmkg.tasks.catalogue.items import Items
from mmkg.tasks.catalogue.judging import posterior
from mmkg.tasks.catalogue.of_graph import GraphCatalogue, Shape
from mmkg.tasks.catalogue.suggestions import suggest

COLUMNS = {"head": int, "relation": int, "tail": int, "probability": float, "reason": str}
Row = tuple[int, int, int, float, str]


class JudgedGraph:
    """The model is fitted on the `facts`, and takes the `false` ones as rejected in a review.

    Its tables have the `COLUMNS`, with entities and relations by number.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        modalities: Collection[str],
        shape: Shape,
        facts: Tensor,
        false: Tensor,
    ) -> None:
        self.graph, self.facts = graph, facts[shape.columns[facts[:, 1]]]
        self.sheet = sheet = GraphCatalogue(graph, facts, shape, modalities)
        self.items, self.heads = Items(sheet.catalogue, sheet.vectors), sheet.entity.tolist()
        self.tails = {c: {s: at for at, s in own.items()} for c, own in sheet.spelling.items()}
        rejected = [
            Verdict(graph.entities.ids[head], column, sheet.spelling[column][tail], False)
            for head, relation, tail in false[torch.isin(false[:, 0], sheet.entity)].tolist()
            if (column := sheet.column.get(relation)) and tail in sheet.spelling[column]
        ]
        self.model, self.judged = judge_all(self.items, len(self.items), self.tails, rejected)

    def missing(self, withheld: float) -> pd.DataFrame:
        """Values for the empty cells, and further ones for sets, of which a share was `withheld`.

        Besides those, a value is taken to be left out of a set as often as a wrong one is put in.
        """
        rows: list[Row] = []
        for relation, column in self.sheet.column.items():
            rows += self._in_empty_cells(relation, column)
            if self.items.links[column].is_set:
                left_out = withheld + self.model.error_rate(column)
                rows += self._in_known_sets(relation, column, left_out)
        return _table(rows)

    def doubted(self) -> pd.DataFrame:
        """Every fact of the columns, with the probability that it is wrong."""
        rates = {r: self.model.error_rate(column) for r, column in self.sheet.column.items()}
        # Nothing more can be said of a value that no other item has.
        found: dict[tuple[int, int, int], tuple[float, str]]
        found = {(h, r, t): (rates[r], "") for h, r, t in self.facts.tolist()}
        for relation, column in self.sheet.column.items():
            judged = self.judged[column]
            chance = posterior(judged.slip_ratios, rates[relation])
            for head, tail, own in self._slots(column, judged.lists.own, chance):
                found[head, relation, tail] = own, ""
        relations = {column: relation for relation, column in self.sheet.column.items()}
        for doubt in doubts_in(self.items, self.judged, self.model, [])[0]:
            tail = self.tails[doubt.column][doubt.value]
            fact = self.graph.entities[doubt.id], relations[doubt.column], tail
            found[fact] = doubt.probability, doubt.reason
        return _table([(*fact, own[0], own[1]) for fact, own in found.items()])

    def _in_empty_cells(self, relation: int, column: str) -> Iterator[Row]:
        for item, own in suggest(self.model, self.items, column, self.judged[column], 1.0, []):
            for place, value in enumerate(own.values):
                tail = self.tails[column][value]
                reason = f"comes after “{own.values[0]}”" if place else own.reason
                yield self.heads[item], relation, tail, own.probabilities[place], reason

    def _in_known_sets(self, relation: int, column: str, left_out: float) -> Iterator[Row]:
        judged = self.judged[column]
        is_known = torch.from_numpy(self.items.links[column].is_known)[judged.lists.item]
        # The model gives the odds that a value is listed, without reading the item's own set.
        chance = posterior(judged.logits.double().exp(), min(left_out, 0.5))
        for head, tail, own in self._slots(column, judged.lists.wrong & is_known[:, None], chance):
            yield head, relation, tail, own, f"one more for its {column}, by the rest of its facts"

    def _slots(self, column: str, mask: Tensor, chance: Tensor) -> Iterator[tuple[int, int, float]]:
        """The head, the tail and the `chance` of each candidate in the `mask`."""
        lists, values = self.judged[column].lists, self.items.links[column].values
        tails = torch.tensor([self.tails[column][value] for value in values])
        heads = self.sheet.entity[lists.item[mask.nonzero()[:, 0]]]
        parts = heads, tails[lists.candidates[mask]], chance[mask]
        return zip(*(own.tolist() for own in parts), strict=True)


def _table(rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
