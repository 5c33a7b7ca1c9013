"""A catalogue: one wide table, with a row for each item."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mmkg.errors import InputError, did_you_mean
from mmkg.graph.catalogue import Catalogue
from mmkg.graph.vocabulary import canonical
from mmkg.io.assignment import ASKED, Items, Roles
from mmkg.io.catalogue_roles import LINKS, Precedent, varies
from mmkg.io.columns import EMPTY, Column
from mmkg.io.dates import parse_dates
from mmkg.io.folder import find_file
from mmkg.io.formats import DELIMITED, frame_table, read_table
from mmkg.io.markup import texts_in
from mmkg.io.names import plain
from mmkg.io.options import ReadOptions
from mmkg.io.roles import assign_roles
from mmkg.io.source import Source
from mmkg.io.tables import Table
from mmkg.io.text_files import format_of
from mmkg.io.values import PLACEHOLDER, split_cells
from mmkg.io.variants import conflicts
from mmkg.runtime.console import a_few

MAX_ITEMS = 200_000
STEMS = "catalog(ue)?"


@dataclass(frozen=True)
class Sheet:
    """A catalogue, and where its cells stand in the table that it was read from.

    Attributes:
        source: The table's own file, or the frame.
        table: The rows of data.
        places: Each column's position in `table.codes`.
        empty: For each link column and each item without a value in it, the `Table.lines` into
            which its value is to be written. A placeholder such as `n/a` is not empty.
        reasons: Why each column has its role.
    """

    catalogue: Catalogue
    source: Path | pd.DataFrame
    table: Table
    places: dict[str, int]
    empty: dict[str, dict[int, tuple[int, ...]]]
    reasons: dict[str, str]
    warnings: list[str]


def read_catalogue(
    data: Path | pd.DataFrame,
    options: ReadOptions,
    like: Catalogue | None = None,
    is_whole: bool = True,
) -> Sheet:
    """Read a table file, a DataFrame, or a folder with `catalogue.*` and perhaps `images/`.

    Args:
        like: A kept run's catalogue. Columns take their names, roles and separators from it,
            unless `options` give another role. A column that it lacks is ignored.
        is_whole: False if only the link columns of `like` are known to be the sheet's.
    """
    precedent = None
    if like is not None:
        values = {name: set[str]().union(*cells) for name, cells in like.links.items()}
        roles = {c: role for c, role in like.roles.items() if is_whole or c in like.links}
        precedent = Precedent(roles, values, like.separators, is_whole)
    place = data if isinstance(data, Path) else Path("the DataFrame")
    try:
        return read_into(data, Source(place, options), precedent)
    except (OSError, UnicodeError) as error:
        raise InputError(f"{place} cannot be read: {error}.") from error


def read_into(data: Path | pd.DataFrame, source: Source, precedent: Precedent | None) -> Sheet:
    """`source` gives the options and the pictures, and takes the warnings."""
    if isinstance(data, Path):
        data = _file_of(data)
        source.pictures.look_beside(data)
        whole = read_table(data, source.options, source.reader)
    else:
        whole = frame_table(data)
    roles = _roles(data, whole, source, precedent)
    items, table = roles.items, roles.table
    assert items is not None
    columns = [c for c in roles.columns if c.reason != "empty" or c.name != f"column {c.at + 1}"]
    texts = {c.name: _texts(c, items) for c in columns if c.role in ("name", "text")}
    names = next((texts[c.name] for c in roles.of("name")), [""] * len(items.leads))
    ids = _ids(roles, items, names, _row_numbers(data, whole, table), source)
    linked, known = [c for c in columns if c.role in LINKS], precedent.values if precedent else {}
    catalogue = Catalogue(
        ids,
        names,
        {c.name: c.role for c in columns},
        texts,
        {c.name: _numbers(c, items, source) for c in columns if c.role in ("number", "date")},
        _pictures(roles, items, ids, source),
        {c.name: _links(c, items, known.get(c.name, ()), source) for c in linked},
        {c.name: c.separator for c in roles.of("links")},
    )
    empty = {c.name: _empty_cells(c, roles, items) for c in linked}
    if not any(empty.values()):
        gaps = [c.name for c in linked if c.where(r"NA|\[\]|" + PLACEHOLDER).any()]
        gaps = [name for name in gaps if not all(catalogue.links[name])]
        source.warn_of("column", "with placeholders such as NA, which are never filled", gaps)
    places, reasons = {c.name: c.at for c in columns}, {c.name: c.reason for c in columns}
    return Sheet(catalogue, data, table, places, empty, reasons, source.warnings)


def _file_of(path: Path) -> Path:
    if file := find_file(path, STEMS) if path.is_dir() else path:
        return file
    raise InputError(
        f"{path} has no catalogue. Name the table catalogue.csv (or .xlsx, .tsv, .parquet), "
        "or give the table's own path."
    )


def _roles(
    data: Path | pd.DataFrame, whole: Table, source: Source, precedent: Precedent | None
) -> Roles:
    """The roles, or a refusal if they make no catalogue."""
    options, asked = source.options, source.options.asked
    index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(0)
    is_key = index.nlevels == 1 and (index.name is not None or index.inferred_type == "string")
    if by_index := is_key and index.is_unique and whole.has_header and "id" not in asked.values():
        title = "1" if index.name is None else str(index.name)
        options = replace(options, roles={title: "id", **(options.roles or {})})
    roles = assign_roles(whole, "catalogue", options, source.warnings, precedent=precedent)
    for column in roles.of("id") if by_index else ():
        column.reason = "the index" if column.reason == ASKED else column.reason
    for title, role in asked.items():
        if title.removeprefix(f"{whole.name}:") not in roles.asked:
            hint = did_you_mean(title, (column.name for column in roles.columns))
            raise InputError(f"{whole.source} has no column {title!r} to be the {role}.{hint}")
    if roles.items is None:
        raise InputError(f"{whole.source} has no rows of items.")
    if (count := len(roles.items.leads)) > MAX_ITEMS:
        raise InputError(
            f"{whole.source} has {count:,} items, and the limit is {MAX_ITEMS:,}. Split the sheet."
        )
    # Items that are added to a graph need no links.
    linked = [column for column in roles.columns if column.role in LINKS]
    if not linked and source.run is None:
        shown = a_few([f"{c.name}={c.role} ({c.reason})" for c in roles.columns], 30)
        raise InputError(
            f"{whole.source} has no link column, whose values items share, such as a category. "
            f"Its columns are {shown}. Name one with --role COLUMN=link, or with "
            "--role COLUMN=links if a cell holds several values."
        )
    if isinstance(data, pd.DataFrame):
        # The index, if it is a column, comes first.
        offset = whole.codes.shape[1] - data.shape[1]
        for column in (c for c in linked if c.at >= offset):
            cells = data.iloc[:, column.at - offset].dropna().head(100)
            if any(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
                column.role, column.separator = "links", "\n"
    return roles


def _row_numbers(data: Path | pd.DataFrame, whole: Table, table: Table) -> np.ndarray:
    """As a spreadsheet shows them. In a text file, one row may take several lines."""
    if not (isinstance(data, Path) and format_of(data) in DELIMITED):
        return table.lines
    breaks = pc.count_substring(whole.words, "\n").to_numpy()[whole.codes].sum(1)
    return table.lines - (breaks.cumsum() - breaks)[whole.lines.searchsorted(table.lines)]


def _ids(
    roles: Roles, items: Items, names: list[str], rows: np.ndarray, source: Source
) -> list[str]:
    by_row = [f"row {row}" for row in rows[items.leads].tolist()]
    if not roles.of("id"):
        return names if all(names) and len({*map(canonical, names)}) == len(names) else by_row
    cells = roles.table.cells(roles.of("id")[0].codes[items.leads])
    ids, taken, repeated = [], set[str](), []
    for cell, row in zip(cells, by_row, strict=True):
        id_ = cell or row
        while canonical(id_) in taken:
            repeated.append(id_ := f"{id_} ({row})")
        taken.add(canonical(id_))
        ids.append(id_)
    source.warn_of("item", "with the id of another, and so given its row as well", repeated)
    return ids


def _main_rows(column: Column, items: Items) -> np.ndarray:
    """The row with each item's cell: the first that is filled, or else its main row."""
    filled = np.flatnonzero((column.codes > 0) & ~items.is_variation)
    owners, firsts = np.unique(items.of_row[filled], return_index=True)
    rows = items.leads.copy()
    rows[owners] = filled[firsts]
    return rows


