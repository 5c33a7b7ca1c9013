"""The sheets of `catalogue.py`: python benchmarks/catalogue_sheets.py FOLDER [SHEET ...]

They are made from $MMKG_DATA and the `demo` extra. Each is written to FOLDER/SHEET, unless it is
there already:

data/           catalogue.csv, and images/ named by id: all that `fill` is given
answers.csv     id, column and true value of each blanked cell
planted.csv     id, column, wrong value and true cell of each planted error
roles.json      which column is what, for the peers
"""

import csv
import json
import os
import random
import re
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

DATA = Path(os.environ["MMKG_DATA"])
SEPARATOR = "; "
BLANKED_SHARE = 0.15
PLANTED = 60
PLANTINGS = ("frequent", "uniform", "sets")
SEEDS = (0, 1, 2)
SMALL = (30, 100, 300)

Row = dict[str, str]


@dataclass(frozen=True)
class Sheet:
    roles: dict[str, str]
    rows: list[Row]
    pictures: dict[str, Path] = field(default_factory=dict)
    answers: list[Row] = field(default_factory=list)
    planted: list[Row] = field(default_factory=list)

    def columns(self, *roles: str) -> list[str]:
        return [column for column, role in self.roles.items() if role in roles]

    def known(self, *roles: str) -> list[tuple[int, str]]:
        """The row and column of each cell that has a value."""
        columns = self.columns(*roles)
        return [
            (at, column) for at, row in enumerate(self.rows) for column in columns if row[column]
        ]


def split(cell: str) -> list[str]:
    return cell.split(SEPARATOR) if cell else []


def read_rows(file: Path) -> list[Row]:
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


def _tab_separated(file: Path) -> list[list[str]]:
    return [line.split("\t") for line in file.read_text("utf-8").splitlines()]


def _given(name: str, roles: dict[str, str]) -> Sheet:
    folder = DATA / name
    pictures = {file.stem: file for file in sorted(folder.glob("data/images/*"))}
    rows, answers = read_rows(folder / "data/catalogue.csv"), read_rows(folder / "answers.csv")
    return Sheet(roles, rows, pictures, answers)


def devices() -> Sheet:
    roles = {"id": "id", "name": "name", "model": "text", "vendor": "link", "category": "link"}
    return _given("devices", roles | {"supports": "links", "works with": "links"})


def museum() -> Sheet:
    roles = {"id": "id", "title": "name", "medium": "text"}
    roles |= dict.fromkeys(("year", "width", "height"), "number") | {"acquired": "date"}
    roles |= {"creator": "links", "nationality": "links"}
    return _given("museum", roles | {"department": "link", "classification": "link"})


def _blanked(sheet: Sheet, cells: list[tuple[int, str]]) -> Sheet:
    rows, answers = [dict(row) for row in sheet.rows], []
    for at, column in sorted(cells):
        answers.append({"id": rows[at]["id"], "column": column, "value": rows[at][column]})
        rows[at][column] = ""
    return replace(sheet, rows=rows, answers=answers)


def _with_blanks(sheet: Sheet) -> Sheet:
    known = sheet.known("link", "links")
    return _blanked(sheet, random.Random(0).sample(known, round(BLANKED_SHARE * len(known))))


def _tails(dataset: str) -> dict[str, dict[str, list[str]]]:
    """By relation and head, from all splits."""
    tails: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for part in ("train", "dev", "test"):
        for head, relation, tail in _tab_separated(DATA / dataset / f"{part}.tsv"):
            tails[relation][head].append(tail)
    return tails


def _from_freebase(prefix: str, numbers: dict[str, str], links: dict[str, str]) -> Sheet:
    """Of the entities that have the first of the `links`, 2,000 at most."""
    folder, tails = DATA / "FB15k-237", _tails("FB15k-237")
    names = dict(_tab_separated(folder / "entity2text.txt"))
    wikidata = json.loads((folder / "entity2wikidata.json").read_text("utf-8"))
    literals = {
        (id_, kind.rstrip(">").rpartition(".")[2]): value
        for id_, kind, value in _tab_separated(folder / "FB15K_NumericalTriples.txt")
    }
    heads = sorted(tails[next(iter(links.values()))])
    rows = []
    for at, id_ in enumerate(random.Random(0).sample(heads, min(len(heads), 2000))):
        row = {"id": f"{prefix}{at:04}", "name": names[id_]}
        row["description"] = wikidata.get(id_, {}).get("description") or ""
        for column, kind in numbers.items():
            value = literals.get((id_, kind), "")
            # The file writes 17 May 1970 as 1970.0517, and drops zeros.
            row[column] = value.partition(".")[0] if "date" in kind else value
        for column, relation in links.items():
            row[column] = SEPARATOR.join(sorted({names[tail] for tail in tails[relation][id_]}))
        rows.append(row)
    roles = {"id": "id", "name": "name", "description": "text"} | dict.fromkeys(numbers, "number")
    for column in links:
        roles[column] = "links" if any(SEPARATOR in row[column] for row in rows) else "link"
    return _with_blanks(Sheet(roles, rows))


