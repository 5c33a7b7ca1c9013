"""What files say about a graph, in users' ids, and how that becomes a `Dataset`."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch_geometric.data import HeteroData

from mmkg.console import a_few, counted
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import no_facts
from mmkg.graph.mkg import ENTITY, build_graph
from mmkg.graph.vectors import attach_vectors
from mmkg.graph.vocabulary import Vocabulary, canonical
from mmkg.io.fact_list import FactList
from mmkg.io.options import ReadOptions
from mmkg.io.text_files import TextReader


@dataclass
class Details:
    name: str = ""
    description: str = ""
    pictures: set[str] = field(default_factory=set)
    numbers: dict[str, float] = field(default_factory=dict)
    vector: np.ndarray | None = field(default=None, compare=False)

    @property
    def text(self) -> str:
        return ": ".join(part for part in (self.name, self.description) if part)


_NO_DETAILS = Details()


class DetailsById(defaultdict[str, Details]):
    """Looking an id up gives it empty details. Equivalent spellings share theirs."""

    def __init__(self) -> None:
        super().__init__(Details)

    def __getitem__(self, id_: str) -> Details:
        return super().__getitem__(canonical(id_))

    def peek(self, id_: str) -> Details:
        """For reading only: it makes no entry."""
        return self.get(canonical(id_), _NO_DETAILS)


class Source:
    """Readers add to this. Details of an id that is neither listed nor in a fact are not used.

    `run` is the graph that the files add to, if any. They may then describe what no fact names.
    """

    def __init__(self, options: ReadOptions, run: HeteroData | None = None) -> None:
        self.options, self.run = options, run
        self.facts: dict[str, FactList] = {}
        """By split. Facts that are still to be split stand under `train`."""
        self.listed_entities: set[str] = set()
        self.described: set[str] = set()
        """Subjects of literals: entities, unless they turn out to be relations."""
        self.entities, self.relations = DetailsById(), DetailsById()
        self.warnings: list[str] = []
        self.roles: list[tuple[str, str, str, str]] = []
        """The file, the column, its role and the reason."""
        self.asked: set[str] = set()
        """The columns of the options that some table had."""
        self.reader = TextReader(options.encoding, self.warnings)

    def entity_ids(self) -> list[str]:
        described = self.described and self.described - set(self.relation_ids())
        return _one_spelling_each(self._words(0, 2) | self.listed_entities | described)

    def relation_ids(self) -> list[str]:
        """Relations of true training facts come first, so that no other can renumber them."""
        train = self.facts.get("train") or FactList.of()
        used = range(len(train.words[1])) if train.label is None else train.codes[1][train.label]
        trained = {canonical(train.words[1][code]) for code in np.unique(used)}
        return sorted(_one_spelling_each(self._words(1)), key=lambda r: canonical(r) not in trained)

    def _words(self, *columns: int) -> set[str]:
        return set[str]().union(*(own.words[at] for own in self.facts.values() for at in columns))

    def rename(self, meant: Mapping[str, str], *columns: int) -> None:
        """Give ids in these columns of the facts their right spelling."""
        for facts in self.facts.values() if meant else ():
            for at in columns:
                facts.words[at] = [meant.get(word, word) for word in facts.words[at]]

    def join_numerals(self) -> None:
        """`2.0` is the `2` of a column that went through floats. Only ids that tell `007` from `7`
        and have no other such pair are taken to tell `7.0` from it too."""
        ids = self._words(0, 2)
        floats = (id_ for id_ in ids if id_.endswith((".0", ",0", ".00", ",00")))
        meant = {f: n for f in floats if (n := re.sub(r"^(-?\d+)[.,]0+$", r"\1", f)) != f}
        meant = {written: number for written, number in meant.items() if number in ids}
        if len(meant) == 1 and any("0" * n + min(meant.values()) in ids for n in range(1, 9)):
            return
        self.rename(meant, 0, 2)
        self.warn_of("id", "taken for the whole number that it equals", sorted(meant))

    def to_dataset(self, seed: int) -> Dataset:
        """Sorted ids make the result the same for any order of the rows."""
        graph = self.graph_of(self.entity_ids(), vocabulary(self.relation_ids(), self.relations))
        facts = {s: own.numbered(graph.entities, graph.relations) for s, own in self.facts.items()}
        data = Dataset.of(graph, facts, seed, self.warnings)
        data.roles = self.roles
        return data

    def graph_of(
        self, ids: list[str], relations: Vocabulary, columns: list[str] | None = None
    ) -> HeteroData:
        """These entities with their details. `columns` are the numbers to take; by default all."""
        entities = vocabulary(ids, self.entities)
        graph = build_graph(entities, relations, no_facts())
        rows = entities.positions(self.entities).tolist()
        details = {
            row: own for row, own in zip(rows, self.entities.values(), strict=True) if row >= 0
        }
        given = sorted({name for own in details.values() for name in own.numbers})
        graph.number_names = names = given if columns is None else columns
        nodes, numbers = graph[ENTITY], np.full((len(entities), len(names)), math.nan)
        for row, own in details.items():
            nodes.texts[row], nodes.pictures[row] = own.text, tuple(sorted(own.pictures))
            numbers[row] = [own.numbers.get(name, math.nan) for name in names]
        nodes.numbers = torch.from_numpy(numbers)
        vectors = {entities.ids[at]: d.vector for at, d in details.items() if d.vector is not None}
        return attach_vectors(graph, vectors) if vectors else graph

    def warn_of(self, noun: str, what: str, items: Sequence[object]) -> None:
        """A warning that counts some things and names the first few."""
        if items:
            colon = "" if what.endswith("at line") else ":"
            self.warnings.append(f"{counted(len(items), noun)} {what}{colon} {a_few(items)}.")


def _one_spelling_each(ids: set[str]) -> list[str]:
    """The canonical spelling where it occurs, and otherwise an id as it was written."""
    if all(map(str.isascii, ids)):
        return sorted(ids)
    spellings = {canonical(id_): id_ for id_ in sorted(ids)}
    return [key if key in ids else spellings[key] for key in sorted(spellings)]


def vocabulary(ids: list[str], details: DetailsById) -> Vocabulary:
    return Vocabulary(ids, [details.peek(id_).name or id_ for id_ in ids] if details else ids)
