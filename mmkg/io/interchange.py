"""Graphs from and to networkx, a user's own `HeteroData`, and PyKEEN."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import HeteroData

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.mkg import ENTITY
from mmkg.io.fact_list import Fact, FactList
from mmkg.io.source import Source

SPLITS = ("train", "valid", "test")
UNNAMED_RELATION = "linked to"


def from_networkx(graph: nx.Graph, seed: int = 0) -> Dataset:
    """An edge's `relation` (or `label`, `type`, or its key) names it, and its `split` places it.
    Nodes may have `name`, `description`, `image`, `vector`, numbers.
    An undirected edge goes both ways."""
    source = Source()
    ids = {node: str(node) for node in graph}
    if len(set(ids.values())) < len(ids):
        raise InputError("Ids are text, and two nodes are written alike, as 7 and '7' would be.")
    facts: dict[str, list[Fact]] = {"train": []}
    edges = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
    for head, tail, *key, about in edges:
        names = (*(about.get(name) for name in ("relation", "label", "type")),)
        keyed = next((name for name in key if isinstance(name, str)), UNNAMED_RELATION)
        relation = str(next((name for name in names if name is not None), keyed))
        source.relations[relation].name = str(about.get("relation_name", ""))
        if (split := about.get("split", "train")) not in SPLITS:
            raise InputError(f"An edge's split is train, valid or test, not {split!r}.")
        both = [(ids[head], relation, ids[tail]), (ids[tail], relation, ids[head])]
        facts.setdefault(split, []).extend(both[: 1 if graph.is_directed() else 2])
    for node, about in graph.nodes(data=True):
        details = source.entities[ids[node]]
        details.name = _text(about.get("name", about.get("label")))
        details.description = _text(about.get("description"))
        pictures = about.get("image") or ()
        details.pictures = set(
            map(str, pictures if isinstance(pictures, list | tuple) else [pictures])
        )
        details.vector = about.get("vector")
        details.numbers = {
            str(name): float(value)
            for name, value in about.items()
            if isinstance(value, Real) and math.isfinite(value) and name not in ("name", "label")
        }
    source.listed_entities.update(ids.values())
    return _dataset(source, facts, seed)


def to_networkx(data: Dataset) -> nx.MultiDiGraph:
    """All facts, each with its `split`. `from_networkx` reads it back."""
    graph, nodes, found = data.graph, data.graph[ENTITY], nx.MultiDiGraph()
    entities, relations = graph.entities, graph.relations
    for at, id_ in enumerate(entities.ids):
        name, text = entities.names[at], nodes.texts[at]
        is_named = text == name or text.startswith(f"{name}: ")
        about = {
            "name": name if is_named else "",
            "description": text[len(name) + 2 :] if is_named else text,
            "image": list(nodes.pictures[at]),
            "vector": "x_vector" in nodes and nodes.has_vector[at] and nodes.x_vector[at].tolist(),
        }
        numbers = zip(graph.number_names, nodes.numbers[at].tolist(), strict=True)
        found.add_node(id_)
        found.nodes[id_].update({column: x for column, x in numbers if not math.isnan(x)})
        found.nodes[id_].update({key: value for key, value in about.items() if value})
    for split, facts in data.splits.items():
        for head, relation, tail in facts.tolist():
            found.add_edge(
                entities.ids[head],
                entities.ids[tail],
                relation=relations.ids[relation],
                relation_name=relations.names[relation],
                split=split,
            )
    return found


def from_hetero_data(graph: HeteroData, seed: int = 0) -> Dataset:
    """Node 3 of the type `paper` gets the id `paper/3`. Each type's `x` becomes its own part of one
    vector, and a list `name` or `description` its text."""
    source, facts = Source(), []
    widths = {kind: store.x[0].numel() for kind, store in graph.node_items() if "x" in store}
    starts = dict(zip(widths, np.cumsum([0, *widths.values()]), strict=False))
    for kind, store in graph.node_items():
        for at in range(store.num_nodes or 0):
            id_ = f"{kind}/{at}"
            source.listed_entities.add(id_)
            for role in {"name", "description"} & set(store.keys()):
                setattr(source.entities[id_], role, _text(store[role][at]))
            if kind in widths:
                vector = source.entities[id_].vector = np.zeros(sum(widths.values()), np.float32)
                vector[starts[kind] :][: widths[kind]] = store.x[at].detach().flatten().cpu()
    names = [name for _, name, _ in graph.edge_types]
    for (head_kind, name, tail_kind), store in graph.edge_items():
        # PyG's ToUndirected adds these. They would put each held-out fact into training, reversed.
        if name.startswith("rev_") and (tail_kind, name[4:], head_kind) in graph.edge_types:
            source.warnings.append(f"Left out {name}, the reverse of {name[4:]}.")
            continue
        relation = name if names.count(name) == 1 else f"{head_kind} {name} {tail_kind}"
        pairs = store.edge_index.T.tolist()
        facts += [(f"{head_kind}/{h}", relation, f"{tail_kind}/{t}") for h, t in pairs]
    return _dataset(source, {"train": facts}, seed)


def from_pykeen(triples: Any, seed: int = 0) -> Dataset:
    """A `TriplesFactory`, which is split; a PyKEEN `Dataset`; or the factories by split."""
    if hasattr(triples, "training"):
        triples = {"train": triples.training, "valid": triples.validation, "test": triples.testing}
    factories = triples if isinstance(triples, Mapping) else {"train": triples}
    source, facts = Source(), {}
    for split, own in factories.items():
        if split not in SPLITS:
            raise InputError(f"A split is train, valid or test, not {split!r}.")
        if own is not None:
            labelled = own.triples if hasattr(own, "entity_to_id") else own.mapped_triples.numpy()
            facts[split] = [(str(h), str(r), str(t)) for h, r, t in labelled.tolist()]
            source.listed_entities.update(map(str, getattr(own, "entity_to_id", ())))
    return _dataset(source, facts, seed)


def to_pykeen(data: Dataset, **options: Any) -> dict[str, Any]:
    """A `TriplesFactory` for each split, with our numbering. `options` go to its constructor."""
    try:
        from pykeen.triples import TriplesFactory
    except ImportError:
        raise InputError("This needs PyKEEN. Install mmkg with its extra 'bench'.") from None
    entities, relations = (
        {id_: at for at, id_ in enumerate(vocabulary.ids)}
        for vocabulary in (data.graph.entities, data.graph.relations)
    )
    return {
        split: TriplesFactory(torch.clone(facts), entities, relations, **options)
        for split, facts in data.splits.items()
    }


def _dataset(source: Source, facts: Mapping[str, Sequence[Fact]], seed: int) -> Dataset:
    if not facts.get("train"):
        raise InputError("The graph has no edge to train on.")
    source.facts = {split: FactList.of(facts[split]) for split in SPLITS if split in facts}
    return source.to_dataset(seed)


def _text(value: object) -> str:
    return "" if value is None or value != value else " ".join(str(value).split())
