"""Attaching frozen features to a user's data."""

import copy
import dataclasses
from collections.abc import Collection
from typing import Any

import torch
from torch_geometric.data import HeteroData

from mmkg.api.plan import choose_modalities
from mmkg.device import choose_device
from mmkg.encoders.attach import Encoders, EncoderSettings, attach_features, still_to_encode
from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.settings import refuse_unknown


def encoded(
    data: Dataset, modalities: Collection[str], settings: EncoderSettings, device: torch.device
) -> Dataset:
    """A copy with all the features that a training needs."""
    graph = copy.copy(data.graph)
    attach_features(
        graph, still_to_encode(graph, modalities, settings), Encoders(settings, str(device))
    )
    return dataclasses.replace(data, graph=graph)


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
    attach_features(
        graph, chosen, Encoders(EncoderSettings(**settings), str(choose_device(device)))
    )
    return graph
