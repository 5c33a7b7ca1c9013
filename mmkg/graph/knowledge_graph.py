"""The multimodal knowledge graph, a `HeteroData`, and the flat form that models read."""

import copy
import math
from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.storage import EdgeStorage, NodeStorage
from torch_geometric.typing import EdgeType

from mmkg.errors import InputError
from mmkg.graph.edges import (
    NUMBERED,
    is_reverse,
    is_within,
    require_edges,
    reversed_type,
    with_edge_index,
)
from mmkg.graph.facts import Facts, distinct, weights_in
from mmkg.graph.modalities import ENTITY, MODALITIES, available_modalities, features_of
from mmkg.graph.rows import BLANKS, EntityData, EntityStorage
from mmkg.graph.vocabulary import Vocabulary
from mmkg.runtime.console import a_few


class KnowledgeGraph(HeteroData):
    """Training facts and the details of their entities. It survives PyG's subgraphs and transforms.

    The node type is `entity`. Relation `r` is the edge type `("entity", f"r{r}", "entity")`, as PyG
    restricts what a key may hold. An edge type under any other name joins the relation with that
    id, or becomes a new one.

    Attributes:
        relations: The relations' ids and names. A subgraph keeps all of them, and their numbers.
        number_names: The name of each column of `graph["entity"].numbers`.
    """

    @property
    def entities(self) -> Vocabulary:
        """The id and the name of each row."""
        return self.get_node_store(ENTITY).entities

    @property
    def facts(self) -> Tensor:
        """[n, 3] rows of (head, relation, tail), by relation, on the graph's device."""
        return weighted_facts(self).triples

    @property
    def num_query_relations(self) -> int:
        """The relation embeddings that a model needs: two for each, up to the last with a fact.

        A subgraph or a batch has the number of the graph that it came from.
        """
        inherited = self._global_store.get("least_query_relations", 0)
        for edge_type, store in reversed(self.edge_items()):
            relation = self._relation_of(edge_type)
            if relation is not None and 2 * relation >= inherited and store.num_edges:
                inherited = 2 * relation + 2
        return inherited

    def to_flat(self, modalities: Collection[str] = MODALITIES) -> Data:
        """What a model reads: every fact as an edge each way, and the entities' features.

        Args:
            modalities: Those whose features to include, where the graph has them.

        Returns:
            A `Data` on the graph's device, for n entities and m facts, with

            - `edge_index` [2, 2m]: `facts` from head to tail, then all of them from tail to head;
            - `edge_type` [2m]: 2r for relation r, and 2r + 1 for its inverse;
            - `edge_weight` [2m], only if the graph has weights: 1 for a fact without one;
            - `n_id` [n]: each row's entity, for a subgraph in the graph that it came from;
            - `has_structure` [n]: whether it has a fact, there or here;
            - `x_text`, `x_image`, ... [n, ...], and their masks `has_text`, `has_image`, ... [n];
            - `texts`, an array of n strings, and `num_query_relations`.
        """
        facts, nodes = weighted_facts(self), self[ENTITY]
        (head, relation, tail), weight = facts.triples.unbind(1), facts.weight
        edge_index = torch.cat([head, tail, tail, head]).view(2, -1)
        edge_type = torch.cat([relation, relation]).mul_(2)
        edge_type[len(facts) :] += 1
        if not is_within(edge_index[0], nodes.num_nodes):
            _require_ends(self)
        return EntityData(
            num_nodes=nodes.num_nodes,
            n_id=nodes.n_id.clone(),
            edge_index=edge_index,
            edge_type=edge_type,
            edge_weight=None if weight is None else weight.where(~weight.isnan(), 1).repeat(2),
            num_query_relations=self.num_query_relations,
            has_structure=_has_structure(nodes, edge_index[0]),
            texts=np.array(nodes.texts, dtype=object),
            **features_of(self, modalities),
        )

    def standalone(self) -> "KnowledgeGraph":
        """A subgraph as a graph of its own, whose `n_id` counts from 0. It shares the tensors."""
        _require_ends(self)
        graph = copy.copy(self)
        nodes = graph[ENTITY]
        if len(nodes.n_id.unique()) < nodes.num_nodes:
            raise InputError("The subgraph has an entity in several rows. Select each one once.")
        nodes.n_id = torch.arange(nodes.num_nodes, device=nodes.n_id.device)
        del nodes.has_structure, graph.least_query_relations
        return graph

    def subgraph(self, subset_dict: dict[str, Tensor]) -> Self:
        """The facts among some entities, with all relations and the whole graph's `n_id`.

        Args:
            subset_dict: `{"entity": subset}`, with [k] rows in any order or an [n] mask.
        """
        graph = with_edge_index(self)
        stores = (own for key, own in graph.edge_items() if key[0] == key[2] == ENTITY)
        ends = (store["edge_index"].flatten() for store in stores if "edge_index" in store)
        graph[ENTITY].has_structure = _has_structure(graph[ENTITY], *ends)
        return HeteroData.subgraph(graph, subset_dict)

    def edge_subgraph(self, subset_dict: dict[EdgeType, Tensor]) -> Self:
        """All entities, with some of the edges.

        Args:
            subset_dict: For an edge type, [k] positions or an [edges] mask. Other types stay whole.
        """
        return HeteroData.edge_subgraph(with_edge_index(self), subset_dict)

    def to_homogeneous(self, *args: Any, **kwargs: Any) -> Data:
        """PyG's, with `entities` and the lists by row, and `relations` by value of `edge_type`.

        `args` and `kwargs` are those of `HeteroData.to_homogeneous`.
        """
        plain = HeteroData.to_homogeneous(with_edge_index(self), *args, **kwargs)
        data = EntityData(**plain.to_dict() | {"num_nodes": self.num_nodes})
        data._node_type_names = plain._node_type_names
        data._edge_type_names = plain._edge_type_names
        ids, names = self.relations.ids, self.relations.names
        numbers = [(self._relation_of(key), key[1]) for key in data._edge_type_names]
        data.relations = Vocabulary(
            *([name if r is None else words[r] for r, name in numbers] for words in (ids, names))
        )
        if self.node_types == [ENTITY]:
            data.update({name: np.fromiter(self[ENTITY][name], object) for name in BLANKS})
            data.entities = self.entities
        return data

    def clone(self, *names: str) -> Self:
        """A copy that shares nothing; or, given `names`, all but those attributes."""
        other = super().clone(*names)
        for nodes in other.node_stores:
            nodes.update({k: list(nodes[k]) for k in BLANKS.keys() & nodes.keys(*names)})
        return other

    @classmethod
    def from_dict(cls, mapping: dict[Any, Any]) -> Self:
        """The graph whose `to_dict()` gave `mapping`."""
        graph = super().from_dict({key: own for key, own in mapping.items() if key != ENTITY})
        graph[ENTITY].update(mapping.get(ENTITY, {}))
        return graph

    def get_node_store(self, key: str) -> NodeStorage:
        """The store of the node type `key`, which is made if it is missing."""
        if key == ENTITY and key not in self._node_store_dict:
            self._node_store_dict[key] = nodes = EntityStorage(_parent=self, _key=key)
            nodes.reset(Vocabulary([]))
        return super().get_node_store(key)

    def get_edge_store(self, src: str, rel: str, dst: str) -> EdgeStorage:
        """The store of `(src, rel, dst)`. A new one between entities is appended to `relations`."""
        key, stores = (src, rel, dst), self._edge_store_dict
        if key not in stores and src == dst == ENTITY and not reversed_type(key, stores):
            old = self._global_store.get("relations", Vocabulary([]))
            if rel not in old and (rel == f"r{len(old)}" or not NUMBERED.fullmatch(rel)):
                self.relations = Vocabulary([*old.ids, rel], [*old.names, rel])
        return super().get_edge_store(src, rel, dst)

    def _relation_of(self, edge_type: EdgeType) -> int | None:
        head, name, tail = edge_type
        relations = self._global_store.get("relations")
        if not (relations and head == tail == ENTITY):
            return None
        if NUMBERED.fullmatch(name):
            return int(name[1:]) if int(name[1:]) < len(relations) else None
        return None if reversed_type(edge_type, self._edge_store_dict) else relations.position(name)

    def __copy__(self) -> Self:
        # Every subgraph and transform starts from a copy, and may leave a relation without edges.
        other = super().__copy__()
        other.least_query_relations = self.num_query_relations
        return other

    def __setattr__(self, key: str, value: Any) -> None:
        if key == "entities":
            self[ENTITY].entities = value
        else:
            super().__setattr__(key, value)

    def __repr__(self) -> str:
        return f"KnowledgeGraph({', '.join(f'{k}={v}' for k, v in summary_of(self).items())})"

    def _repr_html_(self) -> str:
        return as_html(summary_of(self))


