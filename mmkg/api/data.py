"""Loading and inspecting data."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from torch_geometric.data import HeteroData

from mmkg.datasets import named
from mmkg.errors import InputError, did_you_mean
from mmkg.graph.dataset import Dataset
from mmkg.graph.vocabulary import Vocabulary
from mmkg.io.folder import frame_dataset, read_dataset
from mmkg.io.inspection import describe
from mmkg.io.options import ReadOptions

Loadable: TypeAlias = Any
"""A path, a name, a DataFrame, a `Dataset`, or a graph of networkx, PyG or PyKEEN."""


def load_dataset(data: Loadable, *, seed: int = 0, **options: Any) -> Dataset:
    """Read a folder, one file of triples, a named data set, a DataFrame of triples, a networkx
    graph, a `HeteroData`, or PyKEEN's triples.

    `seed` draws the split, where the data has none. `options` are the fields of `ReadOptions`:
    columns, separator, encoding, sheet, decimal, images and allow_folders.
    """
    reading = ReadOptions(**options)
    if seed < 0:
        raise InputError(f"The seed must be at least 0, not {seed}.")
    if not isinstance(data, str | os.PathLike | pd.DataFrame):
        if options:
            raise InputError(f"{', '.join(options)}: these options are for reading files.")
        return _converted(data, seed)
    if isinstance(data, pd.DataFrame):
        return frame_dataset(data, reading, seed)
    path = Path(os.path.expanduser(data))
    if not os.path.exists(path):
        if str(data).lower() not in named.names():
            beside = [other.name for other in path.parent.glob("*")]
            hint = did_you_mean(path.name, [*beside, *named.names()])
            raise InputError(
                f"{path} is neither a file, a folder nor a named data set."
                + (hint or f" The names are: {', '.join(named.names())}.")
            )
        path = named.fetch(str(data).lower())
    try:
        return read_dataset(path, reading, seed)
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error


def _converted(data: Any, seed: int) -> Dataset:
    if isinstance(data, HeteroData) and isinstance(getattr(data, "relations", None), Vocabulary):
        return Dataset.split(data, seed)
    from mmkg.io import interchange

    if isinstance(data, HeteroData):
        return interchange.from_hetero_data(data, seed)
    if isinstance(data, interchange.nx.Graph):
        return interchange.from_networkx(data, seed)
    parts = data.values() if isinstance(data, Mapping) else [getattr(data, "training", data)]
    if parts and all(hasattr(part, "mapped_triples") for part in parts):
        return interchange.from_pykeen(data, seed)
    raise InputError(
        f"A {type(data).__name__} is no graph. Give a path, a DataFrame of triples, or a graph of "
        "networkx, PyG or PyKEEN."
    )


def as_dataset(data: Loadable, **options: Any) -> Dataset:
    if not isinstance(data, Dataset):
        return load_dataset(data, **options)
    if options:
        raise InputError(f"{', '.join(options)}: the data is loaded already. Tell load_dataset.")
    return data


def split_options(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for reading, and the settings."""
    reading = [field.name for field in dataclasses.fields(ReadOptions)]
    options = {key: value for key, value in keywords.items() if key in reading}
    return options, {key: value for key, value in keywords.items() if key not in reading}


def inspect(data: Loadable, **options: Any) -> dict[str, Any]:
    """Counts, coverage and an audit of the splits. `options` are those of `load_dataset`."""
    return describe(as_dataset(data, **options))
