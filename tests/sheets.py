"""Sheets with planted structure, whose right answers are known."""

import numpy as np
import pandas as pd

KINDS = {
    "Seats": ("stool", "bench", "armchair"),
    "Tables": ("desk", "trestle", "console"),
    "Lights": ("lantern", "sconce", "chandelier"),
    "Beds": ("cot", "bunk", "hammock"),
}
COUNTRIES = {"Norvik": "Sweden", "Bellano": "Italy", "Kestrel": "Wales", "Okada": "Japan"}
TAGS = {"folds": "portable", "weatherproof": "outdoor", "reclaimed": "green"}
LINKS = ["kind", "maker", "country", "tags"]


def nonsense(random, size):
    return ["".join(random.choice(list("bcdfgklmnprstvz"), 7)) for _ in range(size)]


def furniture(size=120, seed=0, first=0):
    """A word of the name tells the kind, and words of the description the tags. Maker and country
    tell each other, and nothing else tells either."""
    random, rows = np.random.default_rng(seed), []
    for at, word in enumerate(nonsense(random, size), first):
        kind, maker = (str(random.choice(list(own))) for own in (KINDS, COUNTRIES))
        traits = sorted(map(str, random.choice(list(TAGS), random.integers(1, 3), replace=False)))
        rows.append(
            {
                "sku": f"P{at:04}",
                "name": f"{word} {random.choice(KINDS[kind])}",
                "description": f"A piece, {' and '.join(traits)}, from batch {word[::-1]}",
                "price": int(random.integers(10, 500)),
                "kind": kind,
                "maker": maker,
                "country": COUNTRIES[maker],
                "tags": "; ".join(TAGS[trait] for trait in traits),
            }
        )
    return pd.DataFrame(rows)


def blanked(frame, **rows):
    """A copy without the cells of these rows, by column."""
    frame = frame.copy()
    for column, own in rows.items():
        frame.loc[frame.index[own], column] = None
    return frame


def with_gaps(frame):
    """Every tenth cell of each link column is blank, each column's in other rows."""
    return blanked(frame, **{column: slice(at, None, 10) for at, column in enumerate(LINKS)})


def marked(filled, truth, key="sku"):
    """The suggestions, with their cell's `truth` and whether the first value is `right`."""
    found, truth = filled.suggestions.copy(), truth.set_index(key)
    cells = zip(found["id"], found["column"], strict=True)
    found["truth"] = [truth.at[id_, column].split("; ") for id_, column in cells]
    pairs = zip(found["values"], found["truth"], strict=True)
    return found.assign(right=[bool(values) and values[0] in own for values, own in pairs])


def suggestion(filled, id_, column):
    [found] = (own for own in filled.findings.suggestions if (own.id, own.column) == (id_, column))
    return found


def chance(own, value):
    return dict(zip(own.values, own.probabilities, strict=True)).get(value, 0.0)


def verdicts(*rows):
    return pd.DataFrame(rows, columns=["id", "column", "value", "verdict"])


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}
