"""What `fill` found, as one offline page on which to give verdicts."""

import hashlib
import json
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from mmkg.graph.catalogue import Catalogue
from mmkg.io.export import FORMULA
from mmkg.io.verdicts import fingerprints
from mmkg.report.page import as_base64, rendered
from mmkg.tasks.catalogue.findings import Findings

PICTURE_BYTES = 24_000_000
TEXT_CHARACTERS = 12_000_000
SHORTEST_TEXT, LONGEST_TEXT = 60, 400


class ColumnFigures(NamedTuple):
    column: str
    accuracy: float | None
    commonest: float | None
    known: int
    written: int
    left: int


def review_page(findings: Findings, title: str) -> bytes:
    """An HTML file of the `findings`, under this `title`, that needs nothing else."""
    catalogue, marks = findings.catalogue, fingerprints(findings.catalogue)
    ids = [*catalogue.ids, *findings.earlier]
    row = {id_: at for at, id_ in enumerate(ids)}
    column = {name: at for at, name in enumerate(catalogue.links)}
    # If there are too many pictures, those of the items that most need a look are kept.
    entries: list[Any] = [*findings.doubts, *sorted(findings.suggestions, key=lambda s: s.written)]
    shown = list(dict.fromkeys(row[entry.id] for entry in entries))
    similar = [row[id_] for entry in entries for id_ in entry.similar]
    files = {at: findings.thumbnails.get(ids[at]) for at in shown + similar}
    pictures = _within_limit([file for file in files.values() if file])

    def about(entry: Any) -> list[Any]:
        others = [row[id_] for id_ in entry.similar]
        return [
            row[entry.id],
            column[entry.column],
            percent(entry.probability),
            entry.reason,
            others,
        ]

    # Lists in place of objects halve the page. review.cards.js names their parts.
    data = {
        "title": title,
        "key": _key(catalogue, marks),
        "formula": FORMULA.pattern,
        "ids": ids,
        "names": [*catalogue.names, *findings.earlier.values()],
        "fingerprints": marks,
        "columns": [_column(catalogue, name) for name in column],
        "fields": (fields := _fields(catalogue)),
        "cells": _cells(catalogue, fields, shown),
        "pictures": [as_base64(file) for file in pictures],
        "pictureOf": {at: pictures[file] for at, file in files.items() if file in pictures},
        "suggestions": [
            [*about(s), s.values, [*map(percent, s.probabilities)], s.chosen, int(s.written)]
            for s in findings.suggestions
        ],
        "doubts": [[*about(d), d.value, d.instead] for d in findings.doubts],
        "spellings": [
            [column[s.column], s.value, int(s.cells), s.instead, int(s.cells_instead)]
            for s in findings.spellings
        ],
        "verdicts": [
            [column[v.column], v.value, bool(v.accepted), row[v.id]] for v in findings.verdicts
        ],
    }
    return rendered(
        "review.html",
        ["review.verdicts.js", "review.cards.js", "review.js"],
        title=title,
        findings=findings,
        figures=column_figures(findings),
        without_picture=sum(file not in pictures for file in files.values() if file),
        data=data,
    )


def column_figures(findings: Findings) -> list[ColumnFigures]:
    cells = Counter((own.column, own.written) for own in findings.suggestions)
    return [
        ColumnFigures(c, own.accuracy, own.commonest, own.known, cells[c, True], cells[c, False])
        for c, own in findings.accuracy.items()
    ]


def percent(probability: float) -> int:
    """Rounded down, so that a filter for 95% and more lets nothing less through."""
    return math.floor(probability * 100 + 1e-4)


def _key(catalogue: Catalogue, marks: list[str]) -> str:
    """Under which a browser keeps the verdicts. It stays the same when a sheet is filled again."""
    content = json.dumps([catalogue.ids, catalogue.names, catalogue.links, marks])
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def _within_limit(files: list[bytes]) -> dict[bytes, int]:
    """The first distinct files, numbered."""
    distinct = list(dict.fromkeys(files))
    fits = np.cumsum([len(file) for file in distinct]) <= PICTURE_BYTES
    return {file: at for at, file in enumerate(distinct[: fits.sum()])}


def _column(catalogue: Catalogue, name: str) -> dict[str, Any]:
    counts = Counter(value for cell in catalogue.links[name] for value in cell)
    values = [value for value, _ in counts.most_common()]
    return {"name": name, "separator": catalogue.separators.get(name), "values": values}


def _fields(catalogue: Catalogue) -> list[str]:
    """The columns that are shown beside an item's name."""
    read = {*catalogue.texts, *catalogue.numbers, *catalogue.links}
    return [name for name, role in catalogue.roles.items() if name in read and role != "name"]


def _cells(catalogue: Catalogue, fields: list[str], rows: list[int]) -> dict[int, list[str]]:
    """The more items there are, the shorter their texts."""
    texts = len(rows) * len(catalogue.texts.keys() & fields)
    most = max(SHORTEST_TEXT, min(LONGEST_TEXT, TEXT_CHARACTERS // max(texts, 1)))

    def shown(name: str, row: int) -> str:
        if name in catalogue.links:
            return catalogue.separators.get(name, "").join(catalogue.links[name][row])
        if name in catalogue.texts:
            text = catalogue.texts[name][row]
            return text if len(text) <= most else f"{text[:most]}…"
        if not math.isfinite(number := catalogue.numbers[name][row]):
            return ""
        is_date = catalogue.roles[name] == "date"
        return str(np.datetime64(math.floor(number), "D")) if is_date else f"{number:.15g}"

    return {row: [shown(name, row) for name in fields] for row in rows}
