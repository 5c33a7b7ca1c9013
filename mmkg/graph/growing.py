"""A data set with more entities and facts. The old entities keep their numbers."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import distinct
from mmkg.graph.mkg import ENTITY, build_graph, features_of
from mmkg.graph.vocabulary import Vocabulary


def grown(data: Dataset, newcomers: HeteroData, facts: Mapping[str, Tensor]) -> Dataset:
    """A feature that the `newcomers` lack is masked for them."""
    old, both = data.graph, (data.graph, newcomers)
    entities = Vocabulary(
        [id_ for graph in both for id_ in graph.entities.ids],
        [name for graph in both for name in graph.entities.names],
    )
    splits = {
        split: distinct(torch.cat([own, facts.get(split, own[:0])]))
        for split, own in data.splits.items()
    }
    graph = build_graph(entities, old.relations, splits["train"])
    graph.number_names = old.number_names
    nodes, given = graph[ENTITY], features_of(newcomers)
    for name in ("texts", "pictures", "thumbnails"):
        nodes[name] = [item for part in both for item in part[ENTITY][name]]
    nodes.numbers = torch.cat([part[ENTITY].numbers for part in both])
    for name, x in features_of(old).items():
        shape = len(newcomers.entities), *x.shape[1:]
        if name in given and given[name].shape != shape:
            raise InputError(
                f"The run's {name} has {x[0].numel()} numbers for each entity, and the new "
                f"entities' has {given[name][0].numel()}. Make them the same way."
            )
        nodes[name] = torch.cat([x, given.get(name, x.new_zeros(shape))])
    return Dataset(graph, splits["valid"], splits["test"], data.warnings, data.valid_from_train)
