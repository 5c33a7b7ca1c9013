"""A catalogue as a graph: items and values are entities, and each link column is a relation."""

import math
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from mmkg.errors import InputError
from mmkg.graph.catalogue import Catalogue
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.graph.vocabulary import loose, spelling_key
from mmkg.io import folder
from mmkg.io.assignment import BY_PLACE
from mmkg.io.catalogue import STEMS, read_into
from mmkg.io.catalogue_roles import Precedent
from mmkg.io.formats import TABLE_FORMATS, frame_table, read_table
from mmkg.io.header import UNLIKE, catalogue_header
from mmkg.io.names import FACT, fit, says
from mmkg.io.source import FactList, Source
from mmkg.io.text_files import TextReader, format_of

# For each link column, the id of each value by its `spelling_key`.
ValueIds = dict[str, dict[str, str]]


def holds_catalogue(path: Path) -> bool:
    return path.is_dir() and bool(folder.find_file(path, STEMS)) and not folder.fact_files(path)


def read_catalogue_folder(path: Path, source: Source) -> None:
    read_as_graph(path, source)
    folder.warn_of_unread(path, source, [folder.find_file(path, STEMS)])


def read_lone_table(data: Path | pd.DataFrame, source: Source) -> None:
    """Facts if it can be read so; a catalogue if a role says so, or else its header."""
    asked = set(source.options.asked.values())
    if asked & {"link", "links", "date"} or (
        _is_called_so(data) and _has_catalogue_header(data, source)
    ):
        read_as_graph(data, source)
        return
    try:
        folder.read_fact_file(data, source)
    except InputError:
        if not _has_catalogue_header(data, source):
            raise
        is_of_items = True
    else:
        may_be_header = any(UNLIKE in warning for warning in source.warnings)
        is_of_items = may_be_header and _has_catalogue_header(data, source)
    if is_of_items:
        source.warnings.clear()
        source.roles.clear()
        read_as_graph(data, source)
    names = [column for _, column, *_ in source.roles]
    is_guessed = any(own[2:] == ("head", BY_PLACE) for own in source.roles)
    if is_guessed and _has_links(names) and any(says("name", name) for name in names):
        _question_facts(data, source)


def _question_facts(data: Path | pd.DataFrame, source: Source) -> None:
    """A header such as `sku, name, category` fits both readings, so the user has to choose."""
    column_of = {role: column for _, column, role, _ in source.roles}
    head, relation, tail = (column_of.get(role, "") for role in FACT)
    cure = "name a column of shared values with --role COLUMN=link."
    is_of_items = says("name", relation) or (bool(relation) and _has_links([tail]))
    if is_of_items and _has_catalogue_header(data, source):
        raise InputError(
            f"The table may list items, or facts whose relation is in {relation!r}. For facts, "
            f"give --columns '{head},{relation},{tail}'. For items, {cure}"
        )
    source.warnings.append(f"The table was read as facts. If each row is an item, {cure}")


def _is_called_so(data: Path | pd.DataFrame) -> bool:
    return isinstance(data, Path) and bool(re.match(rf"(?i){STEMS}\.", data.name))


def _has_catalogue_header(data: Path | pd.DataFrame, source: Source) -> bool:
    """Whether its columns are those of items, and nothing in them speaks of edges."""
    if set(FACT) & set(source.options.asked.values()):
        return False
    if isinstance(data, pd.DataFrame):
        table = frame_table(data)
    elif format_of(data) in TABLE_FORMATS:
        table = read_table(data, source.options, TextReader(source.options.encoding, []))
    else:
        return False
    names, body = catalogue_header(table)
    heads, relations, tails = ({fit(role, name) for name in names} - {0} for role in FACT)
    if heads & tails or max(relations, default=0) >= fit("relation", "relation"):
        return False
    if len(names) < 5 and (heads or tails or max(relations, default=0) > fit("relation", "type")):
        return False
    named = [at for at, name in enumerate(names) if says("name", name) or fit("id", name) > 1]
    # Facts repeat their heads. So do a shop's variants, but those come with many columns.
    columns = body.codes[:1000].T[named or slice(3)]
    is_keyed = any(len({*codes}) > 0.6 * len(codes) for codes in columns)
    if not named:
        return is_keyed and len(names) > 4 and (_has_links(names) or not (heads or tails))
    is_keyed |= _is_called_so(data) or len(names) > 7 or any(says("group", name) for name in names)
    if source.run is not None and any(name in source.run.relations for name in names):
        return True
    return is_keyed and (len(names) > 4 or _has_links(names))


