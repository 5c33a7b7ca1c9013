"""Small graphs, and ways to compare them."""

import random

import pandas as pd
import torch
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import mmkg
from mmkg.graph.facts import as_queries
from mmkg.runs.folder import RunFolder
from mmkg.runs.storage import PARTS

SHOP = [
    ("crème bowl", "made from", "clay"),
    ("crème bowl", "ships to", "Köln"),
    ("jug", "made from", "clay"),
    ("jug", "ships to", "Köln"),
    ("jug", "matches", "crème bowl"),
    ("tray", "made from", "tin"),
    ("tray", "matches", "jug"),
]

small_graphs = st.lists(
    st.tuples(st.integers(0, 7), st.integers(0, 2), st.integers(0, 7)), min_size=1, max_size=60
)


def grouped_facts(items=90, groups=6):
    """Each item's three properties follow from its group, so any two give the third."""
    return [
        (f"item{item}", relation, f"{relation}{item % groups}")
        for item in range(items)
        for relation in ("colour", "maker", "shelf", "size")
    ]


def citizen_facts(people=300, cities=60, countries=12):
    """A person's nationality is the country of their birthplace. Whom they know is noise."""
    draw = random.Random(0)
    facts = [(f"city{n}", "lies in", f"country{n % countries}") for n in range(cities)]
    for person in range(people):
        city = draw.randrange(cities)
        facts += [
            (f"person{person}", "born in", f"city{city}"),
            (f"person{person}", "nationality", f"country{city % countries}"),
            (f"person{person}", "knows", f"person{draw.randrange(people)}"),
        ]
    return facts


def random_facts(entities=150, count=3000):
    draw = random.Random(0)
    pairs = (draw.sample(range(entities), 2) for _ in range(count))
    return [(f"e{head}", f"r{draw.randrange(3)}", f"e{tail}") for head, tail in pairs]


def write_rows(path, rows, separator="\t"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(separator.join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def dataset_of(facts):
    return mmkg.load_dataset(pd.DataFrame(facts, columns=["head", "relation", "tail"]))


def items_of_five_kinds(folder):
    """One fact for each of 200 items, so that held-out items have none in training."""
    facts = [(f"item{n:03}", "kind", f"kind{n % 5}") for n in range(200)]
    for name, rows in {"train": facts[:160], "valid": facts[160:180], "test": facts[180:]}.items():
        write_rows(folder / f"{name}.tsv", rows)
    return mmkg.load_dataset(folder)


def named(data, facts=None):
    """Facts in users' ids; by default those of every split."""
    entities, relations = data.graph.entities.ids, data.graph.relations.ids
    facts = torch.cat(list(data.splits.values())) if facts is None else facts
    return sorted((entities[h], relations[r], entities[t]) for h, r, t in facts.tolist())


def all_scores(run):
    entity, relation, _ = as_queries(run.data.train)[::7].T.to(run.stages.device).contiguous()
    return run.stages.scorer("entities")(entity, relation)


def without_its_additions(run, folder):
    """As a run was stored that records only its first added entity."""
    run.data.added = None
    folder.mkdir(exist_ok=True)
    run._save(RunFolder(folder))
    return mmkg.load(folder)


def drawing(colour="red", shape="ellipse", size=(96, 64), offset=0):
    """Lopsided, so that a turn or a flip shows."""
    picture = Image.new("RGB", size, "white")
    getattr(ImageDraw.Draw(picture), shape)((4 + offset, 4, 44 + offset, 44), fill=colour)
    return picture


COLOURS = ("red", "green", "blue", "black")
MAKERS = ("oak", "tin", "clay")


def write_gallery(folder, items=72):
    facts, entities = [], [("id", "name", "description")]
    (folder / "images").mkdir(parents=True)
    for n in range(items):
        colour, maker = COLOURS[n % 4], MAKERS[n % 3]
        facts += [
            (f"item{n}", "colour", colour),
            (f"item{n}", "maker", maker),
            (f"item{n}", "shelf", f"{colour} shelf"),
        ]
        entities.append((f"item{n}", f"{maker} thing {n}", ""))
        drawing(colour, offset=n % 40).save(folder / f"images/item{n}.png")
    entities += [(name, name, "") for name in sorted({tail for _, _, tail in facts})]
    write_rows(folder / "triples.tsv", facts)
    write_rows(folder / "entities.tsv", entities)
    return folder


def stored_parts(folder):
    return {part: folder.read(part)[1][0].read_bytes() for part in PARTS}