def films() -> Sheet:
    links = {column: f"/film/film/{column}" for column in ("genre", "language", "country")}
    links |= {"studio": "/film/film/production_companies", "composer": "/film/film/music"}
    return _from_freebase("f", {"year": "initial_release_date"}, links)


def people() -> Sheet:
    numbers = {"born": "date_of_birth", "died": "date_of_death", "height": "height_meters"}
    columns = ("profession", "nationality", "gender", "religion", "languages")
    return _from_freebase("p", numbers, {column: f"/people/person/{column}" for column in columns})


def words() -> Sheet:
    """2,000 of the words whose hypernym or domain has 40 members or more."""
    glosses = dict(_tab_separated(DATA / "WN18RR/entity2text.txt"))
    tails, cells = _tails("WN18RR"), defaultdict(dict)
    for column, relations in {
        "kind of": ("_hypernym", "_instance_hypernym"),
        "domain": ("_synset_domain_topic_of",),
    }.items():
        pairs = [
            (head, tail) for one in relations for head, own in tails[one].items() for tail in own
        ]
        members = Counter(tail for _, tail in pairs)
        for head, tail in pairs:
            if members[tail] >= 40:
                cells[head].setdefault(column, glosses[tail].partition(", ")[0])
    rows = []
    for at, id_ in enumerate(random.Random(0).sample(sorted(cells), 2000)):
        word, _, gloss = glosses[id_].partition(", ")
        row = {"id": f"w{at:04}", "word": word, "gloss": gloss, "kind of": "", "domain": ""}
        rows.append(row | cells[id_])
    roles = {"id": "id", "word": "name", "gloss": "text", "kind of": "link", "domain": "link"}
    return _with_blanks(Sheet(roles, rows))


@cache
def _emoji_graph() -> tempfile.TemporaryDirectory[str]:
    """Cached, so that its pictures last until the program ends."""
    from mmkg.datasets.emoji import write_emoji_graph

    scratch = tempfile.TemporaryDirectory()
    write_emoji_graph(Path(scratch.name))
    return scratch


def emoji() -> Sheet:
    folder, tails = Path(_emoji_graph().name), defaultdict(list)
    for fact in read_rows(folder / "triples.csv"):
        tails[fact["head"], fact["relation"]].append(fact["tail"].partition(":")[2])
    entities = [row for row in read_rows(folder / "entities.csv") if tails[row["id"], "kind"]]
    # In Unicode's order, neighbours share their kind.
    random.Random(0).shuffle(entities)
    rows, pictures = [], {}
    for at, entity in enumerate(entities):
        id_, (kind,) = f"e{at:04}", tails[entity["id"], "kind"]
        (group,), tags = tails[f"kind:{kind}", "group"], SEPARATOR.join(tails[entity["id"], "tag"])
        rows.append({"id": id_, "name": entity["name"], "kind": kind, "group": group, "tags": tags})
        if entity["image"]:
            pictures[id_] = folder / entity["image"]
    roles = {"id": "id", "name": "name", "kind": "link", "group": "link", "tags": "links"}
    return _with_blanks(Sheet(roles, rows, pictures))


def subset(sheet: Sheet, size: int) -> Sheet:
    kept = set(random.Random(0).sample([row["id"] for row in sheet.rows], size))
    rows = [row for row in sheet.rows if row["id"] in kept]
    return replace(sheet, rows=rows, answers=[cell for cell in sheet.answers if cell["id"] in kept])


def with_errors(sheet: Sheet, planting: str, seed: int) -> Sheet:
    """One value in each of 60 known cells gives way to another of its column.

    frequent: in columns of single values, drawn by frequency; uniform: each value as likely as
    another; sets: by frequency, in columns of sets too.
    """
    draw, rows, planted = random.Random(seed), [dict(row) for row in sheet.rows], []
    roles = ("link", "links") if planting == "sets" else ("link",)
    for at, column in sorted(draw.sample(sheet.known(*roles), PLANTED)):
        true, cell = rows[at][column], split(rows[at][column])
        others = [value for row in sheet.rows for value in split(row[column]) if value not in cell]
        wrong = draw.choice(sorted(set(others)) if planting == "uniform" else others)
        cell[draw.randrange(len(cell))] = wrong
        rows[at][column] = SEPARATOR.join(cell)
        planted.append({"id": rows[at]["id"], "column": column, "value": wrong, "true": true})
    return replace(sheet, rows=rows, planted=planted)


