"""Graphs from networkx, a user's own `HeteroData` or `Data`, and PyKEEN."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType

from mmkg.errors import InputError
from mmkg.graph.dataset import SPLITS, Dataset, require_splittable
from mmkg.graph.edges import in_plain_tensors, is_integral, is_within, require_edges, reversed_type
from mmkg.graph.facts import Facts, no_facts
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, build_graph
from mmkg.graph.modalities import FEATURES, attributes_of
from mmkg.graph.rows import BLANKS
from mmkg.graph.vocabulary import Vocabulary
from mmkg.io.columns import FALSE, TRUE
from mmkg.io.options import several
from mmkg.io.source import UNNAMED_RELATION, FactList, Source
from mmkg.runtime.console import counted


def from_networkx(graph: Any, source: Source) -> None:
    """An edge's `relation` (or `label`, `type`, or its key) names it, and its `split` places it.
    It may have a `weight`, and is false if `negated` or labelled 0 or -1. An undirected edge goes
    both ways. Nodes may have `name`, `description`, `image`, `type`, `vector` and numbers.
    """
    ids = {node: str(node) for node in graph}
    if len(set(ids.values())) < len(ids):
        raise InputError("Ids are text, and two nodes are written alike, as 7 and '7' would be.")
    rows: dict[str, list[Any]] = {}
    edges = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
    labels = _truth([about.get("label") for *_, about in edges], "label")
    for at, (head, tail, *key, about) in enumerate(edges):
        names = [about.get(name) for name in ("relation", "" if labels else "label", "type")]
        names += [name for name in key if isinstance(name, str)]
        relation = str(next((name for name in names if name is not None), UNNAMED_RELATION))
        source.relations[relation].name = str(about.get("relation_name", ""))
        is_true = not re.fullmatch(TRUE, _text(about.get("negated"))) and (not labels or labels[at])
        weight = about["weight"] if isinstance(about.get("weight"), Real) else math.nan
        for h, t in [(head, tail), (tail, head)][: 1 if graph.is_directed() else 2]:
            row = ids[h], relation, ids[t], float(weight), bool(is_true)
            rows.setdefault(about.get("split", "train"), []).append(row)
    for node, about in graph.nodes(data=True):
        details = source.entities[ids[node]]
        details.name = _text(about.get("name", about.get("label")))
        details.description = _text(about.get("description"))
        details.pictures = set(map(str, several(about.get("image"))))
        details.types = set(filter(None, map(_text, several(about.get("type")))))
        details.vector = about.get("vector")
        details.numbers = {
            str(name): float(value)
            for name, value in about.items()
            if isinstance(value, Real) and math.isfinite(value) and name not in ("name", "label")
        }
    source.listed.update(ids.values())
    _take(rows, source)


def from_hetero_data(graph: HeteroData, source: Source) -> None:
    """Node 3 of the type `paper` gets the id `paper/3`, and that type. Each type's `x` becomes its
    own part of one vector, and a list `name` or `description` its text."""
    graph, rows = in_plain_tensors(graph), []
    widths = {kind: store.x[0].numel() for kind, store in graph.node_items() if "x" in store}
    starts = dict(zip(widths, np.cumsum([0, *widths.values()]), strict=False))
    for kind, store in graph.node_items():
        for at in range(store.num_nodes or 0):
            id_ = f"{kind}/{at}"
            source.listed.add(id_)
            source.entities[id_].types = {kind} if len(graph.node_types) > 1 else set()
            for role in {"name", "description"} & set(store.keys()):
                setattr(source.entities[id_], role, _text(store[role][at]))
            if kind in widths:
                vector = source.entities[id_].vector = np.zeros(sum(widths.values()), np.float32)
                vector[starts[kind] :][: widths[kind]] = store.x[at].flatten()
    relations = _relation_ids(graph.edge_types, source.warnings)
    for (head_kind, name, tail_kind), relation in relations.items():
        store = graph[head_kind, name, tail_kind]
        heads, tails = store.edge_index.tolist()
        weights = store.get("edge_weight", torch.full((len(heads),), math.nan)).float().tolist()
        labels = _edge_labels(store, repr(name)) or [True] * len(heads)
        for h, t, weight, label in zip(heads, tails, weights, labels, strict=True):
            rows.append((f"{head_kind}/{h}", relation, f"{tail_kind}/{t}", weight, label))
    _take({"train": rows}, source)


def _relation_ids(edge_types: list[EdgeType], warnings: list[str]) -> dict[EdgeType, str]:
    """The id of each edge type that is a relation."""
    names, ids = [name for _, name, _ in edge_types], {}
    for key, name in zip(edge_types, names, strict=True):
        # PyG's ToUndirected adds these. They would put each held-out fact into training, reversed.
        if reversed_type(key, edge_types):
            warnings.append(f"Left out {name}, the reverse of {name[4:]}.")
        else:
            ids[key] = name if names.count(name) == 1 else " ".join(key)
    return ids


def _edge_labels(store: Any, owner: str) -> list[bool]:
    """Whether each edge is true. Empty if the store does not say."""
    labels = [] if "edge_label_index" in store else store.get("edge_label", np.ones(0)).tolist()
    if (labels := _truth(labels, "edge_label")) and len(labels) != store.edge_index.size(1):
        raise InputError(f"{owner} has not one edge_label for each edge. Were edges merged?")
    return labels


def dataset_of_data(data: Data, seed: int) -> Dataset:
    """A homogeneous graph with its own split, if any. Nodes and edge types keep their numbers."""
    if "num_query_relations" in data:
        raise InputError(
            "This is a flat view, which has each fact a second time as its inverse. Give the "
            "KnowledgeGraph that it came from, or a subgraph of that."
        )
    data, warnings = in_plain_tensors(data), list[str]()
    if not {"num_nodes", "x", "node_type"} & {*data.keys()}:
        ends = [x for name, x in data if name.endswith("edge_index") and is_integral(x)]
        data.num_nodes = max((int(x.max()) + 1 for x in ends if x.numel()), default=0)
    splits, size = _splits_of(data, warnings), data.num_nodes
    triples = torch.cat([own.triples for own in splits.values()])
    relations, numbers = _relations_of(data, triples[:, 1], warnings)
    if not is_within(triples[:, ::2], size) or not is_within(triples[:, 1], len(numbers)):
        raise InputError(f"The Data has a negative edge_type, or an end outside its {size} nodes.")
    for split, own in splits.items():
        own.triples[:, 1] = numbers[own.triples[:, 1]]
        splits[split] = own[own.triples[:, 1] >= 0]
    graph = _nodes_of(data, size, relations)
    if "valid" not in splits or not len(splits["train"]):
        require_splittable(graph, splits["train"].triples)
    return Dataset.of(graph, splits, seed, warnings)


def _splits_of(data: Data, warnings: list[str]) -> dict[str, Facts]:
    def facts(prefix: str = "") -> Facts:
        index, kind, weight = (data.get(f"{prefix}edge_{n}") for n in ("index", "type", "weight"))
        require_edges(index, weight, f"The Data's {prefix}edges" if prefix else "The Data")
        kind = torch.zeros_like(index[0]) if kind is None and "edge_type" not in data else kind
        if not is_integral(kind) or kind.shape != index.shape[1:]:
            raise InputError(f"The Data's {prefix}edge_type needs a whole number for each edge.")
        labels = [] if prefix else _edge_labels(data, "The Data")
        triples = torch.stack([index[0], kind, index[1]], 1).long()
        return Facts(triples, weight, torch.tensor(labels) if labels else None).cpu()

    prefixes = {"train_": "train", "val_": "valid", "valid_": "valid", "test_": "test"}
    # RelLinkPredDataset has these, and an `edge_index` of the training facts and their inverses.
    listed = {split: facts(p) for p, split in prefixes.items() if f"{p}edge_index" in data}
    if "train" in listed:
        return listed
    edges = facts()
    masks = {split: data[f"{p}mask"] for p, split in prefixes.items() if f"{p}mask" in data}
    # Masks of nodes are for classifying them. Where the lengths do not tell, the layout does.
    if "edge_type" not in data or "node_type" in data or data.num_nodes != len(edges):
        masks = {split: mask for split, mask in masks.items() if len(mask) != data.num_nodes}
    if any(mask.dtype != torch.bool or mask.shape != (len(edges),) for mask in masks.values()):
        raise InputError("The Data's masks must be bool, with an entry for each edge.")
    rest = ~torch.stack([torch.zeros(len(edges), dtype=torch.bool), *masks.values()]).any(0)
    if "train" in masks and rest.any():
        warnings.append(f"Left out {counted(int(rest.sum()), 'edge')} in none of the masks.")
    return {split: edges[mask] for split, mask in ({"train": rest} | masks).items()} | listed


def _relations_of(data: Data, kinds: Tensor, warnings: list[str]) -> tuple[Vocabulary, Tensor]:
    """The relations, and the one for each value of `edge_type`: -1 for edges that are no facts."""
    if not (edge_types := getattr(data, "_edge_type_names", None)):
        count = int(kinds.max().clamp(min=0)) + 1 if len(kinds) else 0
        is_typed = "edge_type" in data or "train_edge_type" in data
        relations = Vocabulary(map(str, range(count)) if is_typed else [UNNAMED_RELATION])
        return relations, torch.arange(count)
    # It came from `to_homogeneous`, and has `relations` if that was a KnowledgeGraph's.
    used, own = _relation_ids(edge_types, warnings), data.get("relations")
    if not isinstance(own, Vocabulary):
        own = Vocabulary(used.get(key, "") for key in edge_types)
    is_used = torch.tensor([key in used for key in edge_types])
    kept = own[is_used]
    names = dict(zip(kept.ids, kept.names, strict=True))
    relations = Vocabulary(names, names.values())
    return relations, relations.positions(own.ids).where(is_used, -1)


def _nodes_of(data: Data, size: int, relations: Vocabulary) -> KnowledgeGraph:
    is_ours = isinstance(data.get("entities"), Vocabulary)
    entities = data.entities if is_ours else Vocabulary(map(str, range(size)))
    graph = build_graph(entities, relations, no_facts())
    nodes = graph[ENTITY]
    if is_ours:
        graph.stores[0].update(dict(data.items("number_names", "encoded_with")))
        features = (name for modality in FEATURES for name in attributes_of(modality))
        nodes.update(dict(data.items(*features)))
        nodes.update({name: list(data[name]) for name in BLANKS})
        nodes.numbers = data.get("numbers", torch.full((size, len(graph.number_names)), math.nan))
        return graph
    if is_integral(kinds := data.get("node_type")) and kinds.shape == (size,):
        names = dict(enumerate(getattr(data, "_node_type_names", None) or ()))
        nodes.types = [(names.get(kind, str(kind)),) for kind in kinds.tolist()]
    if "x" in data:
        if len(x := data.x) != size or not x.numel() or not x.isfinite().all():
            raise InputError("The Data's x must hold finite numbers, in a row for each node.")
        nodes.update(x_vector=x.reshape(size, -1), has_vector=torch.ones(size, dtype=torch.bool))
    return graph


def from_pykeen(triples: Any, source: Source) -> None:
    """A `TriplesFactory`, which is split; a PyKEEN `Dataset`; or the factories by split."""
    rows = {}
    for split, own in factories_of(triples).items():
        labelled = own.triples if hasattr(own, "entity_to_id") else own.mapped_triples.numpy()
        rows[split] = [(*map(str, fact), math.nan, True) for fact in labelled.tolist()]
        source.listed.update(map(str, getattr(own, "entity_to_id", ())))
    _take(rows, source)


def factories_of(triples: Any) -> dict[str, Any]:
    """PyKEEN's triples by split; none if this is something else."""
    if hasattr(triples, "validation"):
        triples = {"train": triples.training, "valid": triples.validation, "test": triples.testing}
    found = triples if isinstance(triples, Mapping) else {"train": triples}
    return {split: own for split, own in found.items() if hasattr(own, "mapped_triples")}


def _take(rows: Mapping[str, list[Any]], source: Source) -> None:
    """`rows` are of a head, a relation, a tail, a weight and a label, by split."""
    if unknown := rows.keys() - set(SPLITS):
        raise InputError(f"A split is train, valid or test, not {unknown.pop()!r}.")
    for split in filter(rows.__contains__, SPLITS):
        weight, label = ([row[at] for row in rows[split]] for at in (3, 4))
        facts = (row[:3] for row in rows[split])
        source.facts[split] = FactList.of(facts, weight=weight, label=label)


def _truth(labels: list[Any], name: str) -> list[bool]:
    """Whether each edge is true, as one without a label is. Empty if the labels are classes."""
    odd = [own for own in map(_text, labels) if not re.fullmatch(f"{TRUE}|{FALSE}|", own)]
    if not all(map(str.isdecimal, odd)) and 2 * len(odd) < sum(map(bool, map(_text, labels))):
        raise InputError(f"An edge's {name} is {odd[0]!r}, where others are true or false.")
    return [] if odd else [not re.fullmatch(FALSE, _text(own)) for own in labels]


def _text(value: object) -> str:
    return "" if value is None or value != value else " ".join(str(value).split())
