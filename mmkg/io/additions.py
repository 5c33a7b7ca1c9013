"""Reading new entities and facts for a graph that exists."""

from dataclasses import dataclass
from pathlib import Path

from torch_geometric.data import HeteroData

from mmkg.console import a_few
from mmkg.errors import InputError
from mmkg.graph.facts import Facts, no_facts
from mmkg.graph.mkg import build_graph, count_query_relations
from mmkg.graph.repeats import without_repeats
from mmkg.graph.vocabulary import Vocabulary, canonical
from mmkg.io.columns import plain
from mmkg.io.folder import read_source
from mmkg.io.options import ReadOptions
from mmkg.io.source import Details, vocabulary


@dataclass(frozen=True)
class Additions:
    newcomers: HeteroData
    """The new entities, without edges."""
    facts: dict[str, Facts]
    """By split. The new entities are numbered after the old."""
    warnings: list[str]


def read_additions(path: Path, options: ReadOptions, graph: HeteroData) -> Additions:
    """Facts in `triples` are all taken in: none is held out."""
    source = read_source(path, options, beside=graph.entities.ids)
    new_ids = [id_ for id_ in source.entity_ids() if id_ not in graph.entities]
    retold = [
        id_
        for id_, details in source.entities.items()
        if id_ in graph.entities and (details != Details() or details.vector is not None)
    ]
    source.warn_of(("entity", "entities"), "in the run already, whose details stay", sorted(retold))

    trained = set(map(canonical, graph.relations.ids[: count_query_relations(graph) // 2]))
    if unknown := [id_ for id_ in source.relation_ids() if canonical(id_) not in trained]:
        raise InputError(
            f"{path} has relations that the run has not learned: {a_few(unknown)}. Spell them as "
            "its data does, or learn them with `mmkg train --from`."
        )
    entities = Vocabulary([*graph.entities.ids, *new_ids])
    facts = {split: source.numbered(split, entities, graph.relations) for split in source.facts}
    facts = without_repeats(
        facts, build_graph(entities, graph.relations, no_facts()), source.warnings
    )
    if not new_ids and not any(map(len, facts.values())):
        raise InputError(f"{path} holds no new entity and no fact.")

    spellings = {plain(canonical(name)): name for name in graph.number_names}
    spellings |= {name: name for name in graph.number_names}
    for details in source.entities.values():
        details.numbers = {
            spellings.get(name) or spellings.get(plain(canonical(name)), name): number
            for name, number in details.numbers.items()
        }
    newcomers = source.graph_of(
        vocabulary(new_ids, source.entities), graph.relations, no_facts(), graph.number_names
    )
    given = {name for id_ in new_ids for name in source.entities.peek(id_).numbers}
    unused = sorted(given - set(graph.number_names))
    source.warn_of(("numeric column", "numeric columns"), "that the run does not know", unused)
    return Additions(newcomers, facts, source.warnings)