def _has_structure(nodes: NodeStorage, *ends: Tensor) -> Tensor:
    """Whether each entity is among these ends of edges, or had an edge before a subgraph."""
    has = torch.zeros_like(nodes.n_id, dtype=torch.bool) | nodes.get("has_structure", False)
    for own in ends:
        has.index_fill_(0, own.to(nodes.n_id), True)
    return has


def _require_entities(graph: KnowledgeGraph) -> None:
    # A store without attributes is what a mere look-up leaves behind.
    if others := [repr(kind) for kind, own in graph.node_items() if kind != ENTITY and len(own)]:
        raise InputError(
            f"A KnowledgeGraph has the one node type 'entity', and this has {a_few(others)} too. "
            "Give load_dataset a HeteroData of your own, which may have any."
        )
    nodes = graph[ENTITY]
    for name in ("entities", "n_id", "numbers", *BLANKS, *features_of(graph)):
        if name in nodes and len(nodes[name]) != nodes.num_nodes:
            raise InputError(f"The graph's {name} has not one row for each of its entities.")


def _relation_stores(graph: KnowledgeGraph) -> list[tuple[int, EdgeStorage]]:
    """The stores of facts, each with its relation and in that order. Others are refused here."""
    _require_entities(graph)
    is_sparse = any(store.get("adj_t") is not None for store in graph.edge_stores)
    graph = with_edge_index(graph) if is_sparse else graph
    stores, found = dict(graph.edge_items()), []
    for key, store in stores.items():
        if not len(store):
            continue
        require_edges(store.get("edge_index"), store.get("edge_weight"), f"The edge type {key}")
        label = store.get("edge_label") if store.get("edge_label_index") is None else None
        if label is not None and (label <= 0).any():
            raise InputError(f"The edge type {key} labels edges as false. Take them out.")
        if (relation := graph._relation_of(key)) is not None:
            found.append((relation, store))
        elif not (origin := reversed_type(key, stores)) or key[0] != ENTITY or key[2] != ENTITY:
            raise InputError(
                f"The edge type {key} is no relation. It must join entities, under a new name, a "
                f"relation's id, or r and a relation's number (below {len(graph.relations)})."
            )
        # Models have each relation's inverse anyway. As facts, these would give away held-out ones.
        elif not is_reverse(store.edge_index, stores[origin].get("edge_index")):
            raise InputError(
                f"The edge type {key} has edges that are not the reverse of {origin[1]}'s. Delete "
                "it, as models have each relation's inverse anyway, or give it another name."
            )
    return sorted(found, key=lambda pair: pair[0])


