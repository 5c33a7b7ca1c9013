"""Which rows of a catalogue are one item: a shop lists a product's variants row by row."""

import numpy as np
import pandas as pd

from mmkg.io.assignment import ASKED, Items, Roles
from mmkg.io.columns import Column
from mmkg.io.names import fit, plain, says
from mmkg.runtime.console import a_few, counted


def find_items(roles: Roles, warnings: list[str]) -> Items:
    """Rows are one item only as variants, or where they repeat an id and all else as well."""
    rows = np.arange(len(roles.table))
    is_variation, leads = _variations(roles)
    if not is_variation.any():
        if key := _product_key(roles):
            leads = np.where(key.codes, _first_alike(key.codes, *_telling_names(roles, key)), rows)
        elif (leads := _alike_but_for_size(roles)).tolist() == rows.tolist():
            leads = _repeated_rows(roles, warnings)
    firsts, of_row = np.unique(leads, return_inverse=True)
    return Items(of_row, firsts, is_variation)


def conflicts(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The groups whose rows hold different cells, empty ones aside."""
    is_filled = codes > 0
    pairs = pd.unique(groups[is_filled].astype(np.int64) << 32 | codes[is_filled])
    return np.flatnonzero(np.bincount(pairs >> 32) > 1)


def is_axis(column: Column) -> bool:
    """Whether its name is one by which variants usually differ."""
    return says("size", column.name) or says("colour", column.name)


def _first_alike(*columns: np.ndarray) -> np.ndarray:
    """For each row, the first with the same cells."""
    groups = np.zeros(len(columns[0]), np.int64)
    for codes in columns:
        groups = pd.factorize(groups << 32 | codes)[0]
    return np.unique(groups, return_index=True)[1][groups]


def _variations(roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    """The rows that call themselves variations of a parent, and for each row its parent or itself.

    WooCommerce names a parent by its SKU or as `id:12`.
    """
    leads, word = np.arange(len(roles.table)), r"(?i)variation(,.*)?|child"
    parents = [c for c in roles.columns if plain(c.name).startswith("parent ") or _is_parent(c)]
    kinds = [c for c in roles.columns if parents and len(c.values) < 20 and c.share(word)]
    if not kinds:
        return np.zeros(len(leads), bool), leads
    [parent, *_], is_variation = sorted(parents, key=lambda c: -len(c.values)), kinds[0].where(word)
    row_of: dict[str, int] = {}
    for column in (c for c in roles.columns if c.role == "id" or fit("id", c.name) > 1):
        own = [
            (cell, at) for at, cell in enumerate(column.cells()) if cell and not is_variation[at]
        ]
        row_of |= dict(own) | {f"{plain(column.name)}:{cell}": at for cell, at in own}
    for at, cell in enumerate(parent.cells()):
        if is_variation[at] and cell:
            leads[at] = row_of.setdefault(cell, at)
    roles.give("ignore", "joins variations to their product", (parent, kinds[0]).__contains__)
    return is_variation, leads


def _open(roles: Roles) -> list[Column]:
    """The columns that may join variants or tell them apart, also in a sheet read like a run's."""
    taken = ("id", "name", "link", "links")
    return [c for c in roles.columns if len(c.values) and c.reason != ASKED and c.role not in taken]


def _is_parent(column: Column) -> bool:
    return plain(column.name) == "parent"


def _product_key(roles: Roles) -> Column | None:
    """The column whose cell the variants of a product share."""
    groups = [c for c in _open(roles) if says("group", c.name) and not _is_parent(c)]
    for column in (c for c in (*groups, *roles.of("id")) if c.uniqueness < 1):
        sizes = np.bincount(column.codes[column.codes > 0])
        shared = np.count_nonzero(sizes > 1)
        names = (own.codes * (column.codes > 0) for own in roles.of("name"))
        differing = sum(len(conflicts(column.codes, codes)) for codes in names)
        axes = (c for c in roles.columns if says("variant", c.name) or is_axis(c))
        has_axis = any(len(conflicts(column.codes, c.codes * (column.codes > 0))) for c in axes)
        is_usual = shared > max(1, len(column.values) / 10)
        has_gaps = any(not own.codes[sizes[column.codes] > 1].all() for own in roles.of("name"))
        is_scheme = has_axis or is_usual or has_gaps or _has_store_views(roles)
        if column.role == "id" and (is_scheme or says("group", column.name)):
            return column
        if column.role != "id" and (has_axis or 2 * differing < shared):
            column.take("ignore", "joins variants to their product")
            return column
    return None


def _has_store_views(roles: Roles) -> bool:
    """Magento repeats a product for each language."""
    return any(plain(column.name) == "store view code" for column in roles.columns)


def _telling_names(roles: Roles, key: Column) -> list[np.ndarray]:
    """Under one id, another name is another item. A row without a name goes with the one above."""
    if key.role != "id" or _has_store_views(roles):
        return []
    names = (pd.Series(column.codes).where(column.codes > 0) for column in roles.of("name"))
    groups = (own.groupby(key.codes).ffill().groupby(key.codes).bfill() for own in names)
    return [own.fillna(0).to_numpy(np.int64) for own in groups]


def _alike_but_for_size(roles: Roles) -> np.ndarray:
    """Where no key joins them, variants repeat a name and all else but sizes, colours and codes."""
    rows = np.arange(len(roles.table))
    sizes = [c for c in _open(roles) if says("size", c.name) or says("variant", c.name)]
    if not (sizes and roles.of("name")) or any(c.reason == ASKED for c in roles.of("id")):
        return rows

    def may_vary(column: Column) -> bool:
        words = ("size", "colour", "variant", "id", "picture", "measure")
        return column in _open(roles) and any(says(word, column.name) for word in words)

    [name], fixed = roles.of("name"), (c for c in roles.columns if c.role != "id")
    leads = _first_alike(*(column.codes for column in fixed if not may_vary(column)))
    leads = np.where(name.codes, leads, rows)
    is_variant = np.isin(leads, np.hstack([conflicts(leads, size.codes) for size in sizes]))
    return np.where(is_variant, leads, rows) if is_variant.mean() > 0.3 else rows


def _repeated_rows(roles: Roles, warnings: list[str]) -> np.ndarray:
    """The rows that are wholly alike under one id."""
    rows = np.arange(len(roles.table))
    for key in (column for column in roles.of("id") if column.uniqueness < 1):
        leads = np.where(key.codes > 0, _first_alike(*roles.table.codes.T), rows)
        if lines := roles.table.lines[leads != rows].tolist():
            repeats = f"{counted(len(lines), 'row')} of {roles.table.name}"
            warnings.append(f"{repeats} taken for repeats of earlier ones, at line {a_few(lines)}.")
        return leads
    return rows
