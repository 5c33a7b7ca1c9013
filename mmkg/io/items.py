"""The tables that describe entities and relations: `entities.*` and `relations.*`."""

import itertools
from collections import Counter
from collections.abc import Container
from pathlib import Path

from mmkg.console import a_few, counted
from mmkg.errors import InputError
from mmkg.graph.vocabulary import canonical
from mmkg.io.columns import ITEM_ROLES, TITLE_ROWS, columns_for
from mmkg.io.numbers import is_code, is_missing, parse_number
from mmkg.io.options import ReadOptions
from mmkg.io.picture_files import PictureFinder
from mmkg.io.source import DetailsById, Source
from mmkg.io.tables import Row, Table


def read_entities(
    table: Table, source: Source, pictures: PictureFinder, options: ReadOptions
) -> None:
    known = set(map(canonical, source.entity_ids()))
    items = _ItemTable(table, known, source.warnings, source.takes_newcomers)
    items.read_texts(source.entities)
    source.listed_entities.update(id_ for id_, _ in items.rows)
    for column, (id_, row) in itertools.product(items.roles["image"], items.rows):
        if cell := row.cell(column):
            place = f"{table.source}, line {row.line}"
            source.entities[id_].pictures.update(pictures.named_in(cell, place))

    unused = []
    for column in items.other_columns():
        name = items.header[column]
        numbers = items.numbers(column, options.decimal) if name else None
        if numbers and items.header.count(name) > 1:
            raise InputError(f"{table.source} has two columns called {name!r}. Rename one.")
        for id_, number in (numbers or {}).items():
            source.entities[id_].numbers[name] = number
        if numbers is None:
            unused.append(repr(name))
    what = f"of {items.name} left unused, being neither id, name, description, image nor numbers"
    source.warn_of(("column", "columns"), what, unused)
    factless = sorted({id_ for id_, _ in items.rows if canonical(id_) not in known})
    if not source.takes_newcomers:
        source.warn_of(("entity", "entities"), f"listed in {items.name} but in no fact", factless)


def read_relations(table: Table, source: Source) -> None:
    known = set(map(canonical, source.relation_ids()))
    _ItemTable(table, known, source.warnings).read_texts(source.relations)