def _has_links(names: list[str]) -> bool:
    return any(says("link", name) or says("links", name) for name in names)


def read_as_graph(data: Path | pd.DataFrame, source: Source) -> None:
    """Added to a run, the values that it has are its own entities."""
    run, known, precedent = source.run, ValueIds(), None
    if run is not None:
        known = _values_of(run)
        names = {c: {run.entities.names[run.entities[i]] for i in known[c].values()} for c in known}
        precedent = Precedent(dict.fromkeys(known, "link"), names, is_whole=False)
    sheet = read_into(data, source, precedent)
    source.catalogue = catalogue = sheet.catalogue
    file = sheet.table.name
    source.roles += [(file, c, role, sheet.reasons[c]) for c, role in catalogue.roles.items()]
    source.unmet.clear()
    ids = catalogue.ids if run is None else _ids_beside(run, known, catalogue, file)
    descriptions = [own for c, own in catalogue.texts.items() if catalogue.roles[c] == "text"]
    numbers = {column: own.tolist() for column, own in catalogue.numbers.items()}
    for at, id_ in enumerate(ids):
        details = source.entities[id_]
        details.name, details.pictures = catalogue.names[at], set(catalogue.pictures[at])
        details.description = " ".join(filter(None, (own[at] for own in descriptions)))
        details.numbers = {c: own[at] for c, own in numbers.items() if not math.isnan(own[at])}
    source.listed.update(ids)
    id_of = _add_values(catalogue, known, source)
    source.facts["train"] = FactList.of(
        (id_, column, value_id)
        for column, cells in catalogue.links.items()
        for id_, cell in zip(ids, cells, strict=True)
        for value_id in dict.fromkeys(id_of[column, value] for value in cell)
    )


def _values_of(run: KnowledgeGraph) -> ValueIds:
    known: ValueIds = {}
    for relation, tail in run.facts[:, 1:].unique(dim=0).tolist():
        own, id_ = known.setdefault(run.relations.ids[relation], {}), run.entities.ids[tail]
        own[spelling_key(run.entities.names[tail])] = id_
        own.setdefault(spelling_key(id_), id_)
    return known


def _ids_beside(run: KnowledgeGraph, known: ValueIds, catalogue: Catalogue, file: str) -> list[str]:
    """An item is none of the run's values, nor the item that had its row in another sheet."""
    heads = {run.entities.ids[at] for at in run.facts[:, 0].unique().tolist()}
    values = {id_ for own in known.values() for id_ in own.values()} - heads
    ids, has_ids = [], "id" in catalogue.roles.values()
    for id_, name in zip(catalogue.ids, catalogue.names, strict=True):
        is_row = (not has_ids and id_ != name) or id_.startswith("row ")
        while id_ in values or (is_row and id_ in run.entities):
            id_ = f"{id_} of {file}"
        ids.append(id_)
    return ids


def _add_values(
    catalogue: Catalogue, known: ValueIds, source: Source
) -> dict[tuple[str, str], str]:
    """Make the values entities, and return the id for each column and spelling.

    A value's id is its commonest spelling; or `Column/value` where that could mean something else.
    """
    spelt = Counter((c, v) for c, cells in catalogue.links.items() for cell in cells for v in cell)
    keys = {(column, value): (column, spelling_key(value)) for column, value in spelt}
    ids = {(column, key): id_ for column, own in known.items() for key, id_ in own.items()}
    new: dict[tuple[str, str], str] = {}
    for column, value in sorted(spelt, key=lambda own: (-spelt[own], own)):
        if keys[column, value] not in ids:
            new.setdefault(keys[column, value], value)
    in_run = [] if source.run is None else [*source.run_ids, *source.run.entities.names]
    uses = Counter(map(loose, (*source.listed, *catalogue.names, *in_run, *new.values())))
    for (column, key), value in sorted(new.items()):
        id_ = value
        while uses[loose(id_)] > 1:
            id_ = f"{column}/{id_}"
            uses[loose(id_)] += 1
        ids[column, key], source.entities[id_].name = id_, value
    return {own: ids[key] for own, key in keys.items()}
