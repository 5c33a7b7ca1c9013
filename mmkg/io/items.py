"""The details in a table whose roles are known: of entities, of relations, or vectors."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd

from mmkg.errors import InputError
from mmkg.graph.vocabulary import canonical, loose
from mmkg.io.assignment import Roles
from mmkg.io.columns import EMPTY, Column, parse_number
from mmkg.io.entity_roles import types_in
from mmkg.io.literals import TAGGED
from mmkg.io.markup import texts_in
from mmkg.io.names import bare, fit, id_space
from mmkg.io.source import DetailsById, Source


def read_entities(roles: Roles, source: Source) -> None:
    table, known = roles.table, source.entity_ids()
    ids = _ids(roles, source, known)
    _read_texts(roles, ids, source.entities)
    for column in roles.of("picture"):
        for id_, cell, line in zip(ids, column.cells(), table.lines, strict=True):
            found = source.pictures.named_in(cell, f"{table.source}, line {line}") if cell else ()
            source.entities[id_].pictures.update(found)
    for column in roles.of("type"):
        for id_, cell in zip(ids, column.cells(), strict=True):
            source.entities[id_].types.update(types_in(cell))
    for column in roles.of("number"):
        _read_numbers(roles, column, ids, source)
    source.listed.update(filter(None, ids))
    if table.name.lower().startswith("entities"):
        source.warn_of("id", f"listed in {table.name} but in no fact", source.beyond(known, ids))


def read_relations(roles: Roles, source: Source) -> None:
    _read_texts(roles, _ids(roles, source, source.relation_ids()), source.relations)


def read_vectors(roles: Roles, source: Source) -> None:
    """A row has an id, then a number in each cell, or one list of numbers."""
    known, width, columns = source.entity_ids(), None, [c.at for c in roles.of("number")]
    ids = _ids(roles, source, known)
    for at, id_ in enumerate(ids):
        parts = "\n".join(roles.table.cells(roles.table.codes[at, columns])).split("\n")
        numbers = [parse_number(part, source.options.decimal) for part in parts]
        if np.isnan(numbers).any() or len(numbers) != (width := width or len(numbers)):
            raise roles.table.error(at, f"the row should hold an id and {width or 'its'} numbers.")
        if (earlier := source.entities[id_].vector) is not None and earlier.tolist() != numbers:
            raise roles.table.error(at, f"{id_!r} already has another vector. Keep one of them.")
        source.entities[id_].vector = np.array(numbers)
    source.warn_of("vector", "for ids that are no entities", source.beyond(known, ids))
    source.listed.update(filter(None, () if source.run is None else ids))


def _ids(roles: Roles, source: Source, known: Collection[str]) -> list[str]:
    """Each row's id as the facts spell it: a spreadsheet may have made 13 of 013."""
    if not len(roles.table):
        return []
    name, [column] = roles.table.name, roles.of("id")
    ids, space = column.cells(), id_space(column.name)
    if source.has_space(space):
        ids = [id_ and space + id_ for id_ in ids]
    lines = roles.table.lines[column.codes == 0].tolist()
    source.warn_of("row", f"of {name} left out for lack of an id, at line", lines)
    listed, used = ({*map(canonical, own)} for own in (ids, known))
    unlisted = defaultdict(list)
    for id_ in used - listed if source.run is None and listed - used else ():
        unlisted[loose(id_)].append(id_)
    meant = {id_: own[0] for id_ in listed - used if len(own := unlisted[loose(id_)]) == 1}
    pairs = [f"{id_} for {meant[id_]}" for id_ in sorted(meant)]
    source.warn_of("id", f"of {name} taken for another spelling of one in the facts", pairs)
    return [meant.get(canonical(id_), id_) for id_ in ids]


def _read_texts(roles: Roles, ids: list[str], details: DetailsById) -> None:
    """An id may have several rows, as for several pictures or variants, but they must agree."""
    # Facts may call entities by their names.
    names = roles.of("name") or [column for column in roles.of("id") if fit("name", column.name)]
    for field, columns in (("name", names), ("description", roles.of("text"))):
        read = Column.cells if field == "name" else texts_in
        for at, cells in enumerate(zip(*map(read, columns), strict=True)):
            texts = [re.sub(f"^{TAGGED}$", r"\1", c) if "@" in c else c for c in cells if c]
            texts = [text for text in texts if field == "name" or not re.fullmatch(EMPTY, text)]
            text = " ".join(texts[:1] if field == "name" else texts)
            text, earlier = " ".join(text.split()), getattr(details[ids[at]], field)
            if ids[at] and text and earlier and text != earlier:
                problem = f"{ids[at]!r} already has the {field} {earlier[:60]!r}. Keep one of them."
                raise roles.table.error(at, problem)
            setattr(details[ids[at]], field, text or earlier)


def _read_numbers(roles: Roles, column: Column, ids: list[str], source: Source) -> None:
    name = bare(column.title)
    if sum(other.title == column.title for other in roles.columns) > 1:
        raise InputError(f"{roles.table.source} has two columns called {name!r}. Rename one.")
    rows = pd.DataFrame({"id": ids, "number": source.numbers_in(column)}).drop_duplicates().dropna()
    others = rows[rows["id"].duplicated() & (rows["id"] != "")]["id"]
    # The variants of an item differ in some column that is not used.
    if len(others) and not any(len(c.values) for c in roles.of("ignore") + roles.of("type")):
        problem = f"{others.iloc[0]!r} already has another {name!r}. Keep one."
        raise roles.table.error(others.index[0], problem)
    source.warn_of("item", f"given the mean {name!r} of its variants", others.unique().tolist())
    for id_, number in rows.groupby("id")["number"].mean().items():
        source.entities[id_].numbers[name] = number