def _texts(column: Column, items: Items) -> list[str]:
    """An item's text is that of all its variants, and its name that of the first."""
    texts = np.array([*map(canonical, texts_in(column))], object)
    texts[column.where(PLACEHOLDER)] = ""
    if column.role == "name" or len(items.leads) == len(texts):
        return texts[_main_rows(column, items)].tolist()
    parts: list[dict[str, None]] = [{} for _ in items.leads]
    for item, text in zip(items.of_row.tolist(), texts, strict=True):
        parts[item][text] = None
    return [" ".join(filter(None, own)) for own in parts]


def _numbers(column: Column, items: Items, source: Source) -> np.ndarray:
    """The mean over each item's variants."""
    if column.role == "number":
        numbers = source.numbers_in(column)
    else:
        places, codes = pd.factorize(column.codes)
        days, is_sure = parse_dates(column.table.words.take(codes))
        numbers = days[places]
        lines = column.table.lines[np.isnan(numbers) & ~column.where(EMPTY)].tolist()
        source.warn_of("cell", f"of {column.name!r} with no date left out, at line", lines)
        if not is_sure:
            source.warnings.append(
                f"In {column.name!r} the day or the month may come first, so only the years are "
                "used. Write dates as in 2024-12-31."
            )
    return pd.Series(numbers).groupby(items.of_row).mean().to_numpy(copy=True)


