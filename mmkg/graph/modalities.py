"""The modalities, and the attributes under which a graph has their features."""

from collections.abc import Collection

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

ENTITY = "entity"
FEATURES = {
    "text": ("x_text", "x_text_spans"),
    "image": ("x_image", "x_image_regions"),
    "number": ("x_number",),
    "vector": ("x_vector",),
}
PICTURE_TOKENS = "x_image_tokens"
"""What enters the vision tower's top layers. Only a former reads it."""
NAME = "x_name"
"""The feature of an entity's bare name, in which a long description cannot drown the word itself.
Only the flat graph of an analogy run has it."""
SECOND_NAME = "x_second_name"
"""The same from the `name_encoder`, for the candidates alone."""
MODALITIES = ("structure", *FEATURES)


def encoded_modalities(graph: HeteroData) -> list[str]:
    """The modalities whose features are attached to the entities."""
    return [modality for modality, names in FEATURES.items() if names[0] in graph[ENTITY]]


def available_modalities(graph: HeteroData) -> list[str]:
    """The modalities that some entity has, as a feature or as something still to be encoded."""
    nodes = graph[ENTITY]
    raw = {
        "text": any(nodes.texts),
        "image": any(nodes.pictures),
        "number": not nodes.numbers.isnan().all(),
    }
    encoded = encoded_modalities(graph)
    return ["structure", *(name for name in FEATURES if raw.get(name) or name in encoded)]


def features_of(graph: HeteroData, modalities: Collection[str] = MODALITIES) -> dict[str, Tensor]:
    """The [entities, ...] features of these modalities and their masks, by attribute name."""
    nodes, found = graph[ENTITY], dict[str, Tensor]()
    for modality in filter(modalities.__contains__, encoded_modalities(graph)):
        found |= {name: nodes[name] for name in attributes_of(modality) if name in nodes}
        if f"has_{modality}" not in found:
            found[f"has_{modality}"] = torch.ones_like(nodes.n_id, dtype=torch.bool)
    return found


def attributes_of(modality: str) -> tuple[str, ...]:
    """The names of the features and the mask that encoding may attach for a modality."""
    return (*FEATURES[modality], *[PICTURE_TOKENS] * (modality == "image"), f"has_{modality}")
