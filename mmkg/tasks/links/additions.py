"""Reading new entities and facts for a graph that exists."""

from dataclasses import dataclass

from mmkg.errors import InputError
from mmkg.graph.facts import Facts, no_facts
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, build_graph
from mmkg.graph.repeats import without_repeats
from mmkg.graph.vocabulary import Vocabulary, canonical, loose
from mmkg.io.names import plain
from mmkg.io.source import Details, Source
from mmkg.runtime.console import a_few


@dataclass(frozen=True)
class Additions:
    newcomers: KnowledgeGraph
    """The new entities, without edges."""
    facts: dict[str, Facts]
    """By split. The new entities are numbered after the old."""
    entities: Vocabulary
    """The old entities, then the new."""


def no_additions(graph: KnowledgeGraph) -> Additions:
    newcomers = build_graph(Vocabulary([]), graph.relations, no_facts())
    newcomers[ENTITY].numbers = graph[ENTITY].numbers[:0]
    return Additions(newcomers, {}, graph.entities)


def read_additions(source: Source, path: str, graph: KnowledgeGraph) -> Additions:
    """Facts in `triples` are all taken in: none is held out."""
    meant = _resolve(source, graph)
    new_ids = [id_ for id_ in source.entity_ids() if id_ not in graph.entities]
    told = (
        id_ for id_, own in source.entities.items() if own.vector is not None or own != Details()
    )
    retold = sorted(id_ for id_ in told if meant.get(id_, id_) in graph.entities)
    source.warn_of("id", "in the run already, whose details stay", retold)
    trained = {canonical(graph.relations.ids[at]) for at in graph.facts[:, 1].unique()}
    if unknown := [id_ for id_ in source.relation_ids() if canonical(id_) not in trained]:
        raise InputError(
            f"{path} has relations that the run has not learned: {a_few(unknown)}. Spell them as "
            "its data does, or learn them with `mmkg train --from`."
        )
    if not new_ids and not any(source.facts.values()):
        raise InputError(f"{path} holds no new entity and no fact.")
    whole = build_graph(Vocabulary([*graph.entities.ids, *new_ids]), graph.relations, no_facts())
    facts = {s: own.numbered(whole.entities, whole.relations) for s, own in source.facts.items()}

    columns = graph.number_names
    spellings = {plain(canonical(name)): name for name in columns}
    spellings |= {name: name for name in columns}
    for details in source.entities.values():
        details.numbers = {
            spellings.get(name) or spellings.get(plain(canonical(name)), name): number
            for name, number in details.numbers.items()
        }
    given = {name for id_ in new_ids for name in source.entities[id_].numbers}
    source.warn_of("numeric column", "that the run does not know", sorted(given - set(columns)))
    newcomers = source.graph_of(new_ids, graph.relations)
    entities = Vocabulary(whole.entities.ids, graph.entities.names + newcomers.entities.names)
    return Additions(newcomers, without_repeats(facts, whole, source.warnings), entities)


def _resolve(source: Source, graph: KnowledgeGraph) -> dict[str, str]:
    """Gives each name or other spelling the id that it has in `predict`, and returns these."""
    meant = {}
    for id_ in sorted(source.listed | source.described):
        if id_ not in graph.entities and (at := graph.entities.find(id_, "entity")) is not None:
            name, known = source.entities[id_].name, graph.entities.ids[at]
            if not name or loose(name) in map(loose, (known, graph.entities.names[at])):
                meant[id_] = known
            elif "id" not in source.options.asked.values():
                raise InputError(
                    f"{id_!r} ({name}) may be the run's {known!r} ({graph.entities.names[at]}), "
                    "or something new. Write the run's id; or, if it is new, name the column of "
                    "ids with --role COLUMN=id."
                )
    source.listed -= meant.keys()
    source.described -= meant.keys()
    listed = (id_ for id_ in source.listed | source.described if id_ not in graph.entities)
    new = source.entities.vocabulary(sorted(listed))
    entities = Vocabulary(graph.entities.ids + new.ids, graph.entities.names + new.names)
    for words, kind, used, columns in (
        (entities, "entity", source.entity_ids(), (0, 2)),
        (graph.relations, "relation", source.relation_ids(), (1,)),
    ):
        places = {id_: words.find(id_, kind) for id_ in used if id_ not in words}
        found = {id_: words.ids[at] for id_, at in places.items() if at is not None}
        source.rename(found, *columns)
        meant |= found
    source.warn_of("name", "taken for a known id", [f"{a} for {b}" for a, b in meant.items()])
    return meant
