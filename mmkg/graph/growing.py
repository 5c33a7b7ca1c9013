"""A data set with more entities and facts. The old entities keep their numbers."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import Facts, among
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, build_graph, spelled, weighted_facts
from mmkg.graph.modalities import features_of
from mmkg.graph.repeats import without_repeats
from mmkg.graph.rows import BLANKS
from mmkg.graph.vocabulary import Vocabulary


def grown(data: Dataset, newcomers: KnowledgeGraph, facts: Mapping[str, Facts]) -> Dataset:
    """A data set with more entities and facts. A new weight replaces a fact's old one.

    Args:
        data: It stays as it is.
        newcomers: The new entities. A feature that they lack is masked for them.
        facts: By split, with the newcomers numbered after the old entities.
    """
    old, before, after = data.graph, data.graph.entities, newcomers.entities
    entities = Vocabulary(before.ids + after.ids, before.names + after.names)
    graph = build_graph(entities, old.relations, weighted_facts(old))
    # What holds for the whole graph stays, such as its numeric columns and how it was encoded.
    graph.stores[0].update(old.stores[0])
    nodes, given = graph[ENTITY], features_of(newcomers)
    for name in BLANKS:
        nodes[name] = [*old[ENTITY][name], *newcomers[ENTITY][name]]
    nodes.numbers = torch.cat([old[ENTITY].numbers, newcomers[ENTITY].numbers])
    for name, x in features_of(old).items():
        shape = len(newcomers.entities), *x.shape[1:]
        if name in given and given[name].shape != shape:
            raise InputError(
                f"The run's {name} has {x[0].numel()} numbers for each entity, and the new "
                f"entities' has {given[name][0].numel()}. Make them the same way."
            )
        nodes[name] = torch.cat([x, given.get(name, x.new_zeros(shape))])
    new = without_repeats(facts, graph, [])
    _refuse_contradictions(data, Facts.cat([*new.values()]), graph)
    return replace(data, graph=graph).with_more(new)


def _refuse_contradictions(data: Dataset, new: Facts, graph: KnowledgeGraph) -> None:
    for given, held, words in (
        (new.true, data.false_facts, "true that the run knows to be false"),
        (new.false, torch.cat([*data.splits.values()]), "false that the run has as true"),
    ):
        if len(held) and len(given) and (clash := among(given.triples, held)).any():
            raise InputError(
                f"The addition gives facts as {words}: {spelled(graph, given.triples[clash])}. "
                "Take them out, or correct the run's data and use `mmkg train --from`."
            )
