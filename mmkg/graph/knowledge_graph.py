"""The multimodal knowledge graph, a `HeteroData`, and the flat form that models read.

The graph has the node type `entity` and the edge types `r0`, `r1`, ..., one for each entry of
`graph.relations`. Users' names stay in `graph.entities` and `graph.relations`, as PyG restricts
what a key may hold.
"""

import copy
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_edge_index

from mmkg.graph.facts import as_queries, degrees, distinct, no_facts
from mmkg.graph.vocabulary import Vocabulary
from mmkg.runtime.console import a_few

ENTITY = "entity"
FEATURES = {
    "text": ("x_text", "x_text_spans"),
    "image": ("x_image", "x_image_regions"),
    "number": ("x_number",),
    "vector": ("x_vector",),
}
PICTURE_TOKENS = "x_image_tokens"
"""What enters the vision tower's top layers. Only a former reads it."""
MODALITIES = ("structure", *FEATURES)


class KnowledgeGraph(HeteroData):
    """Prints a summary, where PyG would list every text and every relation's edges."""

    def to_flat(self, modalities: Collection[str] = MODALITIES) -> Data:
        """What a model reads: every fact as an edge each way, and the entities' features.

        `edge_type` holds query relations, and `num_query_relations` counts them up to the last one
        with a training fact. `n_id` is each row's entity; `has_structure`, whether it has a fact.
        """
        facts = facts_of(self)
        edges = as_queries(facts)
        num_entities = len(self.entities)
        return Data(
            num_nodes=num_entities,
            n_id=torch.arange(num_entities),
            edge_index=edges[:, [0, 2]].T.contiguous(),
            edge_type=edges[:, 1].contiguous(),
            num_query_relations=int(edges[:, 1].max()) + 1,
            has_structure=degrees(facts, num_entities) > 0,
            texts=np.array(self[ENTITY].texts, dtype=object),
            **features_of(self, modalities),
        )

    def __repr__(self) -> str:
        return f"KnowledgeGraph({', '.join(f'{k}={v}' for k, v in summary_of(self).items())})"

    def _repr_html_(self) -> str:
        return as_html(summary_of(self))


def summary_of(graph: KnowledgeGraph) -> dict[str, object]:
    return {
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "facts": graph.num_edges,
        "modalities": "+".join(available_modalities(graph)),
    }


def as_html(about: Mapping[str, object]) -> str:
    return str(pd.Series(about).to_frame().to_html(header=False))


def build_graph(entities: Vocabulary, relations: Vocabulary, facts: Tensor) -> KnowledgeGraph:
    """A graph of these facts, whose entities have no text, picture or number yet."""
    graph = KnowledgeGraph()
    graph.entities, graph.relations = entities, relations
    nodes = graph[ENTITY]
    nodes.num_nodes = len(entities)
    nodes.texts = [""] * len(entities)
    nodes.pictures = [()] * len(entities)
    nodes.thumbnails = [b""] * len(entities)
    nodes.numbers = torch.empty(len(entities), 0, dtype=torch.float64)
    graph.number_names = []
    return with_facts(graph, facts)


def with_facts(graph: KnowledgeGraph, facts: Tensor) -> KnowledgeGraph:
    """The same entities, relations and features with other edges."""
    other = copy.copy(graph)
    facts = distinct(facts)
    counts = torch.bincount(facts[:, 1], minlength=len(graph.relations)).tolist()
    for relation, group in enumerate(facts.split(counts)):
        other[ENTITY, f"r{relation}", ENTITY].edge_index = group[:, [0, 2]].T.contiguous()
    return other


def facts_of(graph: KnowledgeGraph) -> Tensor:
    groups = []
    for relation in range(len(graph.relations)):
        edges = graph[ENTITY, f"r{relation}", ENTITY]
        # ToSparseTensor leaves only the transposed adjacency matrix.
        pairs = edges.edge_index if "edge_index" in edges else to_edge_index(edges.adj_t)[0].flip(0)
        head, tail = pairs.cpu()
        groups.append(torch.stack([head, torch.full_like(head, relation), tail], 1))
    return torch.cat(groups) if groups else no_facts()


def spelled(graph: KnowledgeGraph, facts: Tensor, limit: int = 3) -> str:
    """The first few facts in users' ids, for a message."""
    entities, relations = graph.entities.ids, graph.relations.ids
    first = [f"({entities[h]}, {relations[r]}, {entities[t]})" for h, r, t in facts[:limit]]
    return a_few(first + [""] * (len(facts) - limit), limit)


def count_query_relations(graph: KnowledgeGraph) -> int:
    """Those that models have weights for. Relations without a training fact come last."""
    return 2 * (int(facts_of(graph)[:, 1].max()) + 1)


def query_relations_in(other: KnowledgeGraph, graph: KnowledgeGraph) -> Tensor:
    """The number that `other` has for each of this graph's query relations; negative for none."""
    relations = other.relations.positions(graph.relations.ids)
    return torch.stack([2 * relations, 2 * relations + 1], 1).flatten()


def renumbered(facts: Tensor, old: KnowledgeGraph, new: KnowledgeGraph) -> Tensor:
    """Facts of `old` in the numbers of `new`, which are -1 for an id that it lacks."""
    entities = new.entities.positions(old.entities.ids)
    relations = new.relations.positions(old.relations.ids)
    return torch.stack([entities[facts[:, 0]], relations[facts[:, 1]], entities[facts[:, 2]]], 1)


def encoded_modalities(graph: KnowledgeGraph) -> list[str]:
    return [modality for modality, names in FEATURES.items() if names[0] in graph[ENTITY]]


def available_modalities(graph: KnowledgeGraph) -> list[str]:
    """Those that some entity has, as a feature or as something still to be encoded."""
    nodes = graph[ENTITY]
    raw = {
        "text": any(nodes.texts),
        "image": any(nodes.pictures),
        "number": not nodes.numbers.isnan().all(),
    }
    encoded = encoded_modalities(graph)
    return ["structure", *(name for name in FEATURES if raw.get(name) or name in encoded)]


def features_of(
    graph: KnowledgeGraph, modalities: Collection[str] = MODALITIES
) -> dict[str, Tensor]:
    """The frozen features of these modalities and their masks, by attribute name."""
    nodes = graph[ENTITY]
    return {
        name: nodes[name]
        for modality in encoded_modalities(graph)
        if modality in modalities
        for name in attributes_of(modality)
        if name in nodes
    }


def attributes_of(modality: str) -> tuple[str, ...]:
    """All that encoding may attach for a modality."""
    return (*FEATURES[modality], *[PICTURE_TOKENS] * (modality == "image"), f"has_{modality}")
