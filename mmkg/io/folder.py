"""The plain layout: one file of facts, or a folder of them with tables of details beside."""

from collections.abc import Collection
from pathlib import Path

from mmkg.console import a_few
from mmkg.errors import InputError
from mmkg.graph.spellings import loose
from mmkg.io.facts import nodes_of, read_facts
from mmkg.io.formats import TABLE_FORMATS, read_table
from mmkg.io.items import read_entities, read_relations, read_vectors
from mmkg.io.names import id_space
from mmkg.io.picture_files import PictureFinder
from mmkg.io.rdf import RDF_FORMATS, read_rdf
from mmkg.io.research import NUMERIC_LITERALS, RESEARCH_FILES, read_numeric_literals, read_texts
from mmkg.io.roles import Roles, assign_roles
from mmkg.io.source import Source
from mmkg.io.tables import Table
from mmkg.io.text_files import format_of

_NOT_DATA = ("licen", "readme", ".", "~$")
_SPLIT_FILES = {
    "train": ["train"],
    "valid": ["valid", "dev", "val", "validation"],
    "test": ["test"],
}


def read_fact_file(
    file: Path | Table, source: Source, pictures: PictureFinder, split: str = "train"
) -> None:
    if isinstance(file, Path) and format_of(file) in RDF_FORMATS:
        source.facts[split] = read_rdf(file, source, pictures, held_out=split != "train")
        return
    roles = _roles(file, "facts", source)
    source.facts[split] = read_facts(roles, source, held_out=split != "train")
    source.join_numerals()
    if roles.of("id") and split == "train":
        source.roles = [own for own in source.roles if own[2] not in ("id", "ignore")]
        read_entities(_roles(nodes_of(roles), "entities", source, numbers=()), source, pictures)


def fact_files(folder: Path) -> dict[str, Path]:
    """The file of each split. A file of RDF or SIF that is alone needs no special name."""
    splits = {name: file for name, stems in _SPLIT_FILES.items() if (file := _find(folder, stems))}
    if (triples := _find(folder, ["triples"])) and splits:
        raise InputError(
            f"{folder} has {triples.name} as well as {a_few([f.name for f in splits.values()])}. "
            "Keep either one file of triples or the train, valid and test files."
        )
    files = _data_files(folder)
    if len(files) == 1 and format_of(files[0]) in (*RDF_FORMATS, ".sif") and not splits:
        triples = None if _find(folder, ["entities"]) else files[0]
    return {"train": triples} if triples else splits


def read_folder(folder: Path, source: Source, pictures: PictureFinder) -> None:
    files = fact_files(folder)
    if "train" not in files and source.run is None:
        names = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
        raise InputError(
            f"{folder} has no file of facts: it holds {a_few(names) or 'nothing'}. Name the file "
            "triples.tsv (or .csv, .xlsx, .parquet, .jsonl, .nt, .ttl), or give train, valid and "
            "test files."
        )
    for split, file in files.items():
        read_fact_file(file, source, pictures, split)
    if source.facts.get("train") or source.run is not None:
        read_details(folder, source, pictures, files.values())


def read_details(
    folder: Path, source: Source, pictures: PictureFinder, already_read: Collection[Path] = ()
) -> None:
    found = {kind: _find(folder, [kind]) for kind in ("entities", "relations", "vectors")}
    for kind, file in found.items():
        if file and format_of(file) in RDF_FORMATS:
            links = read_rdf(file, source, pictures, held_out=False).words[1]
            source.warn_of("relation", f"unused in {file.name}, which is no file of facts", links)
        elif file and kind == "entities":
            read_entities(_roles(file, kind, source), source, pictures)
        elif file:
            read = read_relations if kind == "relations" else read_vectors
            read(_roles(file, kind, source), source)
    read_texts(folder, source)
    unread = []
    for file in (own for own in _data_files(folder) if own not in (*already_read, *found.values())):
        if file.name.lower().endswith(NUMERIC_LITERALS):
            read_numeric_literals(file, source)
        elif not file.name.lower().startswith(RESEARCH_FILES):
            unread.append(file.name)
    source.warn_of("file", "not read, for lack of a name such as train, test or entities", unread)


def _roles(
    file: Path | Table, kind: str, source: Source, numbers: Collection[str] | None = None
) -> Roles:
    """A file's first two steps."""
    options, run = source.options, source.run
    if isinstance(file, Path):
        file = read_table(file, options, source.reader, of_facts=kind == "facts")
    ids = source.relation_ids() if kind in ("facts", "relations") else source.entity_ids()
    if run is not None:
        ids += (run.relations if kind in ("facts", "relations") else run.entities).ids
    # An id of a Neo4j id space joins without the name of that space too.
    spaces = {id_space(own[1]) for own in source.roles} - {""}
    ids += [id_.removeprefix(space) for space in spaces for id_ in ids]
    numbers = numbers if run is None else run.number_names
    roles = assign_roles(file, kind, options, source.warnings, {*ids, *map(loose, ids)}, numbers)
    name = Path(file.source).name
    source.asked |= {own for title in roles.asked for own in (title, f"{name}:{title}")}
    shown = (column for column in roles.columns if column.name or column.reason != "empty")
    source.roles += [(name, column.title, column.role, column.reason) for column in shown]
    return roles


def _data_files(folder: Path) -> list[Path]:
    files = (f for f in sorted(folder.iterdir()) if not f.name.lower().startswith(_NOT_DATA))
    return [file for file in files if format_of(file) in (*TABLE_FORMATS, *RDF_FORMATS)]


def _find(folder: Path, stems: list[str]) -> Path | None:
    """The one file of this name, in any format."""
    files = _data_files(folder)
    found = [f for f in files if f.name.lower().removesuffix(".gz").rpartition(".")[0] in stems]
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None
