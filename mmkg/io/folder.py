"""Reading DATA: a folder, one file of triples, or a DataFrame."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from mmkg.console import a_few
from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.vocabulary import canonical
from mmkg.io.fact_list import FactList
from mmkg.io.items import read_entities, read_relations
from mmkg.io.options import ReadOptions
from mmkg.io.picture_files import PictureFinder
from mmkg.io.rdf import RDF_FORMATS, read_rdf
from mmkg.io.research import (
    NUMERIC_LITERALS,
    RESEARCH_FILES,
    is_openke,
    read_numeric_literals,
    read_openke,
    read_research_texts,
)
from mmkg.io.source import Source
from mmkg.io.tables import TABLE_FORMATS, frame_table, read_table
from mmkg.io.text_files import format_of
from mmkg.io.triples import read_facts
from mmkg.io.vectors import read_vectors

if TYPE_CHECKING:
    import pandas as pd

_NOT_DATA = ("licen", "readme", ".", "~$")
_SPLIT_FILES = {
    "train": ("train",),
    "valid": ("valid", "dev", "val", "validation"),
    "test": ("test",),
}


def read_dataset(path: Path, options: ReadOptions, seed: int = 0) -> Dataset:
    return read_source(path, options).to_dataset(seed)


def read_source(path: Path, options: ReadOptions, beside: Collection[str] | None = None) -> Source:
    """`beside` are the ids of a graph that the files add to. They then need not hold facts."""
    source = Source(options.encoding, takes_newcomers=beside is not None)
    source.listed_entities.update(beside or ())
    is_folder = path.is_dir()
    pictures = PictureFinder(path if is_folder else path.parent, options, use_folder=is_folder)
    files = _fact_files(path, source.takes_newcomers) if is_folder else {"train": path}
    for split, file in files.items():
        if format_of(file) in RDF_FORMATS:
            source.facts[split] = read_rdf(file, source, pictures, held_out=split != "train")
        else:
            table = read_table(file, options, source.reader, of_facts=True)
            earlier = source.facts.get("train")
            source.facts[split] = read_facts(table, options, source.warnings, earlier)
    if not files and is_openke(path):
        read_openke(path, source)
    if source.takes_newcomers:
        source.facts.setdefault("train", FactList.of())
    else:
        _require_facts(source, str(files.get("train", path)))
    if is_folder:
        _read_details(path, source, pictures, options, already_read=list(files.values()))
    pictures.finish(source)
    return source


def _read_details(
    folder: Path,
    source: Source,
    pictures: PictureFinder,
    options: ReadOptions,
    already_read: list[Path],
) -> None:
    entities, relations = _find(folder, ("entities",)), _find(folder, ("relations",))
    for file in filter(None, (entities, relations)):
        if format_of(file) in RDF_FORMATS:
            links = [" ".join(fact) for fact in read_rdf(file, source, pictures)]
            source.warn_of(
                ("link", "links"), f"unused in {file.name}, which is no file of facts", links
            )
        elif file == entities:
            read_entities(
                read_table(file, options, source.reader, of_facts=False), source, pictures, options
            )
        else:
            read_relations(read_table(file, options, source.reader, of_facts=False), source)
    read_research_texts(folder, source, options)
    files = [f for f in _data_files(folder) if not f.name.lower().startswith(_NOT_DATA)]
    literals = [file for file in files if file.name.lower().endswith(NUMERIC_LITERALS)]
    for file in literals:
        read_numeric_literals(read_table(file, options, source.reader, of_facts=False), source)
    if vectors := _find(folder, ("vectors",)):
        known = set(map(canonical, source.entity_ids()))
        table = read_table(vectors, options, source.reader, of_facts=False)
        found = read_vectors(table, options.decimal)
        if source.takes_newcomers:
            source.listed_entities.update(found)
            known.update(found)
        for id_, vector in found.items():
            source.entities[id_].vector = vector
        source.warn_of(
            ("vector", "vectors"), "for ids that are no entities", sorted(found.keys() - known)
        )

    unread = [
        file.name
        for file in files
        if file not in (*already_read, *literals, entities, relations, vectors)
        and not file.name.lower().startswith(RESEARCH_FILES)
    ]
    source.warn_of(
        ("file", "files"), "not read, for lack of a name such as train, test or entities", unread
    )


def frame_dataset(frame: "pd.DataFrame", options: ReadOptions, seed: int = 0) -> Dataset:
    source, table = Source(), frame_table(frame)
    source.facts["train"] = read_facts(table, options, source.warnings)
    _require_facts(source, table.source)
    PictureFinder(Path(), options, use_folder=False).finish(source)
    return source.to_dataset(seed)


def _require_facts(source: Source, place: str) -> None:
    if not source.facts["train"]:
        raise InputError(f"{place} holds no facts. Each row needs a head, a relation and a tail.")


def _fact_files(folder: Path, optional: bool) -> dict[str, Path]:
    """The file of each split; none for OpenKE's layout."""
    splits = {
        split: file for split, stems in _SPLIT_FILES.items() if (file := _find(folder, stems))
    }
    triples = _find(folder, ("triples",))
    if triples and splits:
        raise InputError(
            f"{folder} has {triples.name} as well as {a_few([f.name for f in splits.values()])}. "
            "Keep either one file of triples or the train, valid and test files."
        )
    if triples:
        return {"train": triples}
    if "train" in splits or optional:
        return splits
    if is_openke(folder):
        return {}
    names = sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith("."))
    raise InputError(
        f"{folder} has no file of facts: it holds {a_few(names) or 'nothing'}. Name the file "
        "triples.tsv (or .csv, .xlsx, .parquet, .jsonl, .nt, .ttl), or give train, valid and "
        "test files."
    )


def _data_files(folder: Path) -> list[Path]:
    return [f for f in sorted(folder.iterdir()) if format_of(f) in (*TABLE_FORMATS, *RDF_FORMATS)]


def _find(folder: Path, stems: tuple[str, ...]) -> Path | None:
    """The one file of this name, in any format."""
    found = [
        file
        for file in _data_files(folder)
        if file.name.lower().removesuffix(".gz").removesuffix(format_of(file)) in stems
    ]
    if len(found) > 1:
        raise InputError(
            f"{folder} has both {found[0].name} and {found[1].name}. Keep the one to read."
        )
    return found[0] if found else None
