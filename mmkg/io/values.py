"""The values in the cells of a link column: what separates them, and what is no value."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from mmkg.io.list_cells import are_lists, listed_in
from mmkg.io.names import says

# The first that fits wins, so a comma beside any other mark is part of a value.
_MARKS = {
    "\n": r"\n",
    "|": r"\|",
    ";": ";",
    "、": "、",
    ",": r"(?<!\\),(?! (?:Inc|Ltd|LLC|Jr|Sr)\b)",
    "/": r"(?<=\s)/(?=\s)",
    "+": r"(?<=\s)\+(?=\s)",
    " ": " ",
}
_NEEDS_CARE = re.compile(r"[(&\\]|, [ILJS]")
# A mark within brackets, or at the end of an entity such as `&amp;`, separates nothing.
_ENTITY = r"&(?:#\w+|amp|nbsp|quot|apos|[lg]t|[lr][sd]quo|szlig|\w(?:acute|grave|uml|tilde|dash));"
_SPLITS = {
    mark: re.compile(rf"\([^()\n]*\)|{_ENTITY}|({pattern})") for mark, pattern in _MARKS.items()
}
PLACEHOLDER = r"[-–—?.]+|(?i:n/a|n\.a\.?|tb[dc]|\(blank\))|nan|NaN|null|NULL|<NA>|\\N"
_IS_PLACEHOLDER = re.compile(f"|{PLACEHOLDER}")
_FULL_NAME = re.compile(r"[A-ZÀ-Þ][\w.'’-]*( [\w.'’-]+){1,3}")
_LAST_OF_LIST = re.compile(r" (&|&amp;|and|und|et) ")
SAMPLE = 5000


def mark_of(separator: str) -> str:
    return "\n" if "\n" in separator else separator.strip() or separator


def _parts(cell: str, mark: str) -> list[str]:
    """As they stand between the marks, with their spaces."""
    if mark not in cell or not (mark in "/+" or _NEEDS_CARE.search(cell)):
        return cell.split(mark)
    cuts = [found.start() for found in _SPLITS[mark].finditer(cell) if found.group(1)]
    return [cell[start + 1 : end] for start, end in pairwise([-1, *cuts, len(cell)])]


def find_separator(
    cells: Mapping[str, int], name: str, known: Collection[str] = (), of_sets: bool = False
) -> str:
    """What stands between the values of a cell; or nothing, if each cell is one value.

    Args:
        cells: How often each distinct cell occurs.
        name: The column's.
        known: The values that a run has in this column.
        of_sets: Whether the user says that the cells are sets.
    """
    if are_lists(list(cells)[:SAMPLE]):
        return "\n"  # As for the lists in a DataFrame.
    of_sets = of_sets or says("links", name)
    for mark in _MARKS:
        marked = [cell for cell in cells if mark in cell and cell not in known]
        several = {c: parts for c in marked[:SAMPLE] if len(parts := _parts(c, mark)) > 1}
        # A few odd cells do not make a column one of sets.
        share = sum(cells[cell] for cell in marked) / max(sum(cells.values()), 1)
        if not several or (not of_sets and (share < 0.005 or mark == " ")):
            continue
        sets = [[part.strip().casefold() for part in parts] for parts in several.values()]
        alone = [cell for cell in (*list(cells)[: 4 * SAMPLE], *known) if cell not in several]
        leading = {own[0] for own in sets} | {cell.casefold() for cell in alone}
        # A member of a set also stands first or alone. A first name or a county never does.
        later = [part for own in sets for part in own[1:] if part]
        moves = sum(part in leading for part in later) / max(len(later), 1)
        # And it stands later too. A town before its country never does, nor `dark` before `red`.
        following = set(later) if mark == " " else {*later, *map(str.casefold, alone)}
        returns = sum(own[0] in following for own in sets) / len(sets)
        if mark == ",":
            fits = _comma_separates(several, cells, moves, returns, name, of_sets)
        elif mark == " ":
            fits = min(moves, returns) >= 0.7 and share > 0.5
        else:
            is_plain = mark not in "/+" and (of_sets or share > 0.02)
            fits = bool(later) and (is_plain or moves >= 0.3)
        if fits:
            pairs = (pair for parts in several.values() for pair in pairwise(parts))
            forms = Counter(
                " " * a.endswith(" ") + mark + " " * b.startswith(" ") for a, b in pairs
            )
            return mark if mark.isspace() else forms.most_common(1)[0][0]
    return ""


def _comma_separates(
    several: Mapping[str, list[str]],
    cells: Mapping[str, int],
    moves: float,
    returns: float,
    name: str,
    of_sets: bool,
) -> bool:
    """Of all marks, the comma is most often part of a value."""
    parts = [part.strip() for own in several.values() for part in own]
    are_few = 2 * len(several) < min(len(cells), SAMPLE)
    # Joel Coen, Ethan Coen
    if says("people", name) and sum(map(bool, map(_FULL_NAME.fullmatch, parts))) > 0.9 * len(parts):
        return True
    # Smith, John
    pairs = sum(len(own) == 2 and not own[0].islower() for own in several.values())
    if says("people", name) or not (of_sets or are_few or pairs < 0.9 * len(several)):
        return moves >= 0.7 and returns > 0
    # soft, artisan
    lasts = [own[-1].strip() for own in several.values()]
    if all(map(str.islower, parts)) and returns >= 0.3 and len(set(lasts)) < len(lasts):
        return True
    is_spaced = any(own[1].startswith(" ") for own in several.values())
    are_words = not is_spaced and not any(part[:1].isdigit() for part in parts)
    # Home, Garden & DIY
    are_fixed = len(set(parts)) == len(parts) and max(cells[cell] for cell in several) > 1
    are_fixed &= is_spaced and (are_few or all(map(_LAST_OF_LIST.search, several)))
    return moves >= 0.3 or ((of_sets or are_words) and not are_fixed)


def split_cells(
    cells: Sequence[str], separator: str, known: Collection[str] = ()
) -> list[tuple[str, ...]]:
    """The values of each of a column's distinct cells. A placeholder is none."""
    mark = mark_of(separator)
    split = [_parts(cell, mark) if mark else [cell] for cell in cells]
    if mark and (bound := _bound_pairs(split, mark, known)):
        split = [_rejoined(parts, mark, bound) for parts in split]
    for at, cell in enumerate(cells if mark else ()):
        if (listed := listed_in(cell)) is not None:
            split[at] = listed
    words = {part: part.strip() for parts in split for part in parts}
    gaps = set(filter(_IS_PLACEHOLDER.fullmatch, words.values()))
    # Among codes, NA is Namibia or North America.
    codes = [word for word in (*words.values(), *known) if word not in gaps]
    if (
        2 * sum(word.isupper() and len(word) < 6 for word in codes if word != "NA")
        <= len(codes) - 1
    ):
        gaps |= {"NA", "na"} - set(known)
    own = ((words[part] for part in parts if words[part] not in gaps) for parts in split)
    return [tuple(dict.fromkeys(values)) for values in own]


def _bound_pairs(split: list[list[str]], mark: str, known: Collection[str]) -> set[tuple[str, str]]:
    """Parts that are one value: as in a run, or since neither ever occurs without the other."""
    bound = {_joint(*pair) for value in known for pair in pairwise(_parts(value, mark))}
    if mark == "," and not known:
        sets = split[: 4 * SAMPLE]
        counts = Counter(step.strip() for own in sets for part in own for step in part.split(">"))
        joints = Counter(_joint(*pair) for parts in sets for pair in pairwise(parts))
        for (a, b), count in joints.items():
            is_sure = count > 2 or (len(sets) > 10 and _LAST_OF_LIST.search(b))
            bound.update([(a, b)] if is_sure and count == counts[a] == counts[b] else [])
    return bound


def _joint(before: str, after: str) -> tuple[str, str]:
    """What stands on either side of a mark: of a path, only the nearest step."""
    return before.rpartition(">")[2].strip(), after.partition(">")[0].strip()


def _rejoined(parts: list[str], mark: str, bound: set[tuple[str, str]]) -> list[str]:
    values = parts[:1]
    for before, part in pairwise(parts):
        if _joint(before, part) in bound:
            values[-1] += mark + part
        else:
            values.append(part)
    return values
