"""The rules for the columns of a catalogue."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from mmkg.io.assignment import AS_IN_RUN, ASKED, BY_NAME, Items, Roles
from mmkg.io.columns import FALSE, NUMBER, TRUE, TRUTH, WHOLE, Column
from mmkg.io.dates import are_dates
from mmkg.io.list_cells import are_lists
from mmkg.io.names import fit, plain, says
from mmkg.io.tables import matches
from mmkg.io.values import PLACEHOLDER, SAMPLE, find_separator, split_cells
from mmkg.io.variants import conflicts, find_items, is_axis

LINKS = ("link", "links")
_PICTURE = r"(?is).*\.(jpe?g|png|webp|gif|tiff?|bmp|heic|avif|jp2)([?#,;|\n].*)?"
_ADDRESS = r"(?i)(https?://|www\.)\S+|\S+@\S+\.\w+|\S+\.(pdf|svg|html?|zip|mp[34])"
_TIME = r"(?i).*\d:\d\d(:\d\d| ?[ap]m\b).*"
_CODE = r"[!-~]*\d[!-~]*"
_UNNAMED = r"(column|unnamed) \d+|index|level 0"


@dataclass(frozen=True)
class Precedent:
    """What a run knows of a catalogue's columns."""

    roles: Mapping[str, str]
    values: Mapping[str, Collection[str]]
    """Those of each link column."""
    separators: Mapping[str, str] = field(default_factory=dict)
    is_whole: bool = True
    """False for a run of a graph, which knows only its relations, and not which are of sets."""


def give_catalogue_roles(roles: Roles, precedent: Precedent | None, warnings: list[str]) -> None:
    """Also finds `roles.items`, and the separator of each column of sets."""
    if precedent:
        _follow(roles, precedent)
    _find_name(roles)
    _find_id(roles)
    roles.items = items = find_items(roles, warnings)
    for column in roles.free(lambda c: varies(c, items)):
        column.take(*_role_of_detail(column))
    for column in roles.free():
        column.take(*_role_of(column, _counts(column, items)))
        if precedent and column.role in LINKS:
            column.take("text", "no relation of the run")
    for column in (c for c in roles.columns if c.role in LINKS):
        _settle_sets(column, _counts(column, items), precedent)
    usual = next((c.separator for c in roles.of("links") if c.separator.strip(" +")), ", ")
    for column in roles.of("links"):
        column.separator = column.separator or usual
    if not roles.of("name") and not (precedent and precedent.is_whole):
        _choose_name(roles)


def varies(column: Column, items: Items) -> bool:
    """Whether a column tells an item's variants apart, rather than one item from another."""
    shared = np.count_nonzero(np.bincount(items.of_row) > 1)
    if says("variant", column.name) and (shared or " " in plain(column.name)):
        return True
    if not shared:
        return False
    is_usual = is_axis(column)
    differing = len(conflicts(items.of_row, column.codes * (is_usual | ~items.is_variation)))
    return differing > (0 if is_usual or shared < 3 else max(1, shared / 5))


def _follow(roles: Roles, precedent: Precedent) -> None:
    """A column takes the name that it has in the run, and its role unless another was asked."""
    present = {column.name for column in roles.columns}
    lacking = {plain(name) or name: name for name in precedent.roles if name not in present}
    for column in (c for c in roles.columns if c.name not in precedent.roles):
        column.name = lacking.pop(plain(column.name), column.name)
    for column in roles.free(lambda c: c.name in precedent.roles):
        role = precedent.roles[column.name]
        column.take("ignore" if role in ("id", "name") and roles.of(role) else role, AS_IN_RUN)
    roles.give("ignore", "not in the run", lambda _: precedent.is_whole)


def _find_name(roles: Roles) -> None:
    named = roles.free(lambda c: says("name", c.name) and len(c.values) and not _is_plain_number(c))
    # A record's label is its publisher.
    named = [c for c in named if plain(c.name) != "label" or c.uniqueness > 0.8]
    best = sorted(
        named, key=lambda c: (c.uniqueness < 0.2, _filled(c) < 0.8, plain(c.name) == "label")
    )
    roles.settle("name", BY_NAME, best[:1])


def _is_plain_number(column: Column) -> bool:
    return len(column.values) > 4 and column.share(r"[\d.,]+") == 1


