"""Graphs from and to networkx, a user's own `HeteroData`, and PyKEEN."""

import copy
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData
from torch_geometric.utils import to_edge_index

from mmkg.errors import InputError
from mmkg.graph.dataset import SPLITS, Dataset
from mmkg.graph.mkg import ENTITY
from mmkg.io.fact_list import UNNAMED_RELATION, FactList
from mmkg.io.source import Source


def from_networkx(graph: Any, source: Source) -> None:
    """An edge's `relation` (or `label`, `type`, or its key) names it, and its `split` places it.
    It may have a `weight`, and is false if `negated` or labelled 0 or -1. An undirected edge goes
    both ways. Nodes may have `name`, `description`, `image`, `vector` and numbers."""
    ids = {node: str(node) for node in graph}
    if len(set(ids.values())) < len(ids):
        raise InputError("Ids are text, and two nodes are written alike, as 7 and '7' would be.")
    rows: dict[str, list[Any]] = {}
    edges = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
    is_marked = all(about.get("label", 1) in (1, 0, -1) for *_, about in edges)
    for head, tail, *key, about in edges:
        names = [
            about.get("relation"),
            None if is_marked else about.get("label"),
            about.get("type"),
        ]
        names += [name for name in key if isinstance(name, str)]
        relation = str(next((name for name in names if name is not None), UNNAMED_RELATION))
        source.relations[relation].name = str(about.get("relation_name", ""))
        is_true = about.get("negated") != 1 and (not is_marked or about.get("label", 1) == 1)
        weight = about["weight"] if isinstance(about.get("weight"), Real) else math.nan
        for h, t in [(head, tail), (tail, head)][: 1 if graph.is_directed() else 2]:
            row = ids[h], relation, ids[t], float(weight), bool(is_true)
            rows.setdefault(about.get("split", "train"), []).append(row)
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
    _take(rows, source)


def to_networkx(data: Dataset) -> Any:
    """A `MultiDiGraph` of the true facts, each with its `split`. `load_dataset` reads it back."""
    import networkx as nx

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
    for split in SPLITS:
        facts = data.facts(split).true
        for at, (head, relation, tail) in enumerate(facts.triples.tolist()):
            about = {
                "relation": relations.ids[relation],
                "relation_name": relations.names[relation],
            }
            about |= {} if facts.weight is None else {"weight": facts.weight[at].item()}
            found.add_edge(entities.ids[head], entities.ids[tail], split=split, **about)
    return found


def in_plain_tensors(graph: HeteroData) -> HeteroData:
    """A copy with an `edge_index` for each sparse `adj_t`, and dense float32 features."""
    graph = copy.copy(graph)
    for store in graph.edge_stores:
        if "edge_index" not in store and "adj_t" in store:
            transposed, store.edge_weight = to_edge_index(store.pop("adj_t"))
            store.edge_index = transposed.flip(0)
    for store in graph.node_stores:
        for name in [name for name in store if name.partition("_")[0] == "x"]:
            store[name] = torch.as_tensor(store[name]).detach().cpu().to_dense().float()
    return graph


def from_hetero_data(graph: HeteroData, source: Source) -> None:
    """Node 3 of the type `paper` gets the id `paper/3`. Each type's `x` becomes its own part of one
    vector, and a list `name` or `description` its text."""
    graph, rows = in_plain_tensors(graph), []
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
                vector[starts[kind] :][: widths[kind]] = store.x[at].flatten()
    names = [name for _, name, _ in graph.edge_types]
    for (head_kind, name, tail_kind), store in graph.edge_items():
        # PyG's ToUndirected adds these. They would put each held-out fact into training, reversed.
        if name.startswith("rev_") and (tail_kind, name[4:], head_kind) in graph.edge_types:
            source.warnings.append(f"Left out {name}, the reverse of {name[4:]}.")
            continue
        relation = name if names.count(name) == 1 else f"{head_kind} {name} {tail_kind}"
        heads, tails = store.edge_index.tolist()
        weights = store.get("edge_weight", torch.full((len(heads),), math.nan)).float().tolist()
        labels = store.get("edge_label", torch.ones(0)).tolist()
        if "edge_label_index" in store or len(labels) != len(heads) or not {*labels} <= {1, 0, -1}:
            labels = [1] * len(heads)
        for h, t, weight, label in zip(heads, tails, weights, labels, strict=True):
            rows.append((f"{head_kind}/{h}", relation, f"{tail_kind}/{t}", weight, label == 1))
    _take({"train": rows}, source)


def from_pykeen(triples: Any, source: Source) -> None:
    """A `TriplesFactory`, which is split; a PyKEEN `Dataset`; or the factories by split."""
    rows = {}
    for split, own in factories_of(triples).items():
        labelled = own.triples if hasattr(own, "entity_to_id") else own.mapped_triples.numpy()
        rows[split] = [(*map(str, fact), math.nan, True) for fact in labelled.tolist()]
        source.listed_entities.update(map(str, getattr(own, "entity_to_id", ())))
    _take(rows, source)


def factories_of(triples: Any) -> dict[str, Any]:
    """PyKEEN's triples by split; none if this is something else."""
    if hasattr(triples, "validation"):
        triples = {"train": triples.training, "valid": triples.validation, "test": triples.testing}
    found = triples if isinstance(triples, Mapping) else {"train": triples}
    return {split: own for split, own in found.items() if hasattr(own, "mapped_triples")}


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


def _take(rows: Mapping[str, list[Any]], source: Source) -> None:
    """`rows` are of a head, a relation, a tail, a weight and a label, by split."""
    if strangers := rows.keys() - set(SPLITS):
        raise InputError(f"A split is train, valid or test, not {strangers.pop()!r}.")
    for split in filter(rows.__contains__, SPLITS):
        facts = source.facts[split] = FactList.of(row[:3] for row in rows[split])
        weights, labels = ([row[at] for row in rows[split]] for at in (3, 4))
        facts.weight = None if all(map(math.isnan, weights)) else weights
        facts.label = None if all(labels) else labels


def _text(value: object) -> str:
    return "" if value is None or value != value else " ".join(str(value).split())
