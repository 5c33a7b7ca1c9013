"""A graph in which items point at shared values, read as a catalogue."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from mmkg.graph.catalogue import Catalogue
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import among, degrees, distinct
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph
from mmkg.graph.modalities import features_of
from mmkg.graph.vocabulary import spelling_key
from mmkg.tasks.catalogue.items import Vectors

LEAST_ITEMS, MOST_ITEMS, MOST_COLUMNS = 50, 100_000, 40
LEAST_SHARE_OF_FACTS, LEAST_ITEMS_PER_VALUE, MOST_VALUES_PER_CELL = 0.8, 1.1, 20


@dataclass(frozen=True)
class Shape:
    """Masks over the relations that are `columns`, and over the entities that are `values`."""

    columns: Tensor
    values: Tensor
    items: int
    """How many entities have a value in a column."""


def supplied_facts(data: Dataset) -> Tensor:
    """The distinct true facts of all splits, without those that are also given as false."""
    facts = distinct(torch.cat(list(data.splits.values())))
    return facts[~among(facts, data.refuted)]


def catalogue_shape(graph: KnowledgeGraph, facts: Tensor) -> Shape | None:
    """None unless most of the distinct `facts` are cells of a table.

    A value is a tail of a relation in which no entity is both a head and a tail. Such a relation is
    a column if no head of it is a value, its tails are shared, and a head has only a few of them.
    """
    size, sizes = len(graph.entities), facts[:, 1].bincount(minlength=len(graph.relations))
    # Each distinct pair of a relation and its head, or its tail, as one number.
    heads, tails = ((facts[:, 1] * size + facts[:, end]).unique() for end in (0, 2))

    def per_relation(pairs: Tensor) -> Tensor:
        return (pairs // size).bincount(minlength=len(sizes))

    columns = (sizes > 0) & (per_relation(heads[torch.isin(heads, tails)]) == 0)
    values = torch.zeros(size, dtype=torch.bool)
    values[tails[columns[tails // size]] % size] = True
    columns &= per_relation(heads[values[heads % size]]) == 0
    columns &= sizes >= LEAST_ITEMS_PER_VALUE * per_relation(tails)
    columns &= sizes <= MOST_VALUES_PER_CELL * per_relation(heads)
    items = len((heads[columns[heads // size]] % size).unique())
    fits = LEAST_ITEMS <= items <= MOST_ITEMS and columns.sum() <= MOST_COLUMNS
    is_most = sizes[columns].sum() >= LEAST_SHARE_OF_FACTS * len(facts)
    return Shape(columns, values, items) if fits and is_most else None


class GraphCatalogue:
    """The `facts` of a graph of this `shape`, and its details of these `modalities`.

    Attributes:
        entity: The entity of each item.
        column: The column of each relation that is one.
        spelling: By column, the spelling of each value's entity. No two are taken for one value.
    """

    def __init__(
        self, graph: KnowledgeGraph, facts: Tensor, shape: Shape, modalities: Collection[str]
    ) -> None:
        nodes, features = graph[ENTITY], features_of(graph, modalities)
        # An entity without facts is taken for a new item, if anything is known of it.
        is_new = degrees(facts, len(graph.entities)) == 0
        is_item = torch.zeros_like(is_new).index_fill_(0, facts[:, 0], True)
        for modality in modalities:
            if f"has_{modality}" in features:
                is_item |= is_new & features[f"has_{modality}"].cpu()
        self.entity = (is_item & ~shape.values).nonzero()[:, 0]
        items, rows = graph.entities[self.entity], self.entity.tolist()

        relations = shape.columns.nonzero()[:, 0].tolist()
        numbered = graph.number_names if "number" in modalities else []
        titles = _distinct([*(graph.relations.names[r] for r in relations), *numbered, *_DETAILS])
        *titles, id_title, name_title, text_title = titles
        self.column = dict(zip(relations, titles, strict=False))
        columns = nodes.numbers.cpu()[self.entity].T.numpy()
        numbers = dict(zip(titles[len(relations) :], columns, strict=False))
        roles = dict.fromkeys(numbers, "number")
        texts = {}
        if "text" in modalities:
            roles |= {id_title: "id", name_title: "name", text_title: "text"}
            parts = [
                _parted(nodes.texts[at], name) for at, name in zip(rows, items.names, strict=True)
            ]
            both = zip((name_title, text_title), zip(*parts, strict=True), strict=True)
            texts = {title: list(own) for title, own in both if any(own)}

        self.spelling: dict[str, dict[int, str]] = {}
        links, separators, names = {}, {}, graph.entities.names
        for relation, column in self.column.items():
            heads, _, tails = facts[facts[:, 1] == relation].T.tolist()
            values = sorted(set(tails))
            spelling = dict(zip(values, _distinct(names[at] for at in values), strict=True))
            cells = dict.fromkeys(rows, tuple[str, ...]())
            for head, tail in zip(heads, tails, strict=True):
                cells[head] += (spelling[tail],)
            links[column], self.spelling[column] = list(cells.values()), spelling
            if is_set := len(set(heads)) < len(heads):
                separators[column] = "; "
            roles[column] = "links" if is_set else "link"
        self.catalogue = Catalogue(
            items.ids, items.names, roles, texts, numbers, [()] * len(rows), links, separators
        )

        given = {m: features[f"x_{m}"].cpu() for m in _COMPARED if f"x_{m}" in features}
        of_values = {}
        if "text" in given:
            spelt = (pair for own in self.spelling.values() for pair in own.items())
            of_values["text"] = {spelling: given["text"][at].float() for at, spelling in spelt}
        self.vectors = Vectors({m: x[self.entity].float() for m, x in given.items()}, of_values)


_DETAILS, _COMPARED = ("id", "name", "description"), ("text", "image", "vector")


def _parted(text: str, name: str) -> tuple[str, str]:
    """A graph keeps an entity's name and its description as one text."""
    if f"{text}: ".startswith(f"{name}: "):
        return name, text[len(name) + 2 :]
    return "", text


def _distinct(names: Iterable[str]) -> list[str]:
    """A name that is spelt like an earlier one gets a number."""
    found: dict[str, str] = {}
    for name in names:
        spelling = name
        while spelling_key(spelling) in found:
            spelling += f" ({len(found) + 1})"
        found[spelling_key(spelling)] = spelling
    return list(found.values())
