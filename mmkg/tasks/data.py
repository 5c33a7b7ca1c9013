"""Loading and inspecting data."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from torch_geometric.data import Data

from mmkg.datasets import named
from mmkg.errors import InputError, did_you_mean
from mmkg.graph.dataset import Dataset
from mmkg.graph.edges import in_plain_tensors
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.io.interchange import dataset_of_data
from mmkg.io.options import ReadOptions
from mmkg.io.readers import read_source
from mmkg.runtime.working import working
from mmkg.tasks.inspection import describe

Loadable: TypeAlias = Any
"""A path, a name, a DataFrame, a `Dataset`, or a graph of networkx, PyG or PyKEEN."""


@working("Reading")
def load_dataset(data: Loadable, *, seed: int = 0, **options: Any) -> Dataset:
    """Read a graph and its splits.

    Args:
        data: A folder, a file or DataFrame of triples or of a catalogue, a named data set, a
            networkx graph, PyKEEN's triples, or PyG's `HeteroData` or `Data`. A `KnowledgeGraph`
            is split, and a subgraph of one becomes a graph of its own.
        seed: Draws the split, where the data has none.
        options: For files: roles, columns, separator, encoding, sheet, decimal, images and
            allow_folders.
    """
    reading = ReadOptions(**options)
    if seed < 0:
        raise InputError(f"The seed must be at least 0, not {seed}.")
    if isinstance(data, str | os.PathLike):
        data = _located(data)
    elif options and not isinstance(data, pd.DataFrame):
        raise InputError(f"{', '.join(options)}: these options are for reading files.")
    if isinstance(data, KnowledgeGraph):
        return Dataset.split(in_plain_tensors(data), seed)
    if isinstance(data, Data):
        return dataset_of_data(data, seed)
    return read_source(data, reading).to_dataset(seed)


def _located(data: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(data))
    if os.path.exists(path):
        return path
    if str(data).lower() not in named.names():
        beside = [other.name for other in path.parent.glob("*")]
        hint = did_you_mean(path.name, [*beside, *named.names()])
        raise InputError(
            f"{path} is neither a file, a folder nor a named data set."
            + (hint or f" The names are: {', '.join(named.names())}.")
        )
    return named.fetch(str(data).lower())


def as_dataset(data: Loadable, **options: Any) -> Dataset:
    """A `Dataset`, checked; or what `load_dataset` makes of anything else with these `options`."""
    if not isinstance(data, Dataset):
        return load_dataset(data, **options)
    if options:
        raise InputError(f"{', '.join(options)}: the data is loaded already. Tell load_dataset.")
    return data.checked()


def split_options(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for reading, and the settings."""
    reading = [field.name for field in dataclasses.fields(ReadOptions)]
    options = {key: value for key, value in keywords.items() if key in reading}
    return options, {key: value for key, value in keywords.items() if key not in reading}


@working("Auditing")
def inspect(data: Loadable, **options: Any) -> dict[str, Any]:
    """Counts, coverage and an audit of `data`'s splits. `options` are those of `load_dataset`."""
    return describe(as_dataset(data, **options))
