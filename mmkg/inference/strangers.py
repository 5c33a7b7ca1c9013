"""A text or a picture that is not in the graph, as a node that models can read."""

import os
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data

from mmkg.encoders.attach import Encoders
from mmkg.errors import InputError
from mmkg.graph.mkg import FEATURES, PICTURE_TOKENS
from mmkg.graph.nodes import blank_node
from mmkg.io.pictures import read_picture
from mmkg.io.tables import PADDING

MODALITY_WORDS = {"text": "texts", "image": "pictures"}


def stranger(
    graph: Data,
    encoders: Encoders,
    text: str | None = None,
    image: str | os.PathLike[str] | None = None,
) -> Data:
    """`graph` is the flat graph whose features the node's must match."""
    for modality, given in {"text": text, "image": image}.items():
        if given is not None and f"has_{modality}" not in graph:
            raise InputError(
                f"This run was trained without {MODALITY_WORDS[modality]}, so it cannot read "
                f"{str(given)[:80]!r}. Give one of its entities, or train it with them."
            )
    node, encoded = blank_node(graph), {}
    if text is not None:
        text = text.strip(PADDING).encode(errors="replace").decode()
        if not text:
            raise InputError("The text is empty. Give a word or a description.")
        node.texts, encoded["text"] = np.array([text], dtype=object), encoders.text([text])
    if image is not None:
        if not os.path.isfile(path := Path(os.path.expanduser(image))):
            raise InputError(f"There is no picture file {str(image)!r}.")
        picture = read_picture(path)
        encoded["image"] = encoders.image([picture])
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
