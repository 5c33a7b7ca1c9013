"""Statements whose value is a text or a number. They are details of an entity, and no facts."""

import math
import re
from collections import defaultdict
from pathlib import Path

from mmkg.io.source import Source
from mmkg.runtime.console import counted

TAGGED = r"[\"'](.*)[\"']@([a-zA-Z]{2,3}(?:-\w+)*)"
# Predicates are known by the last part of their IRI, which RDFS, SKOS, FOAF, Dublin Core and
# schema.org largely share. The first that an entity has is used. OBO's definition has a number.
_TEXTS = {
    "name": ("label", "prefLabel", "name", "title"),
    "description": ("IAO_0000115", "comment", "description", "definition", "abstract"),
}


class Literals:
    """Those of one file. A held-out file's may not reach a model, so they are only counted."""

    def __init__(self, file: str, held_out: bool = False) -> None:
        self.name, self.held_out, self.unused = Path(file).name, held_out, 0
        self.texts: dict[tuple[str, str], list[tuple[int, int, str]]] = defaultdict(list)
        self.numbers: dict[tuple[str, str], set[float]] = defaultdict(set)

    def add(self, id_: str, predicate: str, value: str | float, language: str = "") -> None:
        last_part = re.split("[/#:]", predicate)[-1]
        roles = [role for role, names in _TEXTS.items() if last_part in names]
        if self.held_out or not (roles if isinstance(value, str) else math.isfinite(value)):
            self.unused += 1
        elif isinstance(value, str):
            is_foreign = language.split("-")[0] not in ("", "en")
            place = _TEXTS[roles[0]].index(last_part)
            self.texts[id_, roles[0]].append((is_foreign, place, " ".join(value.split())))
        else:
            self.numbers[id_, predicate].add(value)

    def write_to(self, source: Source, makes_entities: bool = True) -> None:
        for (id_, role), choices in self.texts.items():
            setattr(source.entities[id_], role, min(choices)[2])
            setattr(source.relations[id_], role, min(choices)[2])
        for (id_, predicate), values in self.numbers.items():
            source.entities[id_].numbers.setdefault(predicate, math.fsum(values) / len(values))
        source.described |= {id_ for id_, _ in (*self.texts, *self.numbers) if makes_entities}
        why = "a held-out file gives only links" if self.held_out else "no link, text or number"
        warning = f"{self.name}: left {counted(self.unused, 'statement')} unused: {why}."
        source.warnings += [warning] if self.unused else []