def _pictures(roles: Roles, items: Items, ids: list[str], source: Source) -> list[tuple[str, ...]]:
    """Those named in cells, in their order, and then those that bear the item's id."""
    finder, table = source.pictures, roles.table
    files: dict[int, list[str]] = defaultdict(list)
    for column in roles.of("picture"):
        cells, found = column.cells(), dict[str, list[str]]()
        for at in np.flatnonzero(~column.where(f"{EMPTY}|{PLACEHOLDER}|no_selection")).tolist():
            if cells[at] not in found:
                place = f"{table.source}, line {table.lines[at]}"
                found[cells[at]] = finder.named_in(cells[at], place)
            files[int(items.of_row[at])] += found[cells[at]]
    item_of, unmatched = dict[str, int](), list[str]()
    # A variant's picture may bear the variant's own id.
    for column in (c for c in roles.columns if c.role == "id" or plain(c.name).endswith("sku")):
        if finder.folders and column.uniqueness == 1:
            item_of |= zip(column.cells(), items.of_row.tolist(), strict=True)
    item_of |= zip(ids, range(len(ids)), strict=True)
    for owner, _, own in finder.by_name(lambda: list(item_of)):
        if owner:
            files[item_of[owner]] += own
        else:
            unmatched += own.values()
    source.warn_of_pictures(unmatched)
    return [tuple(dict.fromkeys(files.get(at, ()))) for at in range(len(ids))]


def _links(
    column: Column, items: Items, known: Collection[str], source: Source
) -> list[tuple[str, ...]]:
    places, codes = pd.factorize(column.codes[_main_rows(column, items)])
    values = split_cells(column.table.cells(codes), column.separator, known)
    differing = conflicts(items.of_row, column.codes * ~items.is_variation)
    lines = column.table.lines[items.leads[differing]].tolist()
    what = f"given the first {column.name!r} of its rows, which differ, at line"
    source.warn_of("item", what, lines)
    return [values[at] for at in places.tolist()]


def _empty_cells(column: Column, roles: Roles, items: Items) -> dict[int, tuple[int, ...]]:
    """A value goes into every row of its item only where the sheet repeats such values."""
    if len(items.leads) < len(column.codes) and varies(column, items):
        return {}
    is_lead = np.zeros(len(column.codes), bool)
    is_lead[items.leads] = True
    is_open = (column.codes[_main_rows(column, items)] == 0)[items.of_row] & ~items.is_variation
    follows = ~is_lead & ~items.is_variation
    shown = [column.codes[follows & ~is_open], *(c.codes[follows] for c in roles.of("name"))]
    repeats = next((np.mean(codes > 0) > 0.5 for codes in shown if len(codes)), False)
    is_open &= is_lead | repeats
    lines: dict[int, tuple[int, ...]] = defaultdict(tuple)
    for item, line in zip(
        items.of_row[is_open].tolist(), column.table.lines[is_open].tolist(), strict=True
    ):
        lines[item] += (line,)
    return dict(lines)