def _require_ends(graph: KnowledgeGraph) -> None:
    size = len(graph.entities)
    for _, store in _relation_stores(graph):
        if not is_within(store["edge_index"], size):
            raise InputError(f"The edge type {store._key} has an end that is none of the entities.")


def summary_of(graph: KnowledgeGraph) -> dict[str, object]:
    """The counts and modalities that a graph prints, where PyG would list every relation."""
    return {
        "entities": len(graph.entities),
        "relations": len(graph.relations),
        "facts": graph.num_edges,
        "modalities": "+".join(available_modalities(graph)),
    }


def as_html(about: Mapping[str, object]) -> str:
    """A table of names and values, for a notebook."""
    return str(pd.Series(about).to_frame().to_html(header=False))


def build_graph(
    entities: Vocabulary, relations: Vocabulary, facts: Tensor | Facts
) -> KnowledgeGraph:
    """A graph whose entities have no text, picture or number yet.

    Args:
        entities: Its entities' ids and names.
        relations: Its relations' ids and names.
        facts: [n, 3] positions of head, relation and tail; or true `Facts`, with their weights.
    """
    graph = KnowledgeGraph(relations=relations, number_names=[])
    graph[ENTITY].reset(entities)
    return with_facts(graph, facts)


def entity_names(graph: KnowledgeGraph) -> list[str]:
    """The names in a `graph`. Empty for an entity without a text, whose id says nothing."""
    texts = zip(graph.entities.names, graph[ENTITY].texts, strict=True)
    return [name if text else "" for name, text in texts]


