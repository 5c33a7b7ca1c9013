"""Carrying what `mmkg add` put into a run over to the data of a later training."""

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from mmkg.graph.added import Added
from mmkg.graph.dataset import SPLITS, Dataset
from mmkg.graph.facts import among, no_facts
from mmkg.graph.growing import grown
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, build_graph, renumbered
from mmkg.graph.modalities import attributes_of, encoded_modalities
from mmkg.graph.vocabulary import Vocabulary
from mmkg.runtime.console import a_few, counted, note


def carried(data: Dataset, earlier: Dataset, added: Added) -> Dataset:
    """`data` with all that was `added` to `earlier` and that it lacks. What it says itself stands.

    What it has is its own from now on, so that removing it there removes it for good. Features
    follow once `data` is encoded, through `carry_features`.

    Args:
        data: The data of the new training.
        earlier: The data of the earlier run.
        added: What `earlier` has from additions, in its numbers.
    """
    old, size = earlier.graph, len(data.graph.entities)
    ids = [old.entities.ids[at] for at in added.entities.tolist()]
    ids = [id_ for id_ in ids if id_ not in data.graph.entities]
    newcomers = build_graph(Vocabulary(ids), data.graph.relations, no_facts())
    newcomers[ENTITY].numbers = data.graph[ENTITY].numbers.new_full(
        (len(ids), len(data.graph.number_names)), torch.nan
    )
    wider = grown(data, newcomers, {})

    wanted = renumbered(added.facts, old, wider.graph)
    is_possible = (wanted >= 0).all(1)
    is_lacking = is_possible.clone()
    is_lacking[is_possible] = ~among(wanted[is_possible], data.supplied)
    facts = {}
    for split in SPLITS:
        own = earlier.facts(split)
        own = own[among(own.triples, added.facts[is_lacking])]
        facts[split] = replace(own, triples=renumbered(own.triples, old, wider.graph))
    wider = wider.with_more(facts)

    entities = torch.arange(size, size + len(ids))
    details = torch.cat([entities, _fill_details(wider.graph, old, added.details)]).unique()
    parts = {
        f"{counted(len(ids), 'entity', 'entities')} ({a_few(ids, 3)})": len(ids),
        counted(int(is_lacking.sum()), "fact"): is_lacking.any(),
        f"details of {counted(len(details) - len(ids), 'entity', 'entities')} that it names": (
            len(details) > len(ids)
        ),
    }
    if said := [words for words, any_ in parts.items() if any_]:
        note(f"The data lacks what `mmkg add` put in, so this is carried over: {', '.join(said)}.")
    if lost := int((~is_possible).sum()):
        note(
            f"Dropped {counted(lost, 'fact')} from `mmkg add` with an entity or a relation that "
            "the data no longer has."
        )
    return replace(wider, added=Added(entities, details, wanted[is_lacking]).joined(data.added))


def _fill_details(graph: KnowledgeGraph, old: KnowledgeGraph, sources: Tensor) -> Tensor:
    """In place. Gives the entities that lacked something, features included."""
    nodes, stored = graph[ENTITY], old[ENTITY]
    rows = graph.entities.positions(old.entities.ids[at] for at in sources.tolist())
    rows, sources = rows[rows >= 0], sources[rows >= 0]
    lacked = torch.zeros(len(rows), dtype=torch.bool)
    for at, (row, source) in enumerate(zip(rows.tolist(), sources.tolist(), strict=True)):
        if stored.texts[source] and not nodes.texts[row]:
            nodes.texts[row], lacked[at] = stored.texts[source], True
            graph.entities.names[row] = old.entities.names[source]
        if stored.types[source] and not nodes.types[row]:
            nodes.types[row], lacked[at] = stored.types[source], True
    for column, name in enumerate(graph.number_names):
        if name in old.number_names:
            values = stored.numbers[sources, old.number_names.index(name)]
            gaps = nodes.numbers[rows, column].isnan() & ~values.isnan()
            nodes.numbers[rows[gaps], column] = values[gaps]
            lacked |= gaps
    has_file = torch.tensor([bool(nodes.pictures[row]) for row in rows.tolist()], dtype=torch.bool)
    lacked |= _lacks(graph, rows, old, sources, "image") & ~has_file
    return rows[lacked | _lacks(graph, rows, old, sources, "vector")]


def carry_features(
    graph: KnowledgeGraph, old: KnowledgeGraph, rows: Tensor, alike: Collection[str]
) -> None:
    """Give entities, in place, the features and thumbnails that they have only in `old`.

    A run stores no picture file, so nothing else is left of it.

    Args:
        graph: The encoded graph of the new training.
        old: The earlier run's graph.
        rows: [k] entities of `graph`.
        alike: The modalities that both graphs have encoded the same way.
    """
    nodes, stored = graph[ENTITY], old[ENTITY]
    sources = old.entities.positions(graph.entities.ids[at] for at in rows.tolist())
    rows, sources = rows[sources >= 0], sources[sources >= 0]
    for modality in encoded_modalities(graph):
        gaps = _lacks(graph, rows, old, sources, modality)
        if not gaps.any():
            continue
        names = [name for name in attributes_of(modality) if name in nodes]
        if modality not in alike or any(
            name not in stored or stored[name].shape[1:] != nodes[name].shape[1:] for name in names
        ):
            note(
                f"Going on without the {modality} features of "
                f"{counted(int(gaps.sum()), 'added entity', 'added entities')}: they were encoded "
                "under other settings. Put what they were made from into the data."
            )
            continue
        for name in names:
            nodes[name][rows[gaps]] = stored[name][sources[gaps]].to(nodes[name])
        if modality == "image":
            for row, source in zip(rows[gaps].tolist(), sources[gaps].tolist(), strict=True):
                nodes.thumbnails[row] = stored.thumbnails[source]


def _lacks(
    graph: KnowledgeGraph, rows: Tensor, old: KnowledgeGraph, sources: Tensor, modality: str
) -> Tensor:
    """For each of `rows`, whether it has no such features though its source in `old` has."""
    now, before = (
        own[ENTITY].get(f"has_{modality}", torch.zeros(len(own.entities), dtype=torch.bool)).cpu()
        for own in (graph, old)
    )
    return before[sources] & ~now[rows]
