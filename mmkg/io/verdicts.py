"""Verdicts from the review page, the review workbook or a table of one's own, for a catalogue."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mmkg.errors import InputError
from mmkg.graph.catalogue import Catalogue, Verdict
from mmkg.graph.vocabulary import canonical, loose
from mmkg.io.export import undefused
from mmkg.io.formats import WORKBOOKS
from mmkg.io.text_files import format_of
from mmkg.io.verdict_rows import Row, read_rows
from mmkg.runtime.console import a_few, counted

EARLIER = "earlier verdicts"
"""The sheet whose verdicts yield to those on a workbook's other sheets."""
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")
_BY_ROW = re.compile(r"row \d+|(?s:(.*)) \(row \d+\)")
_NEEDS_IDS = "Use the sheet as it was when you reviewed it, and give each item an id of its own."


def read_verdicts(
    source: Path | pd.DataFrame, catalogue: Catalogue, warnings: list[str]
) -> list[Verdict]:
    """Each verdict once, with ids, columns and known values as the `catalogue` spells them."""
    file = source.name if isinstance(source, Path) else "the DataFrame"
    sheet = _Sheet(catalogue, is_defused=format_of(Path(file)) not in WORKBOOKS)
    id_columns = [column for column, role in catalogue.roles.items() if role == "id"]
    newer, earlier = _Agreeing(catalogue), _Agreeing(catalogue)
    lacking, changed = list[str](), list[str]()
    for row in read_rows(source, id_columns, warnings):
        item, column = sheet.item(row), sheet.columns.one(row.column, row)
        if item is None or column is None:
            lacking.append(f"{row.id!r} in {row.column!r}")
        elif not sheet.is_surely(item, row):
            changed.append(row.id)
        else:
            for value, accepted in sheet.judged(column, row).items():
                verdict = Verdict(catalogue.ids[item], column, value, accepted)
                (earlier if row.sheet.startswith(EARLIER) else newer).add(verdict, row)
    verdicts = [v for v in earlier.rows if v not in newer.rows and not newer.against(v)]
    verdicts += newer.rows

    left_out = []
    if lacking:
        count = counted(len(lacking), "row")
        left_out.append(f"The sheet lacks the item or link column of {count}: {a_few(lacking, 3)}.")
    if changed:
        left_out.append(f"Without ids, changed rows are not known: {a_few(changed)}. {_NEEDS_IDS}")
    if left_out and not verdicts:
        raise InputError(f"{file}: none of its verdicts fits this sheet. {' '.join(left_out)}")
    warnings += [f"{file}: some verdicts were left out. {why}" for why in left_out]
    if not verdicts:
        warnings.append(f"{file} has no verdicts: its verdict column is empty.")
    # A slip of the finger, or a spreadsheet's date for "1/2", would go into the sheet unseen.
    new = (v for v in verdicts if v.accepted and not sheet.values[v.column].alike(v.value))
    if named := list(dict.fromkeys(f"{v.value!r} in {v.column!r}" for v in new)):
        warnings.append(f"{file} accepts {counted(len(named), 'new value')}: {a_few(named)}.")
    return verdicts


def fingerprints(catalogue: Catalogue) -> list[str]:
    """For each item, a mark of its content if its id depends on its place. Empty if none does."""
    by_row = filter(None, map(_BY_ROW.fullmatch, catalogue.ids))
    # Of the items that share an id, the first keeps it, and so that too depends on the order.
    if not (placed := {id_ for found in by_row for id_ in found.group(0, 1)}):
        return []
    numbers = {column: own.tolist() for column, own in catalogue.numbers.items()}
    columns = numbers | catalogue.texts | catalogue.links
    files = ([Path(file).name for file in own] for own in catalogue.pictures)
    rows = zip(catalogue.names, files, *(columns[name] for name in sorted(columns)), strict=True)
    # The letter keeps a spreadsheet from taking it for a number.
    marks = (f"r{hashlib.sha256(ascii(row).encode()).hexdigest()[:10]}" for row in rows)
    return [mark if id_ in placed else "" for id_, mark in zip(catalogue.ids, marks, strict=True)]


