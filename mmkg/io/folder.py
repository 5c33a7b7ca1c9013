"""Which files a layout has, and the steps that each of them takes."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from mmkg.errors import InputError
from mmkg.graph.vocabulary import loose
from mmkg.io import research
from mmkg.io.assignment import Roles
from mmkg.io.facts import read_facts
from mmkg.io.formats import TABLE_FORMATS, frame_table, read_table
from mmkg.io.items import read_entities, read_relations, read_vectors
from mmkg.io.names import FACT, id_space, plain
from mmkg.io.queries import read_queries
from mmkg.io.rdf import RDF_FORMATS, read_rdf
from mmkg.io.roles import assign_roles
from mmkg.io.source import Source
from mmkg.io.tables import Table
from mmkg.io.text_files import format_of
from mmkg.runtime.console import a_few

_NOT_DATA = ("licen", "readme", ".", "~$")
_DETAILS = {"entities": read_entities, "relations": read_relations, "vectors": read_vectors}
_KNOWN_BY_RELATIONS = ("facts", "queries", "relations")
CANDIDATES = "analogy_entities.txt"


def read_fact_file(file: Path | pd.DataFrame, source: Source, split: str = "train") -> None:
    if isinstance(file, Path) and format_of(file) in RDF_FORMATS:
        source.facts[split] = read_rdf(file, source, held_out=split != "train")
        return
    roles = _roles(file, "facts", source)
    source.facts[split] = read_facts(roles, source, held_out=split != "train")
    source.join_numerals()
    if roles.of("id") and split == "train":
        source.roles = [own for own in source.roles if own[2] not in ("id", "ignore")]
        header, nodes = [column.name for column in roles.columns], roles.table[roles.is_node]
        table = Table.of(nodes.source, [header, *nodes.rows()], lines=[0, *nodes.lines])
        read_entities(_roles(table, "entities", source, new=set()), source)


def read_asked_file(file: Path | pd.DataFrame, source: Source, are_queries: bool) -> None:
    """Queries to the run of `source`, or facts for it to score: one for each row, under "train"."""
    if isinstance(file, Path) and format_of(file) in RDF_FORMATS and not are_queries:
        read_fact_file(file, source)
        return
    table = _table(file, "facts", source)
    # Under the plain header no other column need be questioned.
    is_plain = are_queries or not len(table) or {*FACT} <= {*map(plain, table.row(0))}
    roles = _roles(table, "queries" if is_plain else "facts", source)
    source.facts["train"] = read_queries(roles, not are_queries)


def read_folder(folder: Path, source: Source) -> None:
    files = fact_files(folder)
    if "train" not in files and source.run is None:
        names = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
        raise InputError(
            f"{folder} has no file of facts: it holds {a_few(names) or 'nothing'}. Name the file "
            "triples.tsv (or .csv, .xlsx, .parquet, .ttl), or give train, valid and test files. "
            "A table with a row for each item is named catalogue.csv."
        )
    for split, file in files.items():
        read_fact_file(file, source, split)
    if source.facts.get("train") or source.run is not None:
        read_details(folder, source, files.values())


def is_openke(folder: Path) -> bool:
    return (folder / "train2id.txt").is_file() and not fact_files(folder)


def read_openke_folder(folder: Path, source: Source) -> None:
    research.read_openke(folder, source)
    read_details(folder, source)


def find_mars(path: Path) -> Path | None:
    """The folder of questions, given itself or the one above it."""
    return next((at for at in (path, path / "MARS") if (at / CANDIDATES).is_file()), None)


def read_markg(path: Path, source: Source) -> None:
    """The background graph, with the candidate answers as its listed entities."""
    folder = find_mars(path) or path
    triples = folder.resolve().parent / "MarKG" / "wiki_tuple_ids.txt"
    if not triples.is_file():
        raise InputError(f"{folder} holds MARS's questions, but its graph {triples} is missing.")
    read_fact_file(triples, source)
    listed = read_table(folder / CANDIDATES, source.options, source.reader)
    source.listed = {row[0] for row in listed.rows()}
    research.read_texts(triples.parent, source)
    # As published, the texts also cover entities that no fact or question has.
    source.warnings[:] = [line for line in source.warnings if " unused, for ids" not in line]


def fact_files(folder: Path) -> dict[str, Path]:
    """The file of each split. A file of RDF or SIF that is alone needs no special name."""
    stems = {"train": "train", "valid": "valid|dev|val|validation", "test": "test"}
    splits = {name: file for name in stems if (file := find_file(folder, stems[name]))}
    if (triples := find_file(folder, "triples")) and splits:
        others = a_few([file.name for file in splits.values()])
        raise InputError(f"{folder} has {triples.name} as well as {others}. Keep one or the other.")
    files = _data_files(folder)
    if len(files) == 1 and format_of(files[0]) in (*RDF_FORMATS, ".sif") and not splits:
        triples = None if find_file(folder, "entities") else files[0]
    return {"train": triples} if triples else splits


def read_details(folder: Path, source: Source, already_read: Collection[Path] = ()) -> None:
    found = {kind: find_file(folder, kind) for kind in _DETAILS}
    for kind, file in found.items():
        if file and format_of(file) in RDF_FORMATS:
            links = read_rdf(file, source, held_out=False).words[1]
            source.warn_of("relation", f"unused in {file.name}, which is no file of facts", links)
        elif file:
            _DETAILS[kind](_roles(file, kind, source), source)
    research.read_texts(folder, source)
    warn_of_unread(folder, source, [*already_read, *found.values()])


def warn_of_unread(folder: Path, source: Source, read: Collection[Path | None]) -> None:
    rest = [file for file in _data_files(folder) if file not in read]
    unread = [file.name for file in rest if not re.fullmatch(research.FILES, file.name)]
    source.warn_of("file", "not read, for lack of a name such as train, test or entities", unread)


def _table(file: Path | pd.DataFrame | Table, kind: str, source: Source) -> Table:
    if isinstance(file, Path):
        return read_table(file, source.options, source.reader, facts=kind == "facts")
    return file if isinstance(file, Table) else frame_table(file)


def _roles(
    given: Path | pd.DataFrame | Table, kind: str, source: Source, new: set[str] | None = None
) -> Roles:
    """A file's first two steps."""
    options, run, of_relations = source.options, source.run, kind in _KNOWN_BY_RELATIONS
    file = _table(given, kind, source)
    ids, numbers = source.relation_ids() if of_relations else source.entity_ids(), []
    if run is not None:
        ids, numbers = ids + (run.relations if of_relations else run.entities).ids, run.number_names
        ids += run.relations.names if kind == "queries" else []
        new = {id_ for own in source.facts.values() for id_ in own.words[0]} - {*source.run_ids}
    # An id of a Neo4j id space joins without the name of that space too.
    spaces = {id_space(own[1]) for own in source.roles} - {""}
    ids += [id_.removeprefix(space) for space in spaces for id_ in ids]
    known = {*ids, *map(loose, ids)}
    roles = assign_roles(file, kind, options, source.warnings, known, new, numbers)
    met = {own for title in roles.asked for own in (title, f"{file.name}:{title}")}
    source.unmet = {title: role for title, role in source.unmet.items() if title not in met}
    shown = (column for column in roles.columns if column.name or column.reason != "empty")
    source.roles += [(file.name, column.title, column.role, column.reason) for column in shown]
    return roles


def _data_files(folder: Path) -> list[Path]:
    files = (f for f in sorted(folder.iterdir()) if not f.name.lower().startswith(_NOT_DATA))
    return [file for file in files if format_of(file) in (*TABLE_FORMATS, *RDF_FORMATS)]


def find_file(folder: Path, stems: str) -> Path | None:
    """The one file of this name, in any format."""
    found = [f for f in _data_files(folder) if re.fullmatch(rf"(?i)({stems})\.\w+(\.gz)?", f.name)]
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None
