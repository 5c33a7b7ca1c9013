"""What OWL says with several statements, as plain facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

Fact = tuple[str, str, str]
OWL = "http://www.w3.org/2002/07/owl#"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
SUBCLASS = f"{RDFS}subClassOf"
_TYPES = (RDF, RDFS, "http://www.w3.org/2001/XMLSchema#")
_FILLERS = ("someValuesFrom", "hasValue", "allValuesFrom", "onClass")
_NEGATION = ("sourceIndividual", "assertionProperty", "targetIndividual")


class Ontology:
    """A restriction is one link, and a declaration none. Other RDF passes through as it is."""

    def __init__(self, links: Sequence[Fact], values: Sequence[tuple[Any, ...]]) -> None:
        self.true: list[Fact] = []
        self.declared: set[str] = set()
        self.properties: set[str] = set()
        self.syntax: dict[str, dict[str, Any]] = defaultdict(dict)
        """What is said in the words of OWL about the nodes that only hold its syntax together."""
        self.unused = 0
        # Of a literal it only matters whether it is 0, as a cardinality.
        numbers = ((s, p, 0 if v in (0, "0") else None) for s, p, v, _ in values)
        for subject, predicate, value in (*links, *numbers):
            is_listed = predicate in (f"{RDF}first", f"{RDF}rest")
            if subject.startswith("_:") and (predicate.startswith(OWL) or is_listed):
                self.syntax[subject][predicate.partition("#")[2]] = value
            elif predicate == f"{RDF}type" and value in (f"{OWL}Ontology", f"{OWL}Axiom"):
                self.syntax.setdefault(subject, {})
        negations = (own for own in self.syntax.values() if own.keys() >= {*_NEGATION})
        self.false: list[Any] = [tuple(map(own.get, _NEGATION)) for own in negations]
        for subject, predicate, value in (own for own in links if own[0] not in self.syntax):
            if predicate == f"{RDF}type" and value.startswith((OWL, RDFS, f"{RDF}Property")):
                is_property = value.endswith(("Property", "Datatype"))
                (self.properties if is_property else self.declared).add(subject)
            elif value in self.syntax:
                relation = SUBCLASS if predicate == f"{OWL}equivalentClass" else predicate
                is_member = relation in (SUBCLASS, f"{RDF}type")
                found = list(self._links(subject, relation, value, set())) if is_member else []
                self.true += found
                self.unused += not found
            else:
                self.true.append((subject, predicate, value))

    def _links(self, subject: str, relation: str, node: Any, seen: set[str]) -> Iterator[Fact]:
        """What follows for every member of a class expression. A union says nothing of each."""
        if node not in self.syntax:
            yield from [(subject, relation, node)] if node and not node.startswith(_TYPES) else []
        elif node not in seen and len(seen) < 200:
            about = self.syntax[node]
            seen.add(node)
            filler = next((about[key] for key in _FILLERS if key in about), None)
            is_bound = any(k.startswith("max") or v == 0 for k, v in about.items())
            if "onProperty" not in about:
                for key in ("intersectionOf", "first", "rest"):
                    yield from self._links(subject, relation, about.get(key), seen)
            elif not is_bound and about["onProperty"] not in self.syntax:
                yield from self._links(subject, about["onProperty"], filler, seen)
