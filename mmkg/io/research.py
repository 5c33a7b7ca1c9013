"""The layouts in which research data sets are published."""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from mmkg.errors import InputError, first_line
from mmkg.graph.vocabulary import canonical
from mmkg.io.delimited import lines_of
from mmkg.io.fact_list import FactList
from mmkg.io.numbers import parse_number
from mmkg.io.options import ReadOptions
from mmkg.io.source import Source
from mmkg.io.tables import Table, read_table

RESEARCH_FILES = (
    *("entity2text.txt", "entity2textlong.txt", "relation2text.txt", "entity2wikidata.json"),
    *(f"{part}2id.txt" for part in ("entity", "relation", "train", "valid", "test")),
)
NUMERIC_LITERALS = ("numericaltriples.txt", "numerical_literals.txt")


def is_openke(folder: Path) -> bool:
    return (folder / "train2id.txt").is_file()


def read_openke(folder: Path, source: Source) -> None:
    """Files that open with a count, and give facts as the numbers of head, tail and relation."""

    def rows(name: str, width: int) -> list[tuple[str, list[str]]]:
        path = folder / name
        text = source.reader.read(path)
        lines = [(n, line.strip()) for n, line in enumerate(lines_of(text), 1) if line.strip()]
        if not lines or lines[0][1] != str(len(lines) - 1):
            raise InputError(
                f"{path}, line 1: it should give the number of rows that follow, "
                f"{max(len(lines) - 1, 0)}. Is the file cut short?"
            )
        split = [(f"{path}, line {n}", line.rsplit(maxsplit=width - 1)) for n, line in lines[1:]]
        for place, cells in split:
            if len(cells) != width:
                raise InputError(f"{place}: the row has {len(cells)} fields, not {width}.")
        return split

    def ids_by_number(name: str) -> dict[str, str]:
        ids: dict[str, str] = {}
        for place, (id_, number) in rows(name, 2):
            if ids.setdefault(number, id_) != id_:
                raise InputError(f"{place}: the number {number} is given out twice.")
        return ids

    entities, relations = ids_by_number("entity2id.txt"), ids_by_number("relation2id.txt")
    source.listed_entities.update(entities.values())
    for split in ("train", "valid", "test"):
        if not (folder / f"{split}2id.txt").exists():
            continue
        facts = []
        for place, (head, tail, relation) in rows(f"{split}2id.txt", 3):
            try:
                facts.append((entities[head], relations[relation], entities[tail]))
            except KeyError as error:
                raise InputError(
                    f"{place}: entity2id.txt or relation2id.txt lacks the number {error}. "
                    "The order is head, tail, relation."
                ) from error
        source.facts[split] = FactList.of(facts)


def read_research_texts(folder: Path, source: Source, options: ReadOptions) -> None:
    """KG-BERT's text files and FB15k-237's Wikidata matches. They fill only what is empty."""

    files = {file.name.lower(): file for file in folder.iterdir()}

    def texts(name: str, ids: Callable[[], list[str]]) -> dict[str, str]:
        if name not in files:
            return {}
        table = read_table(files[name], options, source.reader, of_facts=False)
        pairs: dict[str, str] = {}
        for row in table.rows:
            id_, text = canonical(row.cells[0]), " ".join(" ".join(row.cells[1:]).split())
            if pairs.setdefault(id_, text) != text:
                raise table.error(row, f"{id_!r} already has another text. Keep one of them.")
        strangers = sorted(pairs.keys() - set(map(canonical, ids())))
        if pairs and len(strangers) == len(pairs):
            raise InputError(
                f"{files[name]}: no line starts with an id that the facts use. Each line should "
                "hold an id, a tab and a text."
            )
        source.warn_of(("line", "lines"), f"of {name} unused, for ids in no fact", strangers)
        return pairs

    names = texts("entity2text.txt", source.entity_ids)
    descriptions = texts("entity2textlong.txt", source.entity_ids)
    if _are_glosses(list(names.values())):
        parts = {id_: text.partition(", ") for id_, text in names.items()}
        names = {id_: word for id_, (word, _, _) in parts.items()}
        descriptions = {id_: gloss for id_, (_, _, gloss) in parts.items()} | descriptions
    descriptions = _wikidata_descriptions(folder, source) | descriptions

    for id_, name in names.items():
        source.entities[id_].name = source.entities[id_].name or name
    for id_, description in descriptions.items():
        source.entities[id_].description = source.entities[id_].description or description
    for id_, name in texts("relation2text.txt", source.relation_ids).items():
        source.relations[id_].name = source.relations[id_].name or name


def read_numeric_literals(table: Table, source: Source) -> None:
    """Rows of an id, an attribute and a number, as MMKG and LiteralE publish them."""
    known, values = set(map(canonical, source.entity_ids())), defaultdict(set)
    for row in table.rows:
        mark = "," if "," in row.cell(2) and "." not in row.cell(2) else "."
        number = parse_number(row.cell(2), table.decimal or mark) if len(row.cells) == 3 else None
        if number is None:
            raise table.error(row, "the row should hold an id, an attribute and a number.")
        values[canonical(row.cells[0]), canonical(row.cells[1])].add(number)
    for (id_, attribute), own in values.items():
        if id_ in known:
            source.entities[id_].numbers.setdefault(attribute, math.fsum(own) / len(own))
    strangers = sorted({id_ for id_, _ in values} - known)
    source.warn_of(("id", "ids"), f"of {Path(table.source).name} in no fact", strangers)


def _are_glosses(texts: list[str]) -> bool:
    """WordNet's files give `word, gloss` on every line; "Paris, Texas" is just a name."""
    gloss_words = sum(len(text.partition(", ")[2].split()) for text in texts)
    return all(", " in text for text in texts) and gloss_words > 4 * len(texts)


def _wikidata_descriptions(folder: Path, source: Source) -> dict[str, str]:
    path = folder / "entity2wikidata.json"
    if not path.exists():
        return {}
    try:
        matches = json.loads(source.reader.read(path))
        return {id_: str(match.get("description") or "") for id_, match in matches.items()}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} does not map ids to objects: {first_line(error)}.") from error
