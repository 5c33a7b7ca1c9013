"""The table of readers: one for each layout in which a graph may come."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from torch_geometric.data import HeteroData

from mmkg.errors import InputError, did_you_mean
from mmkg.io import folder, interchange, mars, research
from mmkg.io.formats import frame_table
from mmkg.io.options import ReadOptions
from mmkg.io.picture_files import PictureFinder
from mmkg.io.source import Source


class Reader(NamedTuple):
    accepts: Callable[[Any], object]
    read: Callable[[Any, Source, PictureFinder], None]


def _is_openke(path: Path) -> bool:
    return (path / "train2id.txt").is_file() and not folder.fact_files(path)


def _openke(path: Path, source: Source, pictures: PictureFinder) -> None:
    research.read_openke(path, source)
    folder.read_details(path, source, pictures)


# The first that accepts the data reads it.
READERS = {
    "DataFrame": Reader(
        lambda data: isinstance(data, pd.DataFrame),
        lambda data, source, pictures: folder.read_fact_file(frame_table(data), source, pictures),
    ),
    "PyG": Reader(
        lambda data: isinstance(data, HeteroData),
        lambda data, source, _: interchange.from_hetero_data(data, source),
    ),
    "networkx": Reader(
        lambda data: hasattr(data, "is_multigraph"),
        lambda data, source, _: interchange.from_networkx(data, source),
    ),
    "PyKEEN": Reader(
        interchange.factories_of, lambda data, source, _: interchange.from_pykeen(data, source)
    ),
    "OpenKE": Reader(lambda data: isinstance(data, Path) and _is_openke(data), _openke),
    "MARS": Reader(lambda data: isinstance(data, Path) and mars.find_mars(data), mars.read_markg),
    "folder": Reader(lambda data: isinstance(data, Path) and data.is_dir(), folder.read_folder),
    "table or RDF": Reader(lambda data: isinstance(data, Path), folder.read_fact_file),
}


def read_source(data: Any, options: ReadOptions, run: HeteroData | None = None) -> Source:
    """`run` is the graph that the data adds to, if any. It then need not hold facts."""
    reader = next((own for own in READERS.values() if own.accepts(data)), None)
    if reader is None:
        raise InputError(
            f"A {type(data).__name__} is no graph. Give a path, a DataFrame of triples, or a graph "
            "of networkx, PyG or PyKEEN."
        )
    source, place = Source(options, run), data if isinstance(data, Path) else Path("the data")
    try:
        pictures = PictureFinder(place, options)
        reader.read(data, source, pictures)
        pictures.finish(source)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{place} cannot be read: {error}.") from error
    if unmatched := sorted(options.asked.keys() - source.asked):
        hint = did_you_mean(unmatched[0], (column for _, column, _, _ in source.roles))
        role = options.asked[unmatched[0]]
        raise InputError(f"No table that can have a {role} has a column {unmatched[0]!r}.{hint}")
    if run is None and not source.facts.get("train"):
        problem = f"{place} holds no facts. Each row needs a head, a relation and a tail."
        raise InputError(" ".join([problem, *source.warnings]))
    return source