class _Words:
    """The sheet's own spellings, found whatever a person or a spreadsheet made of them."""

    def __init__(self, words: Iterable[str], is_defused: bool) -> None:
        self.is_defused, self.by_loose = is_defused, defaultdict[str, list[str]](list)
        for word in dict.fromkeys(words):
            self.by_loose[loose(word)].append(word)

    def bare(self, text: str) -> str:
        # A CSV file that was saved as a workbook still has its marks.
        return undefused(text) if self.is_defused or loose(text) not in self.by_loose else text

    def alike(self, text: str) -> list[str]:
        return self.by_loose.get(loose(text), [])

    def between(self, cell: str, mark: str) -> list[str]:
        """A known word stays whole, even if it has the `mark` in it."""
        pieces, parts = cell.split(mark), []
        while pieces:
            runs = (n for n in range(len(pieces), 1, -1) if self.alike(mark.join(pieces[:n])))
            parts.append(mark.join(pieces[: (size := next(runs, 1))]).strip())
            del pieces[:size]
        return parts

    def one(self, text: str, row: Row, among: list[str] | None = None) -> str | None:
        alike = self.alike(text := self.bare(text)) if among is None else among
        found = [word for word in alike if word == text]
        found = found or [word for word in alike if canonical(word) == canonical(text)] or alike
        if len(found) > 1:
            raise row.error(f"{text!r} may be any of {a_few([*map(repr, found)])}. Write one.")
        if not found and _ROUNDED.fullmatch(text):
            cure = "Download the verdicts again, or open them with that column as text."
            raise row.error(f"a spreadsheet has rounded a long number to {text}. {cure}")
        return found[0] if found else None


class _Sheet:
    """What the cells of a row stand for in the catalogue."""

    def __init__(self, catalogue: Catalogue, is_defused: bool) -> None:
        self.catalogue, self.position = catalogue, {id_: at for at, id_ in enumerate(catalogue.ids)}
        self.ids = _Words(catalogue.ids, is_defused)
        self.columns = _Words(catalogue.links, is_defused)
        self.values = {
            column: _Words((value for cell in cells for value in cell), is_defused)
            for column, cells in catalogue.links.items()
        }
        self.fingerprints = fingerprints(catalogue) or [""] * len(catalogue)
        self.known_fingerprints = set(self.fingerprints) - {""}
        self.namesakes = Counter(catalogue.names)

    def item(self, row: Row) -> int | None:
        """The name tells `007` from `7`, if a spreadsheet has made both the same."""
        id_ = self.ids.bare(row.id)
        alike = self.ids.alike(id_)
        named = [own for own in alike if self.has_name(self.position[own], row)]
        # Under another name, only the very same id is the same item.
        same = [own for own in alike if canonical(own) == canonical(id_)]
        found = self.ids.one(id_, row, named or same)
        return None if found is None else self.position[found]

    def has_name(self, item: int, row: Row) -> bool:
        name = loose(self.catalogue.names[item])
        return not row.name or name in (loose(row.name), loose(undefused(row.name)))

    def is_surely(self, item: int, row: Row) -> bool:
        """A row's number holds only while the sheet keeps its order."""
        if self.fingerprints[item] in ("", row.fingerprint):
            return True
        if row.fingerprint in self.known_fingerprints or not self.has_name(item, row):
            was = f" ({row.name!r})" if row.name else ""
            problem = f"{row.id}{was} is now another item: the sheet was sorted, or is another."
            raise row.error(f"{problem} {_NEEDS_IDS}")
        is_only_one = bool(row.name) and self.namesakes[self.catalogue.names[item]] == 1
        return is_only_one or not row.fingerprint

    def judged(self, column: str, row: Row) -> dict[str, bool]:
        accepted = not (row.is_rejected or row.instead)
        judged = dict.fromkeys(self.split(column, row.value, row), accepted)
        return judged | dict.fromkeys(self.split(column, row.instead, row), True)

    def split(self, column: str, cell: str, row: Row) -> list[str]:
        known, separator = self.values[column], self.catalogue.separators.get(column)
        parts = [cell]
        if separator and not known.alike(known.bare(cell)):
            # Another mark than the sheet's counts only between known values.
            parts = [part.strip() for part in re.split("[,;|\n]", cell)]
            if not all(known.alike(known.bare(part)) for part in parts if part):
                parts = known.between(cell, separator.strip() or separator)
        return [known.one(part, row) or known.bare(part) for part in parts if part]


class _Agreeing:
    """Verdicts of which none goes against another, each with its first row."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.roles = catalogue.roles
        self.rows: dict[Verdict, Row] = {}
        self.only: dict[tuple[str, str], Verdict] = {}

    def against(self, verdict: Verdict) -> Verdict | None:
        if (opposite := verdict._replace(accepted=not verdict.accepted)) in self.rows:
            return opposite
        rival = self.only.get((verdict.id, verdict.column), verdict)
        return rival if verdict.accepted and rival != verdict else None

    def add(self, verdict: Verdict, row: Row) -> None:
        if other := self.against(verdict):
            done = {True: "accepted", False: "rejected"}
            raise row.error(
                f"{verdict.value!r} is {done[verdict.accepted]} for {verdict.column!r} of "
                f"{verdict.id!r}, but in {self.rows[other].place} {other.value!r} is "
                f"{done[other.accepted]}. Keep one of them."
            )
        self.rows.setdefault(verdict, row)
        if verdict.accepted and self.roles[verdict.column] == "link":
            self.only[verdict.id, verdict.column] = verdict
