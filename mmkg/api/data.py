"""Loading, inspecting and encoding data."""

import copy
import dataclasses
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import torch
from torch_geometric.data import HeteroData

from mmkg.api.plan import choose_modalities
from mmkg.datasets import named
from mmkg.device import choose_device
from mmkg.encoders.attach import EncoderSettings, attach_features, still_to_encode
from mmkg.errors import InputError, did_you_mean
from mmkg.graph.dataset import Dataset
from mmkg.io.folder import frame_dataset, read_dataset
from mmkg.io.inspection import describe
from mmkg.io.options import ReadOptions
from mmkg.settings import refuse_unknown

Readable: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def load_dataset(data: Readable, *, seed: int = 0, **options: Any) -> Dataset:
    """Read a folder, one file of triples, a DataFrame of triples, or a named data set.

    `seed` draws the split, where the data has none. `options` are the fields of `ReadOptions`:
    columns, separator, encoding, sheet, decimal, images and allow_folders.
    """
    reading = ReadOptions(**options)
    if seed < 0:
        raise InputError(f"The seed must be at least 0, not {seed}.")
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


def as_dataset(data: Readable | Dataset | HeteroData, **options: Any) -> Dataset:
    if not isinstance(data, Dataset | HeteroData):
        return load_dataset(data, **options)
    if options:
        raise InputError(f"{', '.join(options)}: the data is loaded already. Tell load_dataset.")
    if isinstance(data, Dataset):
        return data
    if not hasattr(data, "relations"):
        raise InputError("This HeteroData has no vocabularies. Make it with mmkg.load_dataset.")
    return Dataset.split(data)


def split_options(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those for reading, and the settings."""
    reading = [field.name for field in dataclasses.fields(ReadOptions)]
    options = {key: value for key, value in keywords.items() if key in reading}
    return options, {key: value for key, value in keywords.items() if key not in reading}


def encoded(
    data: Dataset, modalities: Collection[str], settings: EncoderSettings, device: torch.device
) -> Dataset:
    """A copy with all the features that a training needs."""
    graph = copy.copy(data.graph)
    attach_features(graph, still_to_encode(graph, modalities, settings), settings, str(device))
    return dataclasses.replace(data, graph=graph)


def inspect(data: Readable | Dataset, **options: Any) -> dict[str, Any]:
    """Counts, coverage and an audit of the splits. `options` are those of `load_dataset`."""
    return describe(as_dataset(data, **options))


def encode(
    graph: HeteroData,
    modalities: str | Collection[str] | None = None,
    *,
    device: str | None = None,
    **settings: Any,
) -> HeteroData:
    """Attach frozen features to the graph's entities, in place, and return the graph.

    `settings` are text_encoder, image_encoder, max_tokens and region_grid.
    """
    if not isinstance(graph, HeteroData):
        raise InputError("encode takes a graph, such as load_dataset(...).graph.")
    refuse_unknown(settings, EncoderSettings)
    chosen = choose_modalities(graph, modalities)
    attach_features(graph, chosen, EncoderSettings(**settings), str(choose_device(device)))
    return graph
