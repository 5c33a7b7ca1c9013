"""Filling and checking a catalogue: learn or recall, judge each column, and word the results."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mmkg.graph.catalogue import Catalogue, Verdict
from mmkg.graph.vocabulary import spelling_key
from mmkg.runtime.console import progress
from mmkg.runtime.device import seeded
from mmkg.tasks.catalogue.doubts import other_spellings, unlikely_values
from mmkg.tasks.catalogue.encoding import encoded
from mmkg.tasks.catalogue.findings import Accuracy, Doubt, Findings, Spelling, Suggestion
from mmkg.tasks.catalogue.items import Items
from mmkg.tasks.catalogue.judging import Judged, judge
from mmkg.tasks.catalogue.kept import Encoded, KeptRun
from mmkg.tasks.catalogue.model import CellModel
from mmkg.tasks.catalogue.reviewed import Rejections, corrected, latest
from mmkg.tasks.catalogue.shortlists import Shortlister
from mmkg.tasks.catalogue.suggestions import suggest, without_model

REJECTED = "rejected in review"
# By column: the items whose cell is empty, and whether it can be written.
EmptyCells = Mapping[str, Mapping[int, bool]]


def fill_catalogue(
    catalogue: Catalogue,
    empty: EmptyCells,
    precision: float,
    verdicts: Sequence[Verdict],
    run: KeptRun | None,
    settings: Mapping[str, Any],
    device: str | None,
) -> tuple[Findings, KeptRun]:
    """Suggest values for the `empty` cells, and doubt the known ones.

    A `run` brings its items and its model; without one, a model is fitted and returned as a new
    run. `settings` are those of the encoders.
    """
    if run is None:
        verdicts = latest(verdicts, catalogue)
        own = corrected(catalogue, verdicts)
        vectors, thumbnails, settings = encoded(own, settings, device)
        data = Encoded(own, vectors, thumbnails, verdicts)
        run, items, judged = fitted(data, settings)
    else:
        own = run.aligned(catalogue)
        places = run.places_in(own, all("id" in c.roles.values() for c in (catalogue, own)))
        verdicts = latest([*run.verdicts_on(own, places), *verdicts], own)
        own = corrected(own, verdicts)
        vectors, thumbnails, _ = encoded(own, run.settings, device, list(run.data.vectors.items))
        data = run.after(Encoded(own, vectors, thumbnails, verdicts), places)
        items = Items(data.catalogue, data.vectors)
        _, judged = judge_all(items, len(catalogue), catalogue.links, data.verdicts, run.model)
    model, columns = run.model, list(catalogue.links)

    found: dict[tuple[int, str], Suggestion] = {}
    for column, own_cells in judged.items():
        writable = [item for item, is_writable in empty[column].items() if is_writable]
        for item, suggestion in suggest(model, items, column, own_cells, precision, writable):
            found[item, column] = suggestion
    suggestions = [
        found.get((item, column))
        or without_model(items, item, column, own.links[column][item], empty[column][item])
        for item in range(len(catalogue))
        for column in columns
        if item in empty[column]
    ]
    verdicts = [verdict for verdict in verdicts if verdict.column in columns]
    doubts, spellings = doubts_in(items, judged, model, verdicts)
    doubts = [*_overruled(catalogue, own, verdicts, found), *doubts]
    ids, names, size = data.catalogue.ids, data.catalogue.names, len(catalogue)
    pictures = {id_: file for id_, file in zip(ids, data.thumbnails, strict=True) if file}
    named = {id_ for entries in (suggestions, doubts) for entry in entries for id_ in entry.similar}
    earlier = {
        id_: name for id_, name in zip(ids[size:], names[size:], strict=True) if id_ in named
    }
    accuracy = {column: run.accuracy[column] for column in columns}
    results = suggestions, doubts, spellings, pictures, verdicts, earlier
    return Findings(catalogue, precision, accuracy, *results), run


def fitted(data: Encoded, settings: Mapping[str, Any]) -> tuple[KeptRun, Items, dict[str, Judged]]:
    """A new run, with its items and their judged columns."""
    items = Items(data.catalogue, data.vectors)
    model, judged = judge_all(items, len(items), items.links, data.verdicts)
    accuracy = {column: _accuracy(items, column, judged.get(column)) for column in items.links}
    return KeptRun(data, model, dict(settings), accuracy), items, judged


@torch.no_grad()
def judge_all(
    items: Items,
    asked: int,
    columns: Collection[str],
    verdicts: Sequence[Verdict] = (),
    model: CellModel | None = None,
) -> tuple[CellModel, dict[str, Judged]]:
    """Judge these `columns` of the first `asked` items. Without a `model`, one is fitted first."""
    is_new, judged = model is None, {}
    with seeded(0, torch.device("cpu")), progress("Filling", len(columns), unit=" columns") as bar:
        if model is None:
            model = CellModel.untrained(items)
            model.fit_kernels(items)
        shortlister = Shortlister(items, model.kernels, np.arange(asked), is_new)
        wanted = [column for column in shortlister.groups if column in columns]
        bar.total = len(wanted)
        read = model.fit_mixer(shortlister) if is_new else {}
        # The columns that were read last are still at hand.
        for column in reversed(wanted):
            rejections = Rejections(items, column, model.kernels[column], verdicts)
            judged[column] = judge(model, shortlister, rejections, read.pop(column, None))
            bar.update()
    return model, {column: judged[column] for column in wanted}


def _accuracy(items: Items, column: str, judged: Judged | None) -> Accuracy:
    links = items.links[column]
    if judged is None:
        return Accuracy(None, None, 0)
    lists, known = judged.lists, len(links.known)
    first = judged.logits.masked_fill(~lists.listed, -torch.inf).argmax(1, keepdim=True)
    right = int(lists.right.gather(1, first).sum())
    return Accuracy(round(right / known, 4), round(int(links.counts.max()) / known, 4), known)


def doubts_in(
    items: Items, judged: Mapping[str, Judged], model: CellModel, verdicts: Sequence[Verdict]
) -> tuple[list[Doubt], list[Spelling]]:
    """One doubt for a value at most, and none for one that was accepted."""
    doubts, spellings = [], []
    for column, own in judged.items():
        found, in_cells = other_spellings(items, column, own)
        spellings += found
        doubts += [*in_cells, *unlikely_values(items, column, own, model.error_rate(column))]
    seen, kept = {(own.id, own.column, spelling_key(own.value)) for own in verdicts}, []
    for doubt in sorted(doubts, key=lambda own: -own.probability):
        if (key := (doubt.id, doubt.column, spelling_key(doubt.value))) not in seen:
            seen.add(key)
            kept.append(replace(doubt, probability=round(doubt.probability, 4)))
    return kept, sorted(spellings, key=lambda own: (-own.cells, own.column, own.value))


def _overruled(
    given: Catalogue,
    learned: Catalogue,
    verdicts: Sequence[Verdict],
    found: Mapping[tuple[int, str], Suggestion],
) -> Iterator[Doubt]:
    """Known values that a verdict has found wrong. They stay, for a person to change."""
    place = {id_: at for at, id_ in enumerate(given.ids)}
    for item, column in dict.fromkeys((place[own.id], own.column) for own in verdicts):
        before, after = given.links[column][item], learned.links[column][item]
        others = [value for value in after if value not in before]
        others += found[item, column].values if (item, column) in found else []
        for value in (value for value in before if value not in after):
            about = given.ids[item], given.names[item], column, value
            yield Doubt(*about, [*others, ""][0], 1.0, REJECTED, [])
