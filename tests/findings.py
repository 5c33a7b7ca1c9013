"""A small catalogue, and findings about it that no model made."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from mmkg.graph.catalogue import Catalogue, Verdict
from mmkg.tasks.catalogue.findings import Accuracy, Doubt, Findings, Spelling, Suggestion

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!--{{ 7*7 }}"
FORMULA = '=HYPERLINK("x"; "é, 1")'
ITEMS = [
    ("007", "Oak table", (), ()),
    ("008", MARKUP, (), ("red",)),
    ("=9", "-Stool", (), ("blue", "red")),
    ("010", "Lamp", ("Lights",), ("green",)),
    ("011", "Desk", ("Tables",), ("blue",)),
    ("012", "Bench", ("Seats",), ("red",)),
    ("013", "Sofa", (FORMULA,), ("red",)),
]


def catalogue_of(items=ITEMS, has_ids=True):
    ids, names, kinds, colours = map(list, zip(*items, strict=True))
    roles = {"name": "name", "about": "text", "sold": "date", "kind": "link", "colours": "links"}
    return Catalogue(
        ids=ids if has_ids else [f"row {at + 2}" for at in range(len(ids))],
        names=names,
        roles={"sku": "id"} | roles if has_ids else roles,
        texts={"name": names, "about": [f"Made by hand, model {id_}" for id_ in ids]},
        numbers={"sold": np.array([365.0 if id_ == "007" else np.nan for id_ in ids])},
        pictures=[()] * len(ids),
        links={"kind": kinds, "colours": colours},
        separators={"colours": "; "},
    )


def jpeg(colour):
    Image.new("RGB", (8, 8), colour).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def findings_of(catalogue=None, **changes):
    catalogue = catalogue or catalogue_of()
    ids, names = catalogue.ids, catalogue.names

    def suggestion(at, column, values, first, size=1):
        chances = [first, (1 - first) / 2, (1 - first) / 4]
        rest = values[:size], first >= 0.95, f"Like {names[4]}.", [ids[4]]
        return Suggestion(ids[at], names[at], column, values, chances, first, *rest)

    found = Findings(
        catalogue=catalogue,
        precision=0.95,
        accuracy={"kind": Accuracy(0.75, 0.25, 4), "colours": Accuracy(None, None, 0)},
        suggestions=[
            suggestion(0, "kind", ["Tables", "Seats", "Lights"], 0.97),
            suggestion(0, "colours", ["red", "blue", "green"], 0.8, size=2),
            suggestion(1, "kind", ["Lights", "Seats", "Tables"], 0.9499),
            suggestion(2, "kind", [FORMULA, "Seats", "Tables"], 0.4),
        ],
        doubts=[Doubt(ids[3], names[3], "colours", "green", "red", 0.9, MARKUP, [ids[5]])],
        spellings=[Spelling("kind", "seats", 1, "Seats", 12)],
        thumbnails={ids[0]: jpeg("red"), ids[4]: jpeg("red"), ids[6]: jpeg("blue")},
        verdicts=[Verdict(ids[2], "kind", "Lights", False)],
    )
    return replace(found, **changes)
