"""`mmkg.fill`: a sheet in; the same sheet out, with a page and a workbook for its review."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from mmkg.encoders.attach import EncoderSettings
from mmkg.errors import InputError
from mmkg.io.catalogue import Sheet, read_catalogue
from mmkg.io.filled import (
    FilledCell,
    check_writable,
    filled_frame,
    refuse_the_source,
    writable_cells,
    write_filled,
)
from mmkg.io.options import ReadOptions, several
from mmkg.io.verdicts import read_verdicts
from mmkg.report.review import percent, review_page
from mmkg.report.review_workbook import review_workbook
from mmkg.runs.folder import RunFolder
from mmkg.runs.ownership import writable
from mmkg.runs.storage import is_for_fill
from mmkg.runtime.atomic import file_digest, write_atomically
from mmkg.runtime.console import counted, note
from mmkg.runtime.working import working
from mmkg.runtime.write_errors import writing
from mmkg.tasks.catalogue.fill import fill_catalogue
from mmkg.tasks.catalogue.findings import Doubt, Findings, Spelling, Suggestion
from mmkg.tasks.catalogue.kept import KeptRun
from mmkg.tasks.catalogue.trained import TrainedRun

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
LEAST_MENTIONED = 0.3


class Filled:
    """What `fill` gives.

    Args:
        findings: All that the model found.
        sheet: The table that was read.
        options: How it was read.
        digest: Of the table's file when it was read.

    Attributes:
        roles: The role of each column.
        files: The sheet, the review page and the review workbook, if they were written.
    """

    def __init__(self, findings: Findings, sheet: Sheet, options: ReadOptions, digest: str) -> None:
        self.findings, self.sheet, self._options, self._digest = findings, sheet, options, digest
        self.roles = sheet.catalogue.roles
        self.files: list[Path] = []

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The filled sheet: a copy of a DataFrame with its types, or a file's cells as text."""
        return filled_frame(self._unchanged_source(), self._options, self._cells)

    @cached_property
    def suggestions(self) -> pd.DataFrame:
        """A row for each empty link cell, in the sheet's order."""
        return _table(self.findings.suggestions, Suggestion)

    @cached_property
    def doubts(self) -> pd.DataFrame:
        """Known values that look wrong, surest first."""
        return _table(self.findings.doubts, Doubt)

    @cached_property
    def spellings(self) -> pd.DataFrame:
        """Values that seem to be spelt two ways."""
        return _table(self.findings.spellings, Spelling)

    @property
    def accuracy(self) -> pd.DataFrame:
        """By column: the cross-validated accuracy, the commonest value's, and the known cells."""
        return pd.DataFrame.from_dict(self._accuracy, orient="index")

    @property
    def _accuracy(self) -> dict[str, dict[str, Any]]:
        return {column: vars(figures) for column, figures in self.findings.accuracy.items()}

    def to_dict(self) -> dict[str, Any]:
        """What `mmkg fill --json` prints."""
        own, lists = self.findings, ("suggestions", "doubts", "spellings")
        return {
            "roles": self.roles,
            "accuracy": self._accuracy,
            **{name: [*map(vars, getattr(own, name))] for name in lists},
            "files": [*map(str, self.files)],
        }

    def __repr__(self) -> str:
        suggestions, doubts = self.findings.suggestions, len(self.findings.doubts)
        written = sum(own.written for own in suggestions)
        return f"Filled({written:,} of {len(suggestions):,} empty cells written, {doubts:,} doubts)"

    @cached_property
    def _cells(self) -> list[FilledCell]:
        sheet, catalogue = self.sheet, self.sheet.catalogue
        items = {id_: at for at, id_ in enumerate(catalogue.ids)}
        return [
            FilledCell(
                line, sheet.places[own.column], tuple(own.chosen), separator, _note(own, separator)
            )
            for own in self.findings.suggestions
            if own.written
            for separator in [catalogue.separators.get(own.column, "")]
            for line in sheet.empty[own.column][items[own.id]]
        ]

    def _unchanged_source(self) -> Path | pd.DataFrame:
        """Cells are written by their line, which in a sorted sheet is another item's."""
        if _digest(self.sheet) != self._digest:
            raise InputError(f"{self.sheet.source} has changed since it was read. Fill it again.")
        return self.sheet.source

    def _write(self, out: Path) -> None:
        write_filled(self._unchanged_source(), self._options, self._cells, out)
        self.files = [out, page, workbook] = _files(out)
        with writing(page):
            write_atomically(page, review_page(self.findings, out.name))
        with writing(workbook):
            write_atomically(workbook, review_workbook(self.findings))


