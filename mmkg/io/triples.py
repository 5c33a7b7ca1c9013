"""Finding the facts in a table. Each row becomes a fact, is reported, or stops the reading."""

import itertools
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmkg.console import a_few, counted
from mmkg.errors import InputError
from mmkg.io.columns import FACT_ROLES, columns_for, plain
from mmkg.io.options import ReadOptions
from mmkg.io.tables import Row, Table

Fact = tuple[str, str, str]
SAMPLE_ROWS = 1000
_HOW_TO_NAME_COLUMNS = "Say which columns hold the head, the relation and the tail with --columns"


@dataclass(frozen=True)
class _Layout:
    columns: list[int]
    """Where the head, the relation and the tail stand."""
    width: int
    start: int = 0
    """The number of rows before the facts."""
    header: list[str] | None = None


def read_facts(
    table: Table, options: ReadOptions, warnings: list[str], earlier: Sequence[Fact] = ()
) -> list[Fact]:
    """`earlier` facts of the same graph help to tell whether a first row is a header."""
    sample = list(itertools.islice(table.rows, SAMPLE_ROWS))
    if not sample:
        return []
    layout = _layout(table, sample, options.fact_columns)
    skipped = [row.line for row in sample[: layout.start] if row.cells != layout.header]
    facts: list[Fact] = []
    for row in itertools.chain(sample[layout.start :], table.rows):
        head, relation, tail = (sys.intern(row.cell(column)) for column in layout.columns)
        if row.cells == layout.header or _is_comment(row):
            skipped.append(row.line)
        elif not (head and relation and tail):
            lacking = FACT_ROLES[(head, relation, tail).index("")]
            raise table.error(
                row,
                f"the row {_shown(row)} has no {lacking}. A fact needs a head, a relation and a "
                "tail: fill the cell in, or delete the row.",
            )
        elif len(row.cells) > layout.width:
            raise table.error(
                row,
                f"the row {_shown(row)} has {len(row.cells)} cells, not {layout.width}. "
                "If a cell holds the separator, put it in quotes.",
            )
        elif "\n" in head + relation + tail:
            raise table.error(row, "an id runs over several lines. Is a quote left open?")
        else:
            facts.append((head, relation, tail))

    if layout.header is None and not options.fact_columns:
        _refuse_doubtful(table, sample[layout.start], [*facts, *earlier])
    if skipped:
        warnings.append(
            f"{Path(table.source).name}: skipped {counted(len(skipped), 'row')} of titles, "
            f"comments or repeated headers (line {a_few(skipped)})."
        )
    return facts


def _layout(table: Table, sample: list[Row], chosen: list[str]) -> _Layout:
    if table.header is not None:
        return _Layout(_stated_columns(table, table.header, chosen), len(table.header), 0, [])

    width = Counter(len(row.cells) for row in sample).most_common(1)[0][0]
    numbered = _by_number(chosen)
    names = [] if numbered else chosen
    for at, row in enumerate(sample):
        columns = _by_name(row.cells, names)
        if columns and (names or not _is_used_as_relation(row, columns, sample)):
            return _Layout(numbered or columns, len(row.cells), at + 1, row.cells)
        # Rows above a header are titles, but a full row may be a fact and is never skipped.
        if _filled(row) >= max(width, 3) and not _is_comment(row) and not names:
            break
    if names:
        raise table.error(sample[0], f"no row names the columns {a_few(chosen)} (from --columns).")

    start = next((at for at, row in enumerate(sample) if _filled(row) > 1), 0)
    body = [row for row in sample[start:] if not _is_comment(row)] or sample
    if numbered:
        return _Layout(numbered, max(width, max(numbered) + 1), start)
    used = [at for at in range(width) if any(row.cell(at) for row in body)]
    if len(used) > 3:
        raise table.error(
            body[0],
            f"there are {len(used)} columns, and no header names the head, the relation and the "
            f"tail: {_shown(body[0])}. {_HOW_TO_NAME_COLUMNS}.",
        )
    columns = used if len(used) == 3 else [0, 1, 2]
    return _Layout(columns, columns[-1] + 1, start)


def _stated_columns(table: Table, header: list[str], chosen: list[str]) -> list[int]:
    if columns := _by_name(header, chosen) or _by_number(chosen):
        return columns
    in_order = all(columns_for(role, header) in ([], [at]) for at, role in enumerate(FACT_ROLES))
    if len(header) == 3 and in_order and not chosen:
        return [0, 1, 2]
    raise InputError(f"{table.source} has the columns {a_few(header, 12)}. {_HOW_TO_NAME_COLUMNS}.")


def _by_number(chosen: list[str]) -> list[int] | None:
    if chosen and all(name.isdecimal() and int(name) > 0 for name in chosen):
        return [int(name) - 1 for name in chosen]
    return None


def _by_name(header: list[str], chosen: list[str]) -> list[int] | None:
    """The one column for each role, or None if this is no such header."""
    if chosen:
        names = [plain(cell) for cell in header]
        found = [[at for at, name in enumerate(names) if name == plain(want)] for want in chosen]
    else:
        found = [columns_for(role, header) for role in FACT_ROLES]
    return [columns[0] for columns in found] if all(len(c) == 1 for c in found) else None


def _is_used_as_relation(header: Row, columns: list[int], sample: list[Row]) -> bool:
    """`source, type, target` is a fact in a graph that has other facts of the relation `type`."""
    word = header.cell(columns[1])
    return any(row.cell(columns[1]) == word and row.cells != header.cells for row in sample)


def _refuse_doubtful(table: Table, first: Row, facts: list[Fact]) -> None:
    """Stop where a table without a known header does not look like head, relation, tail."""
    if _opens_with_odd_row(facts):
        raise table.error(
            first,
            f"{_shown(first)} may be a header or a fact. {_HOW_TO_NAME_COLUMNS}: by name if it is "
            "a header, or as 1,2,3 if it is a fact.",
        )
    heads, relations, tails = (len({fact[at] for fact in facts}) for at in range(3))
    if relations > max(20, 3 * min(heads, tails)):
        raise InputError(
            f"{table.source}: the second column has {relations:,} different values and another has "
            f"{min(heads, tails):,}, so it may not be the relation. {_HOW_TO_NAME_COLUMNS}, as in "
            "1,3,2 (or 1,2,3 if the order is right)."
        )


def _opens_with_odd_row(facts: list[Fact]) -> bool:
    """Whether the first row looks like a header in words that we do not know."""
    if len(facts) < 2:
        return False
    first = list(facts[0])
    if not set(first).isdisjoint(itertools.chain.from_iterable(itertools.islice(facts, 1, None))):
        return False
    words = [cell for cell in first if len(cell) > 2]
    known_words = sum(bool(columns_for(role, words)) for role in FACT_ROLES)
    relation_uses = Counter(relation for _, relation, _ in facts)
    only_lone_relation = len(facts) > 5 and sum(uses == 1 for uses in relation_uses.values()) == 1
    return known_words >= 2 or only_lone_relation


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_comment(row: Row) -> bool:
    return len(row.cells) < 3 and row.cells[0].startswith("# ")


def _shown(row: Row) -> str:
    return a_few([repr(cell[:40]) for cell in row.cells])
