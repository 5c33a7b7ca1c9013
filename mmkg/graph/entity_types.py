"""The types that the data gives its entities."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mmkg.errors import InputError, did_you_mean
from mmkg.graph.knowledge_graph import ENTITY, KnowledgeGraph, facts_of
from mmkg.graph.vocabulary import loose
from mmkg.runtime.console import a_few

RDF_TYPE = ("http://www.w3.org/1999/02/22-rdf-syntax-ns#type", "rdf:type")


def types_of(graph: KnowledgeGraph) -> list[tuple[str, ...]]:
    """Each entity's. A user may have given one type as a plain string."""
    return [
        (own,) * bool(own) if isinstance(own, str) else tuple(own) for own in graph[ENTITY].types
    ]


def of_types(graph: KnowledgeGraph, wanted: str | Iterable[str] | None) -> Tensor:
    """A mask of the entities that have any of these types; of all for None. The tail of a training
    fact under `rdf:type` is a type too, by id or by name."""
    mask = torch.full((len(graph.entities),), wanted is None)
    if wanted is None:
        return mask
    typed = [(at, name) for at, own in enumerate(types_of(graph)) for name in own]
    stating = [at for at, id_ in enumerate(graph.relations.ids) if loose(id_) in RDF_TYPE]
    facts = facts_of(graph)
    for head, _, tail in facts[torch.isin(facts[:, 1], torch.tensor(stating))].tolist():
        typed += (head, graph.entities.ids[tail]), (head, graph.entities.names[tail])
    names = sorted({name for _, name in typed})
    if not names:
        raise InputError(
            "No entity has a type. Give them one in a column `type` of entities.csv. If that holds "
            "numbers, train with --role type=type."
        )
    for one in [wanted] if isinstance(wanted, str) else wanted:
        if not (alike := {name for name in names if loose(name) == loose(str(one))}):
            hint = did_you_mean(str(one), names) or f" The types are: {a_few(names, 12)}."
            raise InputError(f"There is no type {one!r}.{hint}")
        mask[[at for at, name in typed if name in alike]] = True
    return mask
