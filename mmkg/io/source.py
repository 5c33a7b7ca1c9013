"""What files say about a graph, in users' ids, and how that becomes a `Dataset`."""

import math
from collections import defaultdict
from dataclasses import InitVar, dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from mmkg.console import a_few, counted
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import Facts, no_facts
from mmkg.graph.mkg import ENTITY, build_graph
from mmkg.graph.vocabulary import Vocabulary, canonical
from mmkg.io.fact_list import FactList
from mmkg.io.text_files import TextReader
from mmkg.io.vectors import attach_vectors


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


@dataclass
class Source:
    """Readers add to this. Details of an id that is neither listed nor in a fact are not used."""

    encoding: InitVar[str | None] = None
    facts: dict[str, FactList] = field(default_factory=dict)
    """By split. Facts that are still to be split stand under `train`."""
    listed_entities: set[str] = field(default_factory=set)
    takes_newcomers: bool = False
    """The files add to a graph, so they may describe entities that no fact names."""
    described: set[str] = field(default_factory=set)
    """Subjects of RDF literals: entities, unless they turn out to be relations."""
    entities: DetailsById = field(default_factory=DetailsById)
    relations: DetailsById = field(default_factory=DetailsById)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self, encoding: str | None) -> None:
        self.reader = TextReader(encoding, self.warnings)

    def entity_ids(self) -> list[str]:
        in_facts = set[str]().union(*(facts.used(0, 2) for facts in self.facts.values()))
        described = self.described and self.described - set(self.relation_ids())
        return _one_spelling_each(in_facts | self.listed_entities | described)

    def to_dataset(self, seed: int) -> Dataset:
        """Sorted ids make the result the same for any order of the rows."""
        entities = vocabulary(self.entity_ids(), self.entities)
        relations = vocabulary(self.relation_ids(), self.relations)
        splits = {name: self.numbered(name, entities, relations) for name in self.facts}
        graph = self.graph_of(entities, relations, no_facts())
        return Dataset.of(graph, splits, seed, self.warnings)

    def graph_of(
        self,
        entities: Vocabulary,
        relations: Vocabulary,
        facts: Tensor,
        columns: list[str] | None = None,
    ) -> HeteroData:
        """These entities with their details. `columns` are the numbers to take; by default all."""
        graph = build_graph(entities, relations, facts)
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

    def relation_ids(self) -> list[str]:
        """Relations of the training file come first, so that no other file can renumber them."""
        trained = {canonical(id_) for id_ in self.facts["train"].used(1)}
        ids = _one_spelling_each(
            set[str]().union(*(facts.used(1) for facts in self.facts.values()))
        )
        return sorted(ids, key=lambda id_: canonical(id_) not in trained)

    def numbered(self, split: str, entities: Vocabulary, relations: Vocabulary) -> Facts:
        rows = self.facts[split]
        as_entity, as_relation = (own.positions(rows.words) for own in (entities, relations))
        head, relation, tail = torch.from_numpy(rows.codes.T.copy())
        return Facts(torch.stack([as_entity[head], as_relation[relation], as_entity[tail]], 1))

    def warn_of(self, count_of: tuple[str, str], what: str, items: list[str]) -> None:
        """A warning that counts some things and names the first few."""
        if items:
            self.warnings.append(f"{counted(len(items), *count_of)} {what}: {a_few(items)}.")


def _one_spelling_each(ids: set[str]) -> list[str]:
    """The canonical spelling where it occurs, and otherwise an id as it was written."""
    if all(map(str.isascii, ids)):
        return sorted(ids)
    spellings = {canonical(id_): id_ for id_ in sorted(ids)}
    return [key if key in ids else spellings[key] for key in sorted(spellings)]


def vocabulary(ids: list[str], details: DetailsById) -> Vocabulary:
    return Vocabulary(ids, [details.peek(id_).name or id_ for id_ in ids] if details else ids)
