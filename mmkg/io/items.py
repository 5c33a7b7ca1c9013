"""The tables that describe entities and relations: `entities.*` and `relations.*`."""

import itertools
from collections import Counter
from collections.abc import Container
from pathlib import Path

from mmkg.console import a_few, counted
from mmkg.errors import InputError
from mmkg.graph.vocabulary import canonical
from mmkg.io.columns import ITEM_ROLES, columns_for
from mmkg.io.numbers import is_missing, parse_number
from mmkg.io.options import ReadOptions
from mmkg.io.picture_files import PictureFinder
from mmkg.io.source import DetailsById, Source
from mmkg.io.tables import Row, Table

TITLE_ROWS = 10


def read_entities(
    table: Table, source: Source, pictures: PictureFinder, options: ReadOptions
) -> None:
    known = set(map(canonical, source.entity_ids()))
    items = _ItemTable(table, known, source.warnings)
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
        for id_, number in (numbers or {}).items():
            source.entities[id_].numbers[name] = number
        if numbers is None:
            unused.append(repr(name))
    what = f"of {items.name} left unused, being neither id, name, description, image nor numbers"
    source.warn_of(("column", "columns"), what, unused)
    factless = sorted({id_ for id_, _ in items.rows if canonical(id_) not in known})
    source.warn_of(("entity", "entities"), f"listed in {items.name} but in no fact", factless)


def read_relations(table: Table, source: Source) -> None:
    known = {canonical(fact[1]) for facts in source.facts.values() for fact in facts}
    _ItemTable(table, known, source.warnings).read_texts(source.relations)


class _ItemTable:
    """A table with a row per id. Without a header its columns are id, name, description, image."""

    def __init__(self, table: Table, known_ids: Container[str], warnings: list[str]) -> None:
        self.table = table
        self.name = Path(table.source).name
        rows = list(table.rows)
        header = table.header or self._take_header(rows, known_ids, warnings)
        self.header = header or list(ITEM_ROLES)
        self.roles = {role: columns_for(role, self.header) for role in ITEM_ROLES}
        rows = [row for row in rows if row.cells != header]

        # The ids are in the column that holds most of the graph's ids, whatever its name.
        matches = Counter(
            at for row in rows for at, cell in enumerate(row.cells) if canonical(cell) in known_ids
        )
        if rows and not matches:
            raise InputError(
                f"{table.source}: no column holds any id that the facts use; its first row is "
                f"{a_few(rows[0].cells)}. Write the ids alike in both files."
            )
        named = [column for column in self.roles["id"] if matches[column]]
        self.id_column = (named or [column for column, _ in matches.most_common(1)] or [0])[0]
        if header is None and self.id_column != 0:
            raise InputError(
                f"{table.source}: the ids are not in the first column. Add a header row that names "
                "the columns: id, name, description, image."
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

    def _take_header(
        self, rows: list[Row], known_ids: Container[str], warnings: list[str]
    ) -> list[str] | None:
        """Remove the header and any titles above it from `rows`, and return the header."""
        for at, row in enumerate(rows[:TITLE_ROWS]):
            roles = {role for role in ITEM_ROLES if columns_for(role, row.cells)}
            is_item = canonical(row.cells[0]) in known_ids
            if is_item and not {"id", "name"} <= roles:
                break
            is_title = len(row.cells) == 1 and any(len(r.cells) > 1 for r in rows[:TITLE_ROWS])
            if roles and not is_title:
                if at:
                    warnings.append(f"{self.name}: skipped {counted(at, 'title row')}.")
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
        """The column's values by id, or None if it is not a column of numbers."""
        cells = [(id_, row, row.cell(column)) for id_, row in self.rows]
        cells = [entry for entry in cells if not is_missing(entry[2])]
        readings = {
            mark: [parse_number(cell, mark) for _, _, cell in cells] for mark in decimal or ".,"
        }
        whole = {mark: values for mark, values in readings.items() if None not in values}
        if not whole:
            best = min(readings.values(), key=lambda values: values.count(None))
            if 5 * best.count(None) > len(best):
                return None
            _, row, cell = cells[best.index(None)]
            raise self.table.error(
                row,
                f"{cell[:40]!r} is not a number, unlike the rest of the column "
                f"{self.header[column]!r}. Correct it, or leave the cell empty.",
            )
        values = whole.get(self.table.decimal or ".") or next(iter(whole.values()))
        if len(whole) == 2 and not self.table.decimal:
            for (_, row, cell), point, comma in zip(cells, whole["."], whole[","], strict=True):
                if point != comma:
                    raise self.table.error(
                        row,
                        f"{cell!r} in the column {self.header[column]!r} may mean {point:g} or "
                        f"{comma:g}. Name the decimal mark with --decimal.",
                    )
        numbers: dict[str, float] = {}
        for (id_, row, _), value in zip(cells, values, strict=True):
            if value is not None and numbers.setdefault(id_, value) != value:
                raise self.table.error(
                    row, f"{id_!r} already has another {self.header[column]!r}. Keep one of them."
                )
        return numbers
