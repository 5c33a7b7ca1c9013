"""Things that are asked about, as flat graphs without edges: entities, texts and pictures."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.graph.modalities import FEATURES, NAME, SECOND_NAME, attributes_of


def node_tensors(graph: Data) -> dict[str, Tensor]:
    """The [nodes, ...] tensors of a flat graph, by name: all but those named `edge_*`."""
    return {
        name: value
        for name, value in graph.items()
        if isinstance(value, Tensor) and not name.startswith("edge_")
    }


def some_nodes(graph: Data, rows: Tensor) -> Data:
    """The [k] `rows` of a flat graph, and no edge."""
    return Data(
        num_nodes=len(rows),
        edge_index=rows.new_zeros(2, 0),
        edge_type=rows.new_zeros(0),
        num_query_relations=graph.num_query_relations,
        texts=graph.texts[rows.cpu().numpy()],
        **{name: x.index_select(0, rows) for name, x in node_tensors(graph).items()},
    )


def keeping(nodes: Data, identity: Tensor, text: Tensor, picture: Tensor) -> Data:
    """Blank, in place, all that each of n nodes does not keep.

    Args:
        nodes: A flat graph.
        identity: [n] mask of those that keep their id, numbers and vector.
        text: [n] mask of those that keep their text.
        picture: [n] mask of those that keep their picture.
    """
    kept = dict.fromkeys(("n_id", "has_structure", NAME, SECOND_NAME), identity)
    for modality in FEATURES:
        mask = {"text": text, "image": picture}.get(modality, identity)
        kept |= dict.fromkeys(attributes_of(modality), mask)
    for name, mask in kept.items():
        if name in nodes:
            x = nodes[name]
            nodes[name] = x.where(mask.view(-1, *[1] * (x.dim() - 1)), x.new_zeros(()))
    if "texts" in nodes:
        nodes.texts = np.where(text.cpu().numpy(), nodes.texts, "")
    return nodes


def blank_node(graph: Data) -> Data:
    """A node with the attributes of this graph's, of which nothing is known."""
    nothing = torch.zeros_like(graph.has_structure[:1])
    return keeping(some_nodes(graph, graph.n_id[:1]), nothing, nothing, nothing)
