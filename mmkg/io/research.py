"""The files in which research data sets are published. Their layouts fix their columns."""

import json
from collections.abc import Callable
from pathlib import Path

from mmkg.errors import InputError, first_line
from mmkg.graph.vocabulary import canonical
from mmkg.io.formats import read_table
from mmkg.io.literals import Literals
from mmkg.io.numbers import parse_number
from mmkg.io.source import FactList, Source

RESEARCH_FILES = (
    *("entity2text.txt", "entity2textlong.txt", "relation2text.txt", "entity2wikidata.json"),
    *(f"{part}2id.txt" for part in ("entity", "relation", "train", "valid", "test")),
)
NUMERIC_LITERALS = ("numericaltriples.txt", "numerical_literals.txt")


def read_openke(folder: Path, source: Source) -> None:
    """Files that open with a count, and give facts as the numbers of head, tail and relation."""

    def rows(name: str, width: int) -> list[list[str]]:
        count, *lines = source.reader.read(folder / name).strip().split("\n")
        found = [line.strip().rsplit(maxsplit=width - 1) for line in lines if line.strip()]
        if count.strip() != str(len(found)):
            raise InputError(
                f"{folder / name}, line 1: it should give the number of rows that follow, "
                f"{len(found)}. Is the file cut short?"
            )
        for line, cells in enumerate(found, 2):
            if len(cells) != width:
                raise InputError(f"{folder / name}, line {line}: {len(cells)} fields, not {width}.")
        return found

    def ids_by_number(name: str) -> dict[str, str]:
        ids: dict[str, str] = {}
        for id_, number in rows(name, 2):
            if ids.setdefault(number, id_) != id_:
                raise InputError(f"{folder / name}: the number {number} is given out twice.")
        return ids

    entities, relations = ids_by_number("entity2id.txt"), ids_by_number("relation2id.txt")
    source.listed.update(entities.values())
    for split in ("train", "valid", "test"):
        if (file := folder / f"{split}2id.txt").exists():
            facts = []
            try:
                for head, tail, relation in rows(file.name, 3):
                    facts.append((entities[head], relations[relation], entities[tail]))
            except KeyError as error:
                raise InputError(
                    f"{file}, line {len(facts) + 2}: entity2id.txt or relation2id.txt lacks the "
                    f"number {error}. The order is head, tail, relation."
                ) from error
            source.facts[split] = FactList.of(facts)


def read_texts(folder: Path, source: Source) -> None:
    """KG-BERT's text files and FB15k-237's Wikidata matches. They fill only what is empty."""
    files = {file.name.lower(): file for file in folder.iterdir()}

    def texts(name: str, ids: Callable[[], list[str]]) -> dict[str, str]:
        if name not in files:
            return {}
        table, pairs = (
            read_table(files[name], source.options, source.reader, False),
            dict[str, str](),
        )
        for at, (id_, *cells) in enumerate(table.rows()):
            text = " ".join(" ".join(cells).split())
            if pairs.setdefault(canonical(id_), text) != text:
                raise table.error(at, f"{id_!r} already has another text. Keep one of them.")
        strangers = sorted(pairs.keys() - set(map(canonical, ids())))
        if pairs and len(strangers) == len(pairs):
            raise InputError(
                f"{files[name]}: no line starts with an id that the facts use. Each line should "
                "hold an id, a tab and a text."
            )
        source.warn_of("line", f"of {name} unused, for ids in no fact", strangers)
        return pairs

    names = texts("entity2text.txt", source.entity_ids)
    descriptions = texts("entity2textlong.txt", source.entity_ids)
    # WordNet's files give `word, gloss` on every line; "Paris, Texas" is just a name.
    parts = {id_: text.partition(", ") for id_, text in names.items()}
    gloss_words = [len(gloss.split()) for _, _, gloss in parts.values()]
    if all(gloss_words) and sum(gloss_words) > 4 * len(parts):
        names = {id_: word for id_, (word, _, _) in parts.items()}
        descriptions = {id_: gloss for id_, (_, _, gloss) in parts.items()} | descriptions
    if file := files.get("entity2wikidata.json"):
        try:
            found = json.loads(source.reader.read(file)).items()
            descriptions = {
                id_: str(own.get("description") or "") for id_, own in found
            } | descriptions
        except (ValueError, AttributeError) as error:
            raise InputError(f"{file} does not map ids to objects: {first_line(error)}.") from error
    for id_, name in names.items():
        source.entities[id_].name = source.entities[id_].name or name
    for id_, description in descriptions.items():
        source.entities[id_].description = source.entities[id_].description or description
    for id_, name in texts("relation2text.txt", source.relation_ids).items():
        source.relations[id_].name = source.relations[id_].name or name


def read_numeric_literals(file: Path, source: Source) -> None:
    """Rows of an id, an attribute and a number, as MMKG and LiteralE publish them."""
    table, literals = read_table(file, source.options, source.reader, False), Literals(str(file))
    for at, row in enumerate(table.rows()):
        if (number := parse_number(row[2]) if len(row) > 2 and not any(row[3:]) else None) is None:
            raise table.error(at, "the row should hold an id, an attribute and a number.")
        literals.add(canonical(row[0]), canonical(row[1]), number)
    literals.write_to(source, makes_entities=False)
    strangers = {id_ for id_, _ in literals.numbers} - set(map(canonical, source.entity_ids()))
    source.warn_of("id", f"of {file.name} in no fact", sorted(strangers))
