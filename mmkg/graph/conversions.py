"""A data set as another library's graph."""

import math
from typing import Any

import torch

from mmkg.errors import InputError
from mmkg.graph.dataset import SPLITS, Dataset
from mmkg.graph.entity_types import types_of
from mmkg.graph.knowledge_graph import ENTITY


def to_networkx(data: Dataset) -> Any:
    """A `MultiDiGraph` of the true facts of `data`, each with its `split`.

    `load_dataset` reads it back.
    """
    import networkx as nx

    graph, nodes, found = data.graph, data.graph[ENTITY], nx.MultiDiGraph()
    entities, relations, types = graph.entities, graph.relations, types_of(graph)
    for at, id_ in enumerate(entities.ids):
        name, text = entities.names[at], nodes.texts[at]
        is_named = text == name or text.startswith(f"{name}: ")
        about = {
            "name": name if is_named else "",
            "description": text[len(name) + 2 :] if is_named else text,
            "image": list(nodes.pictures[at]),
            "type": list(types[at]),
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


def to_pykeen(data: Dataset, **options: Any) -> dict[str, Any]:
    """A `TriplesFactory` for each split of `data`, numbered alike. Each is given `options`."""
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
