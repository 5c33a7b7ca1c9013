"""The table of readers: one for each layout in which a graph may come."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from torch_geometric.data import HeteroData

from mmkg.errors import InputError, did_you_mean
from mmkg.io import catalogue_graph, folder, interchange
from mmkg.io.options import ReadOptions
from mmkg.io.source import Source


class Reader(NamedTuple):
    kind: type
    read: Callable[[Any, Source], None]
    accepts: Callable[[Any], object] = lambda _: True


# The first that accepts the data reads it.
READERS = {
    "OpenKE": Reader(Path, folder.read_openke_folder, folder.is_openke),
    "MARS": Reader(Path, folder.read_markg, folder.find_mars),
    "catalogue": Reader(
        Path, catalogue_graph.read_catalogue_folder, catalogue_graph.holds_catalogue
    ),
    "folder": Reader(Path, folder.read_folder, Path.is_dir),
    "table or RDF": Reader(Path, catalogue_graph.read_lone_table),
    "DataFrame": Reader(pd.DataFrame, catalogue_graph.read_lone_table),
    "PyG": Reader(HeteroData, interchange.from_hetero_data),
    "networkx": Reader(object, interchange.from_networkx, lambda d: hasattr(d, "is_multigraph")),
    "PyKEEN": Reader(object, interchange.from_pykeen, interchange.factories_of),
}


def read_source(data: Any, options: ReadOptions, run: HeteroData | None = None) -> Source:
    """`run` is the graph that the data adds to, if any. It then need not hold facts."""
    require_columns(source := read_layout(data, options, run))
    return source


def read_layout(data: Any, options: ReadOptions, run: HeteroData | None) -> Source:
    """`read_source`, where the options may name columns of other data too."""
    readers = (own for own in READERS.values() if isinstance(data, own.kind) and own.accepts(data))
    place = data if isinstance(data, Path) else Path(f"the {type(data).__name__}")
    try:
        if (reader := next(readers, None)) is None:
            choices = "a path, a DataFrame, or a graph of networkx, PyG or PyKEEN"
            raise InputError(f"A {type(data).__name__} is no graph. Give {choices}.")
        reader.read(data, source := Source(place, options, run))
        if source.catalogue is None:
            source.take_pictures()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{place} cannot be read: {error}.") from error
    if run is None and not source.facts.get("train"):
        problem = f"{place} holds no facts. Each row needs a head, a relation and a tail."
        if source.catalogue is not None:
            problem = f"{place} holds no facts: no link column has a value yet. Fill some in."
        raise InputError(" ".join([problem, *source.warnings]))
    return source


def require_columns(*sources: Source) -> None:
    """Refuse a role that was asked for a column which none of the `sources` has."""
    for column, role in sources[0].unmet.items():
        if all(column in source.unmet for source in sources):
            hint = did_you_mean(column, (own[1] for source in sources for own in source.roles))
            raise InputError(f"No table that can have a {role} has a column {column!r}.{hint}")