def shuffled_pictures(sheet: Sheet) -> Sheet:
    files = random.Random(0).sample(list(sheet.pictures.values()), len(sheet.pictures))
    return replace(sheet, pictures=dict(zip(sheet.pictures, files, strict=True)))


def no_pictures(sheet: Sheet) -> Sheet:
    return replace(sheet, pictures={})


def new_rows(sheet: Sheet, count: int | None = None) -> Sheet:
    """The last rows, by default 15%, have no link cell. They are drawn at random."""
    rows = {row["id"]: dict(row) for row in sheet.rows}
    new = random.Random(0).sample(list(rows), count or round(BLANKED_SHARE * len(rows)))
    # A new row is asked for all its cells, also those that were blank already.
    for answer in sheet.answers:
        if answer["id"] in new:
            rows[answer["id"]][answer["column"]] = answer["value"]
    moved = replace(sheet, rows=sorted(rows.values(), key=lambda row: row["id"] in new))
    first = len(rows) - len(new)
    return _blanked(moved, [cell for cell in moved.known("link", "links") if cell[0] >= first])


def last_week(sheet: Sheet) -> Sheet:
    """Without the 50 rows that `new_rows` adds."""
    return replace(sheet, rows=new_rows(sheet, 50).rows[:-50], answers=[])


def this_week_alone(sheet: Sheet) -> Sheet:
    whole = new_rows(sheet, 50)
    return replace(whole, rows=whole.rows[-50:])


def enlarged(sheet: Sheet, size: int) -> Sheet:
    """For time and memory only. A copy has other digits, a word more in each text, and a tenth of
    its link cells from other rows. Its picture is the same, since encoding is not what is timed."""
    draw, rows, pictures = random.Random(0), list(sheet.rows), dict(sheet.pictures)
    vocabulary = {
        column: sorted({word for row in sheet.rows for word in row[column].split()})
        for column in sheet.columns("name", "text")
    }
    for at in range(len(rows), size):
        source = sheet.rows[at % len(sheet.rows)]
        row = source | {"id": f"copy{at:06}"}
        for column, own in vocabulary.items():
            text = re.sub(r"\d", lambda _: str(draw.randrange(10)), row[column])
            row[column] = f"{text} {draw.choice(own)}".strip()
        for column in sheet.columns("link", "links"):
            if draw.random() < 0.1:
                row[column] = draw.choice(sheet.rows)[column]
        rows.append(row)
        if source["id"] in pictures:
            pictures[row["id"]] = pictures[source["id"]]
    return Sheet(sheet.roles, rows, pictures)


def ten_times(sheet: Sheet) -> Sheet:
    return enlarged(sheet, 10 * len(sheet.rows))


BASES = {base.__name__: cache(base) for base in (devices, museum, films, people, emoji, words)}
# A sheet's name is that of its base, and then that of one of these.
VARIANTS: dict[str, Callable[[Sheet], Sheet]] = {
    "": lambda sheet: sheet,
    **{str(size): partial(subset, size=size) for size in SMALL},
    **{
        f"errors-{planting}-{seed}": partial(with_errors, planting=planting, seed=seed)
        for planting in PLANTINGS
        for seed in SEEDS
    },
    "shuffled-pictures": shuffled_pictures,
    "no-pictures": no_pictures,
    "new-rows": new_rows,
    "last-week": last_week,
    "this-week": partial(new_rows, count=50),
    "this-week-alone": this_week_alone,
    "x10": ten_times,
    "100000": lambda sheet: enlarged(no_pictures(sheet), 100_000),
}


def _write_rows(file: Path, header: list[str], rows: list[Row]) -> None:
    with file.open("w", encoding="utf-8", newline="") as lines:
        writer = csv.DictWriter(lines, header, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def build(parent: Path, name: str) -> Path:
    """The sheet's folder. `roles.json` is written last, and marks it as whole."""
    folder, (base, _, variant) = parent / name, name.partition("-")
    if (folder / "roles.json").exists():
        return folder
    sheet = VARIANTS[variant](BASES[base]())
    (folder / ("data/images" if sheet.pictures else "data")).mkdir(parents=True, exist_ok=True)
    for row in sheet.rows:
        if picture := sheet.pictures.get(row["id"]):
            shutil.copyfile(picture, folder / "data/images" / (row["id"] + picture.suffix))
    _write_rows(folder / "data/catalogue.csv", list(sheet.roles), sheet.rows)
    _write_rows(folder / "answers.csv", ["id", "column", "value"], sheet.answers)
    _write_rows(folder / "planted.csv", ["id", "column", "value", "true"], sheet.planted)
    (folder / "roles.json").write_text(json.dumps(sheet.roles))
    return folder


if __name__ == "__main__":
    for name in sys.argv[2:] or BASES:
        print(build(Path(sys.argv[1]), name))
