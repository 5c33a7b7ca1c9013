"""Frozen features of a catalogue's items and values."""

import io
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmkg.encoders.batches import encode_texts
from mmkg.encoders.source import ModelSource
from mmkg.encoders.text import TextEncoder
from mmkg.graph.catalogue import Catalogue
from mmkg.graph.facts import no_facts
from mmkg.graph.knowledge_graph import ENTITY, build_graph
from mmkg.graph.modalities import FEATURES
from mmkg.graph.vocabulary import Vocabulary
from mmkg.runtime.device import choose_device
from mmkg.tasks.catalogue.items import Vectors
from mmkg.tasks.encoding import encode

PIXELS = 12


def encoded(
    catalogue: Catalogue,
    settings: Mapping[str, Any],
    device: str | None,
    wanted: Collection[str] = ("text", "image"),
) -> tuple[Vectors, list[bytes], dict[str, Any]]:
    """The features, each item's thumbnail, and the `settings` with the encoders that were used."""
    size, columns = len(catalogue), catalogue.texts.values()
    texts = [": ".join(filter(None, own)) for own in zip(*columns, strict=True)] or [""] * size
    values = sorted({v for cells in catalogue.links.values() for cell in cells for v in cell})
    entities = Vocabulary([*map(str, range(size + len(values)))])
    nodes = (graph := build_graph(entities, Vocabulary([]), no_facts()))[ENTITY]
    nodes.texts, nodes.pictures = texts + values, catalogue.pictures + [()] * len(values)
    present = {"text": any(texts), "image": any(catalogue.pictures)}
    if modalities := [modality for modality in present if present[modality] and modality in wanted]:
        encode(graph, modalities, device=device, **settings)
    used = {**settings, **getattr(graph, "encoded_with", {})}
    items = {own: nodes[f"x_{own}"][:size] for own in modalities if f"x_{own}" in nodes}
    if "image" in items:
        items["texture"] = nodes[FEATURES["image"][1]][:size].mean(1)
        items["pixels"] = torch.stack([*map(_pixels, nodes.thumbnails[:size])])
    of_values = {}
    if "text" in items and values:
        of_values["text"] = dict(zip(values, nodes.x_text[size:], strict=True))
    if "image" in items and values and used["pretrained_layers"]:
        name, revision = used["image_encoder"], used["image_revision"]
        if ModelSource.find(name, revision).open_clip:
            tower = TextEncoder(name, device=str(choose_device(device)), revision=revision)
            of_values["image"] = {v: x["pooled"] for v, x in encode_texts(tower, values).items()}
    return Vectors(items, of_values), nodes.thumbnails[:size], used


def _pixels(thumbnail: bytes) -> Tensor:
    """One maker's photos share a background, a light and a pose, which an encoder looks past."""
    if not thumbnail:
        return torch.zeros(3 * PIXELS**2)
    picture = Image.open(io.BytesIO(thumbnail)).convert("RGB").resize((PIXELS, PIXELS))
    return torch.from_numpy(np.array(picture, np.float32)).flatten() / 255
