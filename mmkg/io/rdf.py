"""N-Triples and Turtle. Nothing is fetched."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mmkg.console import counted
from mmkg.errors import InputError, first_line
from mmkg.io.fact_list import FactList
from mmkg.io.picture_files import PictureFinder
from mmkg.io.source import Source
from mmkg.io.text_files import format_of

RDF_FORMATS = (".nt", ".ttl")
# Predicates are known by the last part of their IRI, which RDFS, SKOS, FOAF, Dublin Core and
# schema.org largely share. The first that an entity has is used.
_TEXT_PREDICATES = {
    "name": ("label", "prefLabel", "name", "title"),
    "description": ("comment", "description", "definition", "abstract"),
}
_PICTURE_PREDICATES = ("depiction", "img", "image", "thumbnail", "P18")
_NUMERIC_TYPE = re.compile(
    r"http://www\.w3\.org/2001/XMLSchema#(decimal|double|float|\w*(integer|int|long|short|byte))",
    re.IGNORECASE,
)


def read_rdf(
    path: Path, source: Source, pictures: PictureFinder, held_out: bool = False
) -> FactList:
    """The links between resources. Literals and depictions go into `source` as details, except
    those of a held-out file, which may not reach a model."""
    try:
        import pyoxigraph
    except ImportError as error:
        raise InputError(
            f"{path}: reading RDF needs the `rdf` extra. In mmkg's folder: pip install '.[rdf]'"
        ) from error

    text = source.reader.read(path)
    folder = path.resolve().parent.as_uri() + "/"
    labelled = set(re.findall(r"_:([0-9a-f]+)", text))
    anonymous: dict[str, str] = {}

    def id_of(term: Any) -> str:
        if not isinstance(term, pyoxigraph.BlankNode):
            # A relative IRI stays relative, so that ids do not depend on where the file lies.
            return str(term.value).removeprefix(folder)
        if term.value in labelled or not re.fullmatch("[0-9a-f]{16,}", term.value):
            return f"_:{term.value}"
        # The parser labels `[]` at random.
        return anonymous.setdefault(term.value, f"_:{path.name}:{len(anonymous)}")

    facts, literals, unused = [], _Literals(), 0
    try:
        # N-Triples is a subset of Turtle.
        for quad in pyoxigraph.parse(text, pyoxigraph.RdfFormat.TURTLE, base_iri=folder):
            subject, predicate, value = id_of(quad.subject), id_of(quad.predicate), quad.object
            is_literal = isinstance(value, pyoxigraph.Literal)
            has_address = is_literal or isinstance(value, pyoxigraph.NamedNode)
            is_picture = has_address and _last_part(predicate) in _PICTURE_PREDICATES
            if isinstance(value, pyoxigraph.Triple) or (held_out and (is_literal or is_picture)):
                unused += 1
            elif is_picture:
                found = pictures.named_in(_as_path(value.value), str(path))
                source.entities[subject].pictures.update(found)
            elif is_literal:
                unused += not literals.add(subject, predicate, value)
            else:
                facts.append((subject, predicate, id_of(value)))
    except SyntaxError as error:
        kind = "Turtle" if format_of(path) == ".ttl" else "N-Triples"
        raise InputError(
            f"{path}, line {error.lineno}: not {kind}: {first_line(error)}."
        ) from error

    literals.write_to(source)
    if unused:
        why = (
            "a held-out file gives only links; the rest belongs in the train or entities file"
            if held_out
            else "the value is neither a resource, a label, a comment, a picture nor a number"
        )
        source.warnings.append(f"{path.name}: left {counted(unused, 'statement')} unused: {why}.")
    return FactList.of(facts)


class _Literals:
    def __init__(self) -> None:
        self.texts: dict[tuple[str, str], list[tuple[int, int, str]]] = defaultdict(list)
        self.numbers: dict[tuple[str, str], set[float]] = defaultdict(set)

    def add(self, subject: str, predicate: str, literal: Any) -> bool:
        """Whether the literal is of any use."""
        for role, predicates in _TEXT_PREDICATES.items():
            if (name := _last_part(predicate)) in predicates:
                foreign = (literal.language or "en").split("-")[0] != "en"
                text = " ".join(literal.value.split())
                self.texts[subject, role].append((foreign, predicates.index(name), text))
                return True
        if not _NUMERIC_TYPE.fullmatch(literal.datatype.value):
            return False
        try:
            number = float(literal.value)
        except ValueError:
            return False
        if math.isfinite(number):
            self.numbers[subject, predicate].add(number)
        return math.isfinite(number)

    def write_to(self, source: Source) -> None:
        for (subject, role), choices in self.texts.items():
            setattr(source.entities[subject], role, min(choices)[2])
            setattr(source.relations[subject], role, min(choices)[2])
        for (subject, predicate), values in self.numbers.items():
            source.entities[subject].numbers[predicate] = math.fsum(values) / len(values)
        source.described |= {subject for subject, _ in (*self.texts, *self.numbers)}


def _last_part(iri: str) -> str:
    return re.split("[/#]", iri)[-1]


def _as_path(iri: str) -> str:
    return url2pathname(urlsplit(iri).path) if iri.startswith("file:") else iri
