"""A data set with more entities and facts, or without wrong facts. Entities keep their numbers."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.graph.added import Added
from mmkg.graph.dataset import SPLITS, Dataset
from mmkg.graph.facts import Facts, among, distinct
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, build_graph, spelled, weighted_facts
from mmkg.graph.modalities import features_of
from mmkg.graph.repeats import without_repeats
from mmkg.graph.rows import BLANKS
from mmkg.graph.vocabulary import Vocabulary


def grown(
    data: Dataset,
    newcomers: KnowledgeGraph,
    facts: Mapping[str, Facts],
    remove: Tensor | None = None,
) -> Dataset:
    """A data set with more entities and facts. A new weight replaces a fact's old one.

    Args:
        data: It stays as it is.
        newcomers: The new entities. A feature that they lack is masked for them.
        facts: By split, with the newcomers numbered after the old entities.
        remove: [n, 3] wrong facts, numbered like that. Those that `data` has as true become false.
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
    data, added = replace(data, graph=graph), Facts.cat([*new.values()])
    if remove is not None:
        _refuse(added.true, remove, graph, "true that are also to be removed", "Choose one.")
        data = without(data, remove[among(remove, torch.cat([*data.splits.values()]))])
    _refuse_contradictions(data, added)
    return data.with_more(new)


def without(data: Dataset, wrong: Tensor) -> Dataset:
    """`data` with [n, 3] `wrong` facts as false ones of "train" alone, and on record as removed."""
    wrong, splits = distinct(wrong), {split: data.facts(split) for split in SPLITS}
    splits = {split: own[~among(own.triples, wrong)] for split, own in splits.items()}
    false = Facts(wrong, label=torch.zeros(len(wrong), dtype=torch.bool))
    splits["train"] = Facts.cat([splits["train"], false])
    no_entities = torch.zeros(0, dtype=torch.long)
    added = Added(no_entities, no_entities, wrong[:0], removed=wrong).joined(data.added)
    return replace(data.with_splits(splits), added=added)


def require_training_facts(data: Dataset) -> None:
    """Refuse a data set of which `without` has left nothing to go by."""
    if not data.graph.num_edges:
        raise InputError("Without the removed facts, no training fact is left. Keep some.")


def _refuse_contradictions(data: Dataset, new: Facts) -> None:
    graph, true = data.graph, torch.cat([*data.splits.values()])
    undo = "Take them out; or, to have them back, use the run from before, or train without --from."
    correct = "Take them out, or correct the run's data and use `mmkg train --from`."
    remove = "Take them out, or give them to --remove."
    _refuse(new.true, data.removed, graph, "true that were removed from the run", undo)
    _refuse(new.true, data.false_facts, graph, "true that the run knows to be false", correct)
    _refuse(new.false, true, graph, "false that the run has as true", remove)


def _refuse(given: Facts, held: Tensor, graph: KnowledgeGraph, words: str, cure: str) -> None:
    if len(held) and len(given) and (clash := among(given.triples, held)).any():
        raise InputError(
            f"The addition gives facts as {words}: {spelled(graph, given.triples[clash])}. {cure}"
        )
