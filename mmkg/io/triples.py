"""Finding the facts in a table. Each row becomes a fact, is reported, or stops the reading."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmkg.console import a_few, counted
from mmkg.errors import InputError
from mmkg.io.bulk import regular_facts
from mmkg.io.columns import FACT_ROLES, columns_for, plain
from mmkg.io.fact_list import Fact, FactList
from mmkg.io.options import ReadOptions
from mmkg.io.tables import Row, Table

SAMPLE_ROWS = 1000
HEADER_SEARCH_ROWS = 50
_HOW_TO_NAME_COLUMNS = "Say which columns hold the head, the relation and the tail with --columns"


@dataclass(frozen=True)
class _Layout:
    columns: list[int]
    """Where the head, the relation and the tail stand."""
    width: int
    start: int = 0
    """The number of rows before the facts."""
    header: list[str] | None = None
    """The names that settled the columns, if any did."""


def read_facts(
    table: Table, options: ReadOptions, warnings: list[str], earlier: FactList | None = None
) -> FactList:
    """`earlier` facts of the same graph help to tell whether a first row is a header."""
    sample = list(itertools.islice(table.rows, SAMPLE_ROWS))
    if not sample:
        return FactList.of()
    name = Path(table.source).name
    layout = _layout(table, sample, options.fact_columns)
    skipped = [row.line for row in sample[: layout.start] if row.cells != layout.header]
    facts = None
    if table.plain and len(sample) == SAMPLE_ROWS > layout.start:
        line = sample[layout.start].line
        facts = regular_facts(table.plain, line, layout.columns, layout.width, layout.header)
    if facts is None:
        rows = itertools.chain(sample[layout.start :], table.rows)
        facts = FactList.of(_row_by_row(table, rows, layout, skipped))

    if layout.header is None:
        earlier = earlier or FactList.of()
        if not options.fact_columns:
            _check_column_order(table, facts, earlier)
        if table.header is None:
            first, settled = sample[layout.start], bool(options.fact_columns)
            _check_first_row(table, first, facts, earlier, settled, warnings)
        elif not options.fact_columns:
            warnings.append(f"{name}: took {a_few(table.header)} for head, relation and tail.")
    if skipped:
        warnings.append(
            f"{name}: skipped {counted(len(skipped), 'row')} of titles, "
            f"comments or repeated headers (line {a_few(skipped)})."
        )
    return facts


def _row_by_row(
    table: Table, rows: Iterable[Row], layout: _Layout, skipped: list[int]
) -> Iterator[Fact]:
    for row in rows:
        head, relation, tail = map(row.cell, layout.columns)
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
            raise table.error(
                row,
                "an id runs over several lines or values. Give each fact its own row, and close "
                "any open quote.",
            )
        else:
            yield head, relation, tail


def _layout(table: Table, sample: list[Row], chosen: list[str]) -> _Layout:
    if table.header is not None:
        return _stated_layout(table, table.header, chosen)

    width = Counter(len(row.cells) for row in sample).most_common(1)[0][0]
    numbered = _by_number(chosen)
    names = [] if numbered else chosen
    for at, row in enumerate(sample[:HEADER_SEARCH_ROWS]):
        columns = _by_name(row.cells, names)
        if columns and names:
            return _Layout(columns, len(row.cells), at + 1, row.cells)
        # With numbers for the columns, part of a header is enough to know it by.
        if (columns or (numbered and _role_words(row.cells) >= 2)) and _is_header(
            sample, at, relation_column=(numbered or columns or [])[1]
        ):
            return _Layout(numbered or columns or [], len(row.cells), at + 1, row.cells)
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


def _stated_layout(table: Table, header: list[str], chosen: list[str]) -> _Layout:
    if columns := _by_name(header, chosen) or _by_number(chosen):
        return _Layout(columns, len(header), header=[])
    in_order = all(columns_for(role, header) in ([], [at]) for at, role in enumerate(FACT_ROLES))
    if len(header) == 3 and in_order and not chosen:
        return _Layout([0, 1, 2], 3)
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


def _is_header(sample: list[Row], at: int, relation_column: int) -> bool:
    """Whether a row of column names is a header, with only titles above it, rather than a fact.

    `source, type, target` is a fact in a graph that has other facts of the relation `type`.
    """
    row = sample[at]
    word = row.cell(relation_column)
    if any(other.cell(relation_column) == word and other.cells != row.cells for other in sample):
        return False
    below = {cell for other in sample[at + 1 :] for cell in other.cells if cell}
    full_rows_above = [other for other in sample[:at] if _filled(other) >= 3]
    return all(below and below.isdisjoint(other.cells) for other in full_rows_above)


def _role_words(cells: Sequence[str]) -> int:
    words = [cell for cell in cells if len(cell) > 2]
    return sum(bool(columns_for(role, words)) for role in FACT_ROLES)


def _check_column_order(table: Table, facts: FactList, earlier: FactList) -> None:
    heads, relations, tails = (len(facts.used(at) | earlier.used(at)) for at in range(3))
    if relations > max(20, 3 * min(heads, tails)):
        raise InputError(
            f"{table.source}: the second column has {relations:,} different values and another has "
            f"{min(heads, tails):,}, so it may not be the relation. {_HOW_TO_NAME_COLUMNS}, as in "
            "1,3,2 (or 1,2,3 if the order is right)."
        )


def _check_first_row(
    table: Table, row: Row, facts: FactList, earlier: FactList, settled: bool, warnings: list[str]
) -> None:
    """A first row that shares nothing with the rest may be a header in unknown words."""
    total = len(facts) + len(earlier)
    if total < 2 or not facts or np.isin(facts.codes[1:], facts.codes[0]).any():
        return
    first = [facts.words[code] for code in facts.codes[0]]
    if not set(first).isdisjoint(earlier.words):
        return
    uses = Counter(relation for _, relation, _ in itertools.chain(facts, earlier))
    is_only_lone_relation = total > 5 and sum(count == 1 for count in uses.values()) == 1
    if not settled and (is_only_lone_relation or _role_words(first) >= 2):
        raise table.error(
            row,
            f"{_shown(row)} may be a header or a fact. {_HOW_TO_NAME_COLUMNS}: by name if it is "
            "a header, or as 1,2,3 if it is a fact.",
        )
    warnings.append(
        f"{Path(table.source).name}: line {row.line} ({_shown(row)}) was read as a fact, but "
        "shares nothing with the others. If it is a header, give its names to --columns."
    )


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_comment(row: Row) -> bool:
    return len(row.cells) < 3 and row.cells[0].startswith("# ")


def _shown(row: Row) -> str:
    return a_few([repr(cell[:40]) for cell in row.cells])