def _find_id(roles: Roles) -> None:
    """A product's key before a variant's, a usual name before another, and then content."""
    names = roles.of("name")
    # An `Item` such as `Cheeseburger` is a name.
    worded = roles.free(lambda c: not names and _is_called(c, "item") and c.share(_CODE) < 0.5)
    roles.settle("name", BY_NAME, worded[:1])
    filled = roles.free(lambda c: _filled(c) >= 0.5)
    keys = [c for c in filled if c.uniqueness > 0.9 and not c.is_fractional]
    keys = [c for c in keys if not (says("link", c.name) or _is_called(c, _UNNAMED))]
    handles = [c for c in filled if plain(c.name).endswith("handle") and c.share(r"\S+") == 1]
    handles = [c for c in handles if c in keys or any(_names_agree(c, name) for name in names)]
    usual = [c for c in filled if fit("id", c.name) > 1 and "handle" not in plain(c.name)]
    usual = [c for c in usual if c in keys or c.at == 0 or fit("id", c.name) > 2 or _is_sku(c)]
    usual.sort(key=lambda c: (not c.codes.all(), -fit("id", c.name)))
    others = [c for c in keys if says("id", c.name) or c.name == "#"]
    others.sort(key=lambda c: (not c.codes.all(), c.uniqueness < 1))
    roles.settle("id", BY_NAME, [*handles, *usual, *others][:1])
    first = roles.free(lambda c: c.at == 0 and c.uniqueness == _filled(c) == 1)
    codes = [c for c in first if c.share(_CODE) == 1 and not says("measure", c.name)]
    codes = [
        c
        for c in codes
        if c.share(WHOLE) == 1 or not (c.is_fractional or are_dates(c.values[:SAMPLE]))
    ]
    codes = [c for c in codes if not (_is_called(c, _UNNAMED) and c.share(WHOLE) == 1)]
    roles.settle("id", "a distinct code in each row", codes)


def _is_called(column: Column, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, plain(column.name)))


def _is_sku(column: Column) -> bool:
    return plain(column.name) == "sku"


def _names_agree(key: Column, name: Column) -> bool:
    return 2 * len(conflicts(key.codes, name.codes)) < len(key.values)


def _choose_name(roles: Roles) -> None:
    """Where no header says which is the name: the first column of short, mostly distinct texts."""
    texts = [c for c in roles.of("text") if c.reason not in (ASKED, BY_NAME) and c.uniqueness > 0.5]
    texts = [c for c in texts if _filled(c) > 0.5 > c.share(_CODE)]
    short = [c for c in texts if c.share(r".{0,60}\pL.{0,60}") > 0.9]
    roles.settle("name", "the first short, distinct texts", short[:1])


def _filled(column: Column) -> float:
    return float(np.mean(column.codes > 0))


def _counts(column: Column, items: Items) -> dict[str, int]:
    """For each distinct cell that is no placeholder, the number of items that have it."""
    is_used = (column.codes > 0) & ~(items.is_variation & column.codes[items.leads].any())
    pairs = pd.unique(items.of_row[is_used].astype(np.int64) << 32 | column.codes[is_used])
    places, codes = pd.factorize(pairs & 0xFFFFFFFF)
    cells = column.table.words.take(codes)
    is_value = ~matches(cells, PLACEHOLDER)
    counts = np.bincount(places, minlength=len(codes))[is_value]
    return dict(zip(cells.filter(is_value).tolist(), counts.tolist(), strict=True))


def _role_of_detail(column: Column) -> tuple[str, str]:
    """What varies within an item is never a link."""
    role, _ = _role_of(column, dict.fromkeys(column.values[:SAMPLE].tolist(), 1))
    is_told = is_axis(column) or "value" in plain(column.name)
    is_setting = says("variant", column.name) or says("id", column.name)
    if role in (*LINKS, "text"):
        role = "text" if len(column.values) and (is_told or not is_setting) else "ignore"
    return role, "of the variants"


def _role_of(column: Column, cells: Mapping[str, int]) -> tuple[str, str]:
    """By what the cells look like, where that settles it; and otherwise by the name."""
    name, sample = column.name, pa.array(list(cells)[:SAMPLE], pa.large_string())
    is_link = says("link", name) or says("links", name)

    def share(pattern: str) -> float:
        return matches(sample, pattern).mean()

    if not cells:
        return ("link", BY_NAME) if is_link and not says("text", name) else ("ignore", "empty")
    if share(_PICTURE) > 0.5:
        return "picture", "file names"
    if says("picture", name) and share(rf"{TRUTH}|\d\d?") < 1 and share(r".* .* .*") < 0.5:
        return "picture", BY_NAME
    if (share(_ADDRESS) > 0.5 and not is_link) or (says("address", name) and share(r".+\..+")):
        return "ignore", "addresses"
    if len(cells) == 1 and not is_link and sum(cells.values()) > 2 and not says("measure", name):
        return "ignore", "one value"
    if share(TRUTH) == 1 and share(TRUE) and share(FALSE) and not says("measure", name):
        return "link", "yes or no"
    if is_link and share(r"\d+(\s*[;|]\s*\d+|, ?\d+)*") == 1 and not says("measure", name):
        return "link", "classes, by name"
    is_dated = says("date", name) and not says("measure", name)
    if are_dates(sample) and (is_dated or not (says("id", name) or share(NUMBER) > 0.5)):
        return "date", "dates"
    if _are_classes(column, cells):
        return "link", "a few numbers that recur"
    if column.is_numeric or (column.unit and (len(cells) > 12 or says("measure", name))):
        return _role_of_numbers(column, cells)
    if (says("text", name) or says("date", name)) and not is_link:
        return "text", BY_NAME
    if share(_TIME) > 0.5:
        return "text", "times"
    is_code = share(r"(?s)\[.*\]|\{.*\}|.*</\w+>.*|\w+=.*") > 0.5
    if is_code and not are_lists(sample.tolist()):
        return "text", "markup or code"
    return _role_of_words(column, cells, is_link)