@working("Filling")
def fill(
    data: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    run: str | os.PathLike[str] | None = None,
    precision: float = 0.95,
    verdicts: Source | Sequence[Source] = (),
    overwrite: bool = False,
    device: str | None = None,
    set: Mapping[str, Any] = {},
    **options: Any,
) -> Filled:
    """Fill the empty link cells of a catalogue, and find the known ones that look wrong.

    Args:
        data: A table with a row for each item: a file, a DataFrame, or a folder with
            `catalogue.*` and perhaps `images/`. It is never changed.
        out: Write the filled sheet here, and beside it a page and a workbook for its review.
        run: A folder. If it holds a run, the sheet is filled from that, which stays as it is.
            Otherwise this sheet and what is learned from it are kept there.
        precision: The share of written cells that are to be right.
        verdicts: Files or DataFrames from reviews. A later one overrules an earlier one.
        overwrite: Replace `out` and its review files.
        device: Where the encoders compute: "cpu" or "cuda"; by default a GPU if there is one.
        set: Settings of the encoders, by name, such as `text_encoder`.
        **options: Those of reading, such as `roles`, `sheet` and `images`; or settings.
    """
    if not 0 < precision <= 1:
        raise InputError(
            f"The precision is a share above 0 and up to 1, such as 0.95, not {precision}."
        )
    names = {field.name for field in dataclasses.fields(ReadOptions)} & options.keys()
    reading = ReadOptions(**{name: options.pop(name) for name in names})
    options |= set
    settings = EncoderSettings(**options)
    folder = None if run is None else RunFolder(run)
    kept = _run_in(folder) if folder and folder.is_finished() else None
    before = EncoderSettings(**kept.settings) if kept else settings
    if changed := [key for key in options if getattr(settings, key) != getattr(before, key)]:
        raise InputError(f"A kept run keeps its encoders, so {changed[0]} cannot change.")
    like = kept.catalogue if kept else None
    table = read_catalogue(_source(data), reading, like, is_whole=isinstance(kept, KeptRun))
    digest = _digest(table)
    sources = [
        *map(_source, [verdicts] if isinstance(verdicts, pd.DataFrame) else several(verdicts))
    ]
    given = [
        own for source in sources for own in read_verdicts(source, table.catalogue, table.warnings)
    ]
    if target := _checked(Path(out).expanduser(), table, overwrite) if out else None:
        if target.exists() and any(isinstance(s, Path) and target.samefile(s) for s in sources):
            raise InputError(f"{target} holds your verdicts. Change --out.")
        if folder and target.resolve() == folder.path.resolve():
            raise InputError(f"{target} cannot be both --out and --run. Change one.")
        check_writable(table.source, reading, target)
    for warning in table.warnings:
        note(f"Warning: {warning}")
    if folder and kept:
        items = counted(len(kept.catalogue), "item")
        note(f"Filling from the run in {folder.path}. The accuracy is that on its {items}.")

    with folder.claimed(None, False) if folder and not kept else contextlib.nullcontext():
        findings, learned = fill_catalogue(
            table.catalogue,
            _empty_cells(table, reading),
            precision,
            given,
            kept.fitted_for(table.catalogue) if isinstance(kept, TrainedRun) else kept,
            settings.model_dump(exclude_unset=True),
            device,
        )
        if folder and not kept:
            learned.save(folder)
            note(f"The run is kept in {folder.path}. Give it to --run to fill later sheets.")
    filled = Filled(findings, table, reading, digest)
    if target:
        filled._write(target)
    return filled


def _run_in(folder: RunFolder) -> KeptRun | TrainedRun:
    return KeptRun.load(folder) if is_for_fill(folder) else TrainedRun(folder)


def _source(given: Source) -> Path | pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given.copy()  # `Filled.frame` reads it later, when the user may have sorted theirs.
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"A {type(given).__name__} is no table. Give a path or a DataFrame.")
    if not (path := Path(given).expanduser()).exists():
        raise InputError(f"There is no file or folder {path}.")
    return path


def _digest(sheet: Sheet) -> str:
    file = sheet.source
    return file_digest(file) if isinstance(file, Path) and file.is_file() else ""


def _files(out: Path) -> list[Path]:
    stem = Path(out.name.removesuffix(".gz")).stem
    return [out, *(out.with_name(f"{stem}.review{ending}") for ending in (".html", ".xlsx"))]


def _checked(out: Path, sheet: Sheet, overwrite: bool) -> Path:
    for file in _files(out):
        refuse_the_source(sheet.source, file)
        writable(file, overwrite, (file.suffix.lower(),))
    return out


def _empty_cells(sheet: Sheet, options: ReadOptions) -> dict[str, dict[int, bool]]:
    places = {
        (column, item): {(line, sheet.places[column]) for line in lines}
        for column, own in sheet.empty.items()
        for item, lines in own.items()
    }
    free = writable_cells(sheet.source, options, set().union(*places.values()))
    return {
        c: {item: bool(places[c, item] & free) for item in own} for c, own in sheet.empty.items()
    }


def _note(own: Suggestion, separator: str) -> str:
    pairs = list(zip(own.values, own.probabilities, strict=True))
    chosen = ", ".join(f"{v} {percent(p)}%" for v, p in pairs if v in own.chosen)
    more = [f"{v} {percent(p)}%" for v, p in pairs if v not in own.chosen and p >= LEAST_MENTIONED]
    perhaps = f"\nPerhaps also: {', '.join(more)}" if more and separator else ""
    return f"Filled by mmkg: {chosen}\nWhy: {own.reason}{perhaps}"


def _table(rows: Sequence[Any], kind: type) -> pd.DataFrame:
    return pd.DataFrame([*map(vars, rows)], columns=[own.name for own in dataclasses.fields(kind)])