class _ItemTable:
    """A table with a row per id. Without a header its columns are id, name, description, image."""

    def __init__(
        self, table: Table, known_ids: Container[str], warnings: list[str], all_new: bool = False
    ) -> None:
        """With `all_new`, it is no mistake if none of its ids is known."""
        self.table, self.all_new = table, all_new
        self.warnings = warnings
        self.name = Path(table.source).name
        rows = list(table.rows)
        header = table.header or self._take_header(rows, known_ids)
        self.header = header or list(ITEM_ROLES)
        self.roles = {role: columns_for(role, self.header) for role in ITEM_ROLES}
        rows = [row for row in rows if row.cells != header]

        self.id_column = (
            self._find_ids(rows, known_ids, has_header=header is not None) if rows else 0
        )
        for row in rows:
            if not row.cell(self.id_column):
                raise table.error(row, "the row has no id. Fill it in, or delete the row.")
            if len(row.cells) > len(self.header):
                raise table.error(
                    row,
                    f"the row has {len(row.cells)} cells for the columns {a_few(self.header, 9)}. "
                    "Name each column in a header row, and quote cells that hold the separator.",
                )
        self.rows = [(row.cell(self.id_column), row) for row in rows]

    def _find_ids(self, rows: list[Row], known_ids: Container[str], has_header: bool) -> int:
        """The column called id, or else the one that holds most of the graph's ids."""
        source = self.table.source
        matches = Counter(
            at
            for row in rows
            for at, cell in enumerate(row.cells[: len(self.header)])
            if canonical(cell) in known_ids
        )
        if self.all_new and self.roles["id"] and has_header:
            return self.roles["id"][0]
        if self.all_new and not matches:
            raise InputError(f"{source}: add a header row, in which one column is called id.")
        if not matches:
            raise InputError(
                f"{source}: no column holds any id that the facts use; its first row is "
                f"{a_few(rows[0].cells)}. Write the ids alike in both files."
            )
        most = [at for at in sorted(matches) if matches[at] == max(matches.values())]
        if not has_header and 0 not in most:
            raise InputError(
                f"{source}: the ids are not in the first column. Add a header row that names "
                "the columns: id, name, description, image."
            )
        if named := [column for column in self.roles["id"] if matches[column]]:
            return named[0]
        with_role = set().union(*self.roles.values())
        choices = [at for at in most if at not in with_role] or most[:1]
        names = a_few([repr(self.header[at]) for at in choices])
        if len(choices) > 1:
            raise InputError(f"{source}: the ids may be in any of {names}. Call the right one id.")
        self.warnings.append(f"{self.name}: took the ids from the column headed {names}.")
        return choices[0]

    def _take_header(self, rows: list[Row], known_ids: Container[str]) -> list[str] | None:
        """Remove the header and any titles above it from `rows`, and return the header."""
        for at, row in enumerate(rows[:TITLE_ROWS]):
            roles = {role for role in ITEM_ROLES if columns_for(role, row.cells)}
            is_item = canonical(row.cells[0]) in known_ids
            if is_item and not {"id", "name"} <= roles:
                break
            is_title = len(row.cells) == 1 and any(len(r.cells) > 1 for r in rows[:TITLE_ROWS])
            if (roles or _heads_numbers(row, rows[at + 1 :])) and not is_title:
                if at:
                    self.warnings.append(f"{self.name}: skipped {counted(at, 'title row')}.")
                del rows[: at + 1]
                return row.cells
        return None

    def read_texts(self, details: DetailsById) -> None:
        """An id may have several rows, as for several pictures, but they must agree."""
        for id_, row in self.rows:
            names = [row.cell(column) for column in self.roles["name"]]
            descriptions = [row.cell(column) for column in self.roles["description"]]
            texts = {
                "name": next(filter(None, names), ""),
                "description": " ".join(filter(None, descriptions)),
            }
            for role, text in texts.items():
                text, earlier = " ".join(text.split()), getattr(details[id_], role)
                if text and earlier and text != earlier:
                    raise self.table.error(
                        row, f"{id_!r} already has the {role} {earlier[:60]!r}. Keep one of them."
                    )
                setattr(details[id_], role, text or earlier)

    def other_columns(self) -> list[int]:
        taken = {self.id_column}.union(*self.roles.values())
        return [column for column in range(len(self.header)) if column not in taken]

    def numbers(self, column: int, decimal: str | None) -> dict[str, float] | None:
        """The column's values by id, or None if it is not mostly numbers."""
        name = self.header[column]
        filled = [(id_, row) for id_, row in self.rows if not is_missing(row.cell(column))]
        cells = [row.cell(column) for _, row in filled]
        if any(map(is_code, cells)):
            return None
        readings = [[parse_number(cell, mark) for cell in cells] for mark in decimal or ".,"]
        fewest_odd = min(reading.count(None) for reading in readings)
        if 2 * fewest_odd >= len(cells):
            return None
        values, *rivals = (reading for reading in readings if reading.count(None) == fewest_odd)
        other = rivals[0] if rivals and not self.table.decimal else values

        numbers: dict[str, float] = {}
        odd_lines = []
        for (id_, row), cell, value, other_value in zip(filled, cells, values, other, strict=True):
            if value != other_value:
                raise self.table.error(
                    row,
                    f"{cell!r} in the column {name!r} depends on whether the decimal mark is a "
                    "point or a comma. Name it with --decimal.",
                )
            if value is None:
                odd_lines.append(row.line)
            elif numbers.setdefault(id_, value) != value:
                raise self.table.error(row, f"{id_!r} already has another {name!r}. Keep one.")
        if odd_lines:
            self.warnings.append(
                f"{self.name}: the column {name!r} has {counted(len(odd_lines), 'cell')} without a "
                f"number, taken as missing (line {a_few(odd_lines)})."
            )
        return numbers


def _heads_numbers(row: Row, below: list[Row]) -> bool:
    """Whether the row has a word above a column of numbers, as only a header does."""

    def is_number(cell: str) -> bool:
        return any(parse_number(cell, mark) is not None for mark in ".,")

    for column, word in enumerate(row.cells[1:], 1):
        cells = [other.cell(column) for other in below[:100] if other.cell(column)]
        if cells and word and not is_number(word) and all(map(is_number, cells)):
            return True
    return False