def _are_classes(column: Column, cells: Mapping[str, int]) -> bool:
    """Numbers with gaps that are chosen from a few, as stars and shoe sizes are."""
    count, name = sum(cells.values()), column.name
    if column.codes.all() or column.share(NUMBER) <= 0.5 or len(cells) < 2:
        return False
    if says("scale", name) or says("size", name):
        return len(cells) <= min(20, count / 3)
    is_measure = says("measure", name) or says("date", name) or column.is_fractional
    return not is_measure and len(cells) <= min(8, count / 10)


def _role_of_numbers(column: Column, cells: Mapping[str, int]) -> tuple[str, str]:
    # A few leading zeros, as of early years, do not make codes of a column.
    padded = column.share(r"0\d.*")
    is_class = _is_called(column, r".+ (id|code)|code|level|category .+") and column.share(WHOLE)
    if not is_class and (says("measure", column.name) or 0 < padded < 0.1):
        return "number", "numbers"
    is_index = _is_called(column, _UNNAMED) and column.uniqueness == column.share(WHOLE) == 1
    if column.is_running or is_index:
        return "ignore", "a running number"
    if (is_class or padded) and 1 < len(cells) <= sum(cells.values()) / 3:
        return "link", "codes that recur"
    return ("ignore", "codes, not measurements") if column.is_code else ("number", "numbers")


def _role_of_words(column: Column, cells: Mapping[str, int], is_link: bool) -> tuple[str, str]:
    """A link's values are short, and other items have them too."""
    lengths = [len(cell) for cell in list(cells)[:SAMPLE]]
    if not is_link and np.median(lengths) > 300:
        return "text", "long texts"
    cells = dict(islice(cells.items(), 4 * SAMPLE))
    separator, counts = find_separator(cells, column.name), Counter[str]()
    for values, count in zip(split_cells(list(cells), separator), cells.values(), strict=True):
        for value in values:
            counts[value.casefold()] += count
    recurring = sum(count for count in counts.values() if count > 1) / max(counts.total(), 1)
    # The steps of a path count one by one.
    words = np.mean([len(re.split("[>/]", value)[-1].split()) for value in counts] or [0])
    if is_link and words <= 8 and (recurring > 0.05 or counts.total() < 200):
        return "link", BY_NAME
    if words > (3.5 if len(counts) > 50 else 8):
        return "text", "free phrases"
    # Most makers have one item or two. Where such a column has gaps, its owner wants them filled.
    is_wanted = not (column.codes.all() or says("id", column.name) or _is_called(column, ".*name"))
    least = 0.2 if is_wanted and column.share(_CODE) < 0.5 else 0.5 if counts.total() > 100 else 0.4
    if recurring >= least and len(counts) > 1:
        return "link", "values that recur"
    return "text", "values that seldom recur"


def _settle_sets(column: Column, cells: Mapping[str, int], precedent: Precedent | None) -> None:
    """Whether a link column has one value to a cell or several, and what separates them."""
    if precedent and column.role == "links" and column.name in precedent.separators:
        usual, known = precedent.separators[column.name], precedent.values.get(column.name, ())
        is_absent = not any(usual.strip(" ") in cell for cell in cells)
        column.separator = (is_absent and find_separator(cells, column.name, known, True)) or usual
        return
    is_told = column.reason == ASKED or (precedent is not None and precedent.is_whole)
    if column.role == "link" and is_told:
        return
    known = precedent.values.get(column.name, ()) if precedent else ()
    column.separator = find_separator(cells, column.name, known, column.role == "links")
    if column.separator or (not cells and says("links", column.name)):
        column.role = "links"
