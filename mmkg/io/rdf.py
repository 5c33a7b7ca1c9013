"""RDF in Turtle, N-Triples or XML. Nothing is fetched."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname
from xml.parsers import expat

from mmkg.errors import InputError, first_line
from mmkg.io import owl
from mmkg.io.columns import parse_number
from mmkg.io.export import IN_BRACKETS, OWN_IRI
from mmkg.io.literals import Literals
from mmkg.io.source import FactList, Source
from mmkg.io.text_files import format_of

RDF_FORMATS = (".nt", ".ttl", ".rdf", ".owl")
_PICTURE = re.compile(".*[/#:](depiction|img|image|thumbnail|P18)")
_NUMERIC_TYPE = r"(?i).*XMLSchema#(decimal|double|float|\w*(integer|int|long|short|byte))"


def read_rdf(path: Path, source: Source, held_out: bool) -> FactList:
    """The links between resources. Literals and depictions go into `source` as details."""
    try:
        import pyoxigraph as ox
    except ImportError as error:
        cure = "In mmkg's folder: pip install '.[rdf]'"
        raise InputError(f"{path}: reading RDF needs the `rdf` extra. {cure}") from error

    text, folder = source.reader.read(path), path.resolve().parent.as_uri() + "/"
    labelled = set(re.findall(r'(?:_:|nodeID=")([0-9a-f]+)', text))
    # A label holds within one file, so those of an addition must not meet the run's.
    anonymous, blank = dict[str, str](), f"_:{len(source.run_ids)}:" if source.run_ids else "_:"

    def id_of(term: Any) -> str:
        value = str(term.value)
        if isinstance(term, ox.NamedNode):
            # A relative IRI stays relative, so that ids do not depend on where the file lies.
            iri = f"<{value}>" if text.startswith(IN_BRACKETS) else value.removeprefix(folder)
            return unquote(value.removeprefix(OWN_IRI)) if value.startswith(OWN_IRI) else iri
        if value in labelled or not re.fullmatch("[0-9a-f]{16,}", value):
            return blank + value
        # The parser labels `[]` at random.
        return anonymous.setdefault(value, f"{blank}{path.name}:{len(anonymous)}")

    links, values, literals = [], [], Literals(str(path), held_out)
    for quad in _statements(ox, path, text, folder, source):
        subject, predicate, value = id_of(quad.subject), quad.predicate.value, quad.object
        is_picture = _PICTURE.fullmatch(predicate) and not predicate.startswith(OWN_IRI)
        if isinstance(value, ox.Triple) or (held_out and is_picture):
            literals.unused += 1
        elif is_picture and not isinstance(value, ox.BlankNode):
            is_file = value.value.startswith("file:")
            address = url2pathname(urlsplit(value.value).path) if is_file else value.value
            source.entities[subject].pictures.update(source.pictures.named_in(address, str(path)))
        elif isinstance(value, ox.Literal):
            is_number = re.fullmatch(_NUMERIC_TYPE, value.datatype.value)
            given = parse_number(value.value.strip(), ".") if is_number else value.value
            values.append((subject, id_of(quad.predicate), given, value.language or ""))
        else:
            links.append((subject, id_of(quad.predicate), id_of(value)))

    ontology = owl.Ontology(links, values)
    for statement in (own for own in values if own[0] not in ontology.syntax):
        literals.add(*statement)
    literals.unused += ontology.unused
    literals.write_to(source)
    source.described = (source.described | ontology.declared) - ontology.properties
    label = [True] * len(ontology.true) + [False] * len(ontology.false)
    return FactList.of(ontology.true + ontology.false, label=label)


def _statements(ox: Any, path: Path, text: str, base: str, source: Source) -> Iterator[Any]:
    lines = text.split("\n")

    def refusal(line: int | None, cause: str) -> InputError:
        shown = f", line {line} ({lines[min(line, len(lines)) - 1][:80]!r})" if line else ""
        return InputError(f"{path}{shown}: not RDF: {re.sub('^Parser error.*?: ', '', cause)}.")

    if format_of(path) == ".nt":
        # Each line stands alone, so a rare bad one costs nothing else. Turtle allows relative IRIs.
        bad = {}
        for line, statement in enumerate(lines, 1):
            try:
                yield from list(ox.parse(statement, ox.RdfFormat.TURTLE, base_iri=base))
            except SyntaxError as error:
                bad[line] = refusal(line, error.msg)
        if 100 * len(bad) > len(lines):
            raise bad[min(bad)]
        source.warn_of("statement", f"of {path.name} left out, being no RDF, at line", list(bad))
        return
    try:
        if is_xml := re.match(r"\s*<(\?xml|!|\w*:?(RDF|Ontology)\s)", text):
            # The RDF parser takes a file that was cut short, and sets no limit on entities.
            expat.ParserCreate().Parse(text, True)
            if not re.search(r"<(\w+:)?RDF\s", text):
                raise InputError(f"{path} is not RDF/XML. Save it as that, or as Turtle.")
            text = re.sub(r"^<\?xml.*?\?>", "", text)
        form = ox.RdfFormat.RDF_XML if is_xml else ox.RdfFormat.TURTLE
        yield from ox.parse(text, form, base_iri=base)
    except (SyntaxError, expat.ExpatError) as error:
        raise refusal(error.lineno, getattr(error, "msg", first_line(error))) from error
