"""`complete` and `suspect`: by `fill`'s model for a catalogue's columns, else by a run's stages."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd
import torch
from torch import Tensor

from mmkg.graph.facts import Facts, among
from mmkg.rerank.stages import Stages
from mmkg.runs.record import RunRecord
from mmkg.runtime.console import note
from mmkg.tasks.catalogue.of_graph import catalogue_shape, supplied_facts
from mmkg.tasks.links.complete import Scope, complete, too_unlikely
from mmkg.tasks.links.restore import has_own_modules
from mmkg.tasks.links.suspect import suspects
from mmkg.tasks.links.wording import fact_table, facts_in

if TYPE_CHECKING:
    from mmkg.tasks.catalogue.judged_graph import JudgedGraph


class Completer:
    def __init__(self, stages: Stages, record: RunRecord) -> None:
        self.stages, self.record, self.data = stages, record, stages.data
        self._judged: dict[bool, JudgedGraph] = {}

    def complete(self, scope: Scope) -> pd.DataFrame:
        """Where the list is empty, a note says why."""
        is_column, parts, causes = self._columns(scope.hides_held_out, scope.most_queries), [], []
        rest = replace(scope, relations=scope.relations & ~is_column)
        if (scope.relations & is_column).any():
            cells = self._missing_values(scope)
            likely = cells[cells["probability"] >= scope.least_probability].head(scope.k)
            parts.append(self._named(likely).assign(path=[[] for _ in range(len(likely))]))
            causes.append(
                too_unlikely(cells["probability"].iloc[0], scope)
                if len(cells)
                else "no chosen item lacks a value that is among the candidates and could fit it"
            )
            if len(likely) == scope.k:
                rest = replace(rest, least_probability=likely["probability"].iloc[-1])
        why_nothing = None
        if rest.relations.any() or not parts:
            fitted = self.record.calibration["entities"], self.record.truth
            found, why_nothing = complete(self.stages, *fitted, rest)
            parts.append(found)
        if (found := _likeliest(parts, scope.k)).empty:
            causes += [why_nothing()] if why_nothing else []
            note(f"There is no fact to suggest: {'; and of other relations, '.join(causes)}.")
        return found

    def suspect(self, k: int | None, relations: Tensor, entities: Tensor) -> pd.DataFrame:
        """Of the facts that have one of the `relations` and one of the `entities`, both masks."""

        def is_chosen(facts: Tensor) -> Tensor:
            return relations[facts[:, 1]] & entities[facts[:, [0, 2]]].any(1)

        is_column, train = self._columns(True), self.data.train
        found = suspects(self.stages, is_chosen(train) & ~is_column[train[:, 1]], k)
        if (relations & is_column).any():
            cells = self._judge(True).doubted()
            cells = _likeliest([cells[is_chosen(facts_in(cells)).numpy()]], k)
            found = _likeliest([found.assign(reason=""), self._named(cells)], k)
            # The two models' own measures could not be compared.
            found["suspicion"] = found["probability"]
        if found.empty:
            note(
                "There is no fact to judge: only training facts and a catalogue's cells are "
                "judged, and none has one of the chosen relations and one of the chosen entities."
            )
        return found

    def _known(self, with_held_out: bool) -> Tensor:
        return supplied_facts(self.data) if with_held_out else self.data.train

    def _columns(self, with_held_out: bool, most_items: float = math.inf) -> Tensor:
        """A mask of the relations that are left to `fill`'s model. A user's own is not replaced."""
        graph = self.data.graph
        shape = catalogue_shape(graph, self._known(with_held_out))
        if shape and not has_own_modules(self.record):
            if shape.items <= most_items:
                return shape.columns
            note(f"With --questions {shape.items} or more, `complete` uses the model of `fill`.")
        return torch.zeros(len(graph.relations), dtype=torch.bool)

    def _judge(self, with_held_out: bool) -> "JudgedGraph":
        # Imported here, as `fill` imports the encoding of graphs, which imports `Run`.
        from mmkg.tasks.catalogue.judged_graph import JudgedGraph

        if with_held_out not in self._judged:
            data, facts = self.data, self._known(with_held_out)
            false = data.refuted
            if not with_held_out:
                in_training = Facts.cat([data.facts("train").false, Facts(data.removed)]).triples
                false = false[among(false, in_training)]
            shape = catalogue_shape(data.graph, facts)
            assert shape is not None
            judged = JudgedGraph(data.graph, self.stages.modalities, shape, facts, false)
            self._judged[with_held_out] = judged
        return self._judged[with_held_out]

    def _missing_values(self, scope: Scope) -> pd.DataFrame:
        sizes = [len(own) for own in self.data.splits.values()]
        withheld = 0 if scope.hides_held_out else 1 - sizes[0] / sum(sizes)
        cells = self._judge(scope.hides_held_out).missing(withheld)
        head, relation, tail = (facts := facts_in(cells)).T
        is_blank = self.data.graph.entities.is_blank
        kept = scope.entities[head] & scope.answers[tail]
        kept |= scope.entities[tail] & scope.answers[head]
        kept &= scope.relations[relation] & ~is_blank[head] & ~is_blank[tail]
        kept &= ~among(facts, self.data.false_facts)
        return _likeliest([cells[kept.numpy() & (cells["probability"] > 0)]], None)

    def _named(self, cells: pd.DataFrame) -> pd.DataFrame:
        found = fact_table(
            self.data.graph, facts_in(cells), probability=cells["probability"].values
        )
        return found.assign(reason=cells["reason"].values)


def _likeliest(tables: list[pd.DataFrame], k: int | None) -> pd.DataFrame:
    table = pd.concat(tables).sort_values("probability", ascending=False, kind="stable")
    return table[:k].reset_index(drop=True)
