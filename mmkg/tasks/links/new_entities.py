"""A text or a picture that is not in the graph, as a node that models can read."""

import itertools
import os
from collections.abc import Collection
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

from mmkg.encoders.attach import Encoders
from mmkg.encoders.pictures import read_picture
from mmkg.errors import InputError
from mmkg.graph.facts import no_facts
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, build_graph
from mmkg.graph.modalities import FEATURES, PICTURE_TOKENS
from mmkg.graph.nodes import blank_node
from mmkg.graph.vocabulary import Vocabulary
from mmkg.io.tables import PADDING

MODALITY_WORDS = {"text": "texts", "image": "pictures"}
NEW_ID = "(new)"
Picture = str | os.PathLike[str]


def described(
    graph: KnowledgeGraph, modalities: Collection[str], text: str | None, image: Picture | None
) -> KnowledgeGraph:
    """One new entity for `graph`, under an id that it does not have."""
    text, path = _checked(modalities, text, image)
    ids = (NEW_ID + "+" * more for more in itertools.count())
    entities = Vocabulary([next(id_ for id_ in ids if id_ not in graph.entities)])
    # By the convention of all texts, what stands before a colon is the name.
    name = text.partition(": ")[0] if text else path and path.name
    entities.names = [str(name)]
    new = build_graph(entities, graph.relations, no_facts())
    new[ENTITY].texts, new[ENTITY].pictures = [text or ""], [(str(path),) if path else ()]
    new[ENTITY].numbers = torch.full((1, len(graph.number_names)), torch.nan, dtype=torch.float64)
    return new


def _checked(
    modalities: Collection[str], text: str | None, image: Picture | None
) -> tuple[str | None, Path | None]:
    for modality, given in {"text": text, "image": image}.items():
        if given is not None and modality not in modalities:
            raise InputError(
                f"This run was trained without {MODALITY_WORDS[modality]}, so it cannot read "
                f"{str(given)[:80]!r}. Give one of its entities, or train it with them."
            )
    if text is not None and not (text := text.strip(PADDING).encode(errors="replace").decode()):
        raise InputError("The text is empty. Give a word or a description.")
    if image is None:
        return text, None
    if not os.path.isfile(path := Path(os.path.expanduser(image))):
        raise InputError(f"There is no picture file {str(image)!r}.")
    read_picture(path)
    return text, path


def new_node(
    graph: Data, encoders: Encoders, text: str | None = None, image: Picture | None = None
) -> Data:
    """A node whose features match those of the flat `graph`."""
    text, path = _checked([name for name in FEATURES if f"has_{name}" in graph], text, image)
    node, encoded = blank_node(graph), {}
    if text:
        encoders.admit_texts([text])
        node.texts, encoded["text"] = np.array([text], dtype=object), encoders.text([text])
    if path:
        encoders.admit_pictures()
        encoded["image"] = encoders.image([read_picture(path)])
    for modality, features in encoded.items():
        names = (*FEATURES[modality], PICTURE_TOKENS)
        for name, part in zip(names, ("pooled", "regions", "tokens"), strict=True):
            if name in node and part in features:
                if features[part].shape != node[name].shape:
                    raise InputError(
                        f"The run's features of {MODALITY_WORDS[modality]} are not its encoder's, "
                        "so a new one cannot be encoded like them."
                    )
                node[name] = features[part].to(node[name].device)
        node[f"has_{modality}"] = torch.ones_like(node.has_structure)
    return node
