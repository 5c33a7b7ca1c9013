"""The files in which research data sets are published. Their layouts fix their columns."""

import json
import math
import re
from collections.abc import Callable
from pathlib import Path

from mmkg.errors import InputError, first_line
from mmkg.graph.dataset import SPLITS
from mmkg.graph.vocabulary import canonical
from mmkg.io.columns import parse_number
from mmkg.io.formats import read_table
from mmkg.io.literals import Literals
from mmkg.io.source import FactList, Source

_LITERALS = r"(?i:(?!licen|readme|\.|~\$).*(numericaltriples|numerical_literals)\.txt)"
_TEXTS = r"(entity2text(long)?|relation2text)\.txt|entity2wikidata\.json"
FILES = rf"{_LITERALS}|(?i:{_TEXTS}|(entity|relation|train|valid|test)2id\.txt)"


def read_openke(folder: Path, source: Source) -> None:
    """Files that open with a count, and give facts as the numbers of head, tail and relation."""

    def rows(name: str, width: int) -> list[list[str]]:
        count, *lines = source.reader.read(folder / name).strip().split("\n")
        found = [line.strip().rsplit(maxsplit=width - 1) for line in lines if line.strip()]
        if count.strip() != str(len(found)):
            problem = f"it should count the {len(found)} rows that follow. Is the file cut short?"
            raise InputError(f"{folder / name}, line 1: {problem}")
        ids: dict[str, str] = {}
        for line, cells in enumerate(found, 2):
            if len(cells) != width:
                raise InputError(f"{folder / name}, line {line}: {len(cells)} fields, not {width}.")
            if width == 2 and ids.setdefault(cells[1], cells[0]) != cells[0]:
                raise InputError(f"{folder / name}: the number {cells[1]} is given out twice.")
        return found

    lists = (rows(f"{kind}2id.txt", 2) for kind in ("entity", "relation"))
    entities, relations = ({number: id_ for id_, number in own} for own in lists)
    source.listed.update(entities.values())
    for split in (own for own in SPLITS if (folder / f"{own}2id.txt").exists()):
        facts = []
        try:
            for head, tail, relation in rows(f"{split}2id.txt", 3):
                facts.append((entities[head], relations[relation], entities[tail]))
        except KeyError as error:
            problem = f"no id has the number {error}. The order is head, tail, relation."
            raise InputError(f"{folder}/{split}2id.txt, line {len(facts) + 2}: {problem}") from None
        source.facts[split] = FactList.of(facts)


def read_texts(folder: Path, source: Source) -> None:
    """KG-BERT's texts, FB15k-237's Wikidata matches and numeric literals. They only fill gaps."""
    files = {file.name.lower(): file for file in folder.iterdir()}

    def texts(name: str, ids: Callable[[], list[str]]) -> dict[str, str]:
        if name not in files:
            return {}
        table, pairs = read_table(files[name], source.options, source.reader), dict[str, str]()
        for at, (id_, *cells) in enumerate(table.rows()):
            if pairs.setdefault(canonical(id_), text := " ".join(" ".join(cells).split())) != text:
                raise table.error(at, f"{id_!r} already has another text. Keep one of them.")
        unused = sorted(pairs.keys() - {*map(canonical, ids() + source.run_ids)})
        if len(unused) == len(pairs) > 0:
            raise table.error(0, "no line starts with an id that the facts use, and then its text.")
        source.warn_of("line", f"of {name} unused, for ids in no fact", unused)
        return pairs

    names = texts("entity2text.txt", source.entity_ids)
    layers = [("description", texts("entity2textlong.txt", source.entity_ids))]
    # WordNet's files give `word, gloss` on every line; "Paris, Texas" is just a name.
    glosses = {id_: text.partition(", ")[2] for id_, text in names.items()}
    if all(glosses.values()) and len(" ".join(glosses.values()).split()) > 4 * len(names):
        names = {id_: text.partition(", ")[0] for id_, text in names.items()}
        layers.append(("description", glosses))
    if file := files.get("entity2wikidata.json"):
        try:
            found = json.loads(source.reader.read(file)).items()
            layers.append(("description", {k: str(v.get("description") or "") for k, v in found}))
        except (ValueError, AttributeError) as error:
            raise InputError(f"{file} does not map ids to objects: {first_line(error)}.") from error
    for field, layer in (("name", names), *layers):
        for id_, text in layer.items():
            setattr(details := source.entities[id_], field, getattr(details, field) or text)
    for id_, name in texts("relation2text.txt", source.relation_ids).items():
        source.relations[id_].name = source.relations[id_].name or name
    for name in sorted(filter(re.compile(_LITERALS).fullmatch, files)):
        _read_numeric_literals(files[name], source)


def _read_numeric_literals(file: Path, source: Source) -> None:
    """Rows of an id, an attribute and a number, as MMKG and LiteralE publish them."""
    table, literals = read_table(file, source.options, source.reader), Literals(str(file))
    for at, (id_, *cells) in enumerate(table.rows()):
        if len(cells) < 2 or any(cells[2:]) or math.isnan(number := parse_number(cells[1])):
            raise table.error(at, "the row should hold an id, an attribute and a number.")
        literals.add(canonical(id_), canonical(cells[0]), number)
    literals.write_to(source, makes_entities=False)
    ids = (id_ for id_, _ in literals.numbers)
    source.warn_of("id", f"of {file.name} in no fact", source.beyond(source.entity_ids(), ids))