def with_facts(graph: KnowledgeGraph, facts: Tensor | Facts) -> KnowledgeGraph:
    """The same entities, relations and features with other edges, each once and in order.

    Args:
        graph: It stays as it is.
        facts: True facts with their weights; or [n, 3] triples, which keep those of `graph`.
    """
    triples = distinct((facts.triples if isinstance(facts, Facts) else facts).cpu())
    if not isinstance(facts, Facts):
        facts = weighted_facts(graph) if has_weights(graph) else Facts(triples)
    weight = facts.weight
    if weight is not None and not triples.equal(facts.triples.cpu()):
        weight = weights_in(triples, facts.cpu())
    other, device = copy.copy(graph), graph[ENTITY].n_id.device
    other._edge_store_dict.clear()
    del other.least_query_relations
    counts = torch.bincount(triples[:, 1], minlength=len(graph.relations)).tolist()
    for relation, group in enumerate(triples.to(device).split(counts) if counts else ()):
        other[ENTITY, f"r{relation}", ENTITY].edge_index = torch.stack([*group.T[::2]])
    if weight is not None and not weight.isnan().all():
        for store, own in zip(other.edge_stores, weight.split(counts), strict=True):
            store.edge_weight = own.to(device, copy=True)
    return other


def has_weights(graph: KnowledgeGraph) -> bool:
    """Whether any edge type has an `edge_weight`, or a sparse matrix that may hold one."""
    return any(s.get("edge_weight", s.get("adj_t")) is not None for s in graph.edge_stores)


def weighted_facts(graph: KnowledgeGraph) -> Facts:
    """`graph.facts` with their edge weights, on the graph's device."""
    stores, device = _relation_stores(graph), graph[ENTITY].n_id.device
    sizes = [store["edge_index"].size(1) for _, store in stores]
    facts = Facts(torch.empty(sum(sizes), 3, dtype=torch.long, device=device))
    for (relation, store), part in zip(stores, facts.triples.split(sizes), strict=True):
        columns = part.T
        columns[::2], columns[1] = store["edge_index"], relation
    if any(store.get("edge_weight") is not None for _, store in stores):
        weights = (
            own.get("edge_weight", torch.full((n,), math.nan))
            for (_, own), n in zip(stores, sizes, strict=True)
        )
        facts.weight = torch.cat([own.to(device, torch.float) for own in weights])
    return facts


def relation_sizes(graph: KnowledgeGraph) -> Tensor:
    """[relations] the number of facts of each in `graph`, on the CPU."""
    sizes = [0] * len(graph.relations)
    for relation, store in _relation_stores(graph):
        sizes[relation] += store["edge_index"].size(1)
    return torch.tensor(sizes, dtype=torch.long)


def facts_of(graph: KnowledgeGraph) -> Tensor:
    """`graph.facts`, [n, 3], on the CPU."""
    return graph.facts.cpu()


def spelled(graph: KnowledgeGraph, facts: Tensor, limit: int = 3) -> str:
    """The first `limit` of [n, 3] `facts` in the ids of `graph`, for a message."""
    entities, relations = graph.entities.ids, graph.relations.ids
    first = [f"({entities[h]}, {relations[r]}, {entities[t]})" for h, r, t in facts[:limit]]
    return a_few(first + [""] * (len(facts) - limit), limit)


def query_relations_in(other: KnowledgeGraph, graph: KnowledgeGraph) -> Tensor:
    """[2 * relations] the number in `other` of each query relation; negative for none."""
    relations = other.relations.positions(graph.relations.ids)
    return torch.stack([2 * relations, 2 * relations + 1], 1).flatten()


def renumbered(facts: Tensor, old: KnowledgeGraph, new: KnowledgeGraph) -> Tensor:
    """[n, 3] facts of `old` in the numbers of `new`, which are -1 for an id that it lacks."""
    entities = new.entities.positions(old.entities.ids)
    relations = new.relations.positions(old.relations.ids)
    return torch.stack([entities[facts[:, 0]], relations[facts[:, 1]], entities[facts[:, 2]]], 1)
