"""Graphs from networkx, a user's own `HeteroData`, and PyKEEN."""

import math
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from mmkg.errors import InputError
from mmkg.graph.conversions import in_plain_tensors
from mmkg.graph.dataset import SPLITS
from mmkg.io.columns import FALSE, TRUE
from mmkg.io.options import several
from mmkg.io.source import UNNAMED_RELATION, FactList, Source


def from_networkx(graph: Any, source: Source) -> None:
    """An edge's `relation` (or `label`, `type`, or its key) names it, and its `split` places it.
    It may have a `weight`, and is false if `negated` or labelled 0 or -1. An undirected edge goes
    both ways. Nodes may have `name`, `description`, `image`, `vector` and numbers."""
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
        details.vector = about.get("vector")
        details.numbers = {
            str(name): float(value)
            for name, value in about.items()
            if isinstance(value, Real) and math.isfinite(value) and name not in ("name", "label")
        }
    source.listed.update(ids.values())
    _take(rows, source)


def from_hetero_data(graph: HeteroData, source: Source) -> None:
    """Node 3 of the type `paper` gets the id `paper/3`. Each type's `x` becomes its own part of one
    vector, and a list `name` or `description` its text."""
    graph, rows = in_plain_tensors(graph), []
    widths = {kind: store.x[0].numel() for kind, store in graph.node_items() if "x" in store}
    starts = dict(zip(widths, np.cumsum([0, *widths.values()]), strict=False))
    for kind, store in graph.node_items():
        for at in range(store.num_nodes or 0):
            id_ = f"{kind}/{at}"
            source.listed.add(id_)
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
        labels = [] if "edge_label_index" in store else store.get("edge_label", np.ones(0)).tolist()
        if len(labels := _truth(labels, "edge_label") or [True] * len(heads)) != len(heads):
            raise InputError(f"{name!r} has not one edge_label for each edge. Were edges merged?")
        for h, t, weight, label in zip(heads, tails, weights, labels, strict=True):
            rows.append((f"{head_kind}/{h}", relation, f"{tail_kind}/{t}", weight, label))
    _take({"train": rows}, source)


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
    if strangers := rows.keys() - set(SPLITS):
        raise InputError(f"A split is train, valid or test, not {strangers.pop()!r}.")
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
