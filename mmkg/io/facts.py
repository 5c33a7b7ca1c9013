"""The facts of a table, by its roles. Each row is a fact, is reported, or stops the reading."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd

from mmkg.io.columns import EMPTY, FALSE, NEGATED, NUMBER, TRUE, Column
from mmkg.io.export import FORMULA
from mmkg.io.literals import TAGGED, Literals
from mmkg.io.names import FACT, id_space, plain
from mmkg.io.numbers import is_missing, parse_number
from mmkg.io.roles import Roles
from mmkg.io.source import UNNAMED_RELATION, FactList, Source
from mmkg.io.tables import Table, matches

_KGTK_LITERAL = r"[\"'].*[\"']|\^-?\d.*"


def read_facts(roles: Roles, source: Source, held_out: bool = False) -> FactList:
    """Texts among the facts go into `source` as details, unless the file is `held_out`."""
    table, name = roles.table, Path(roles.table.source).name
    if not len(table):
        return FactList.of()
    parts = [column for role in FACT for column in roles.of(role)]
    head, tail = parts[0], parts[-1]
    is_fact = ~_is_node(roles)
    _refuse_broken_rows(roles, parts, is_fact)
    label, is_marked = _labels(roles)
    is_whole = is_marked & np.logical_and.reduce([column.codes > 0 for column in parts])
    if (is_headless := is_fact & (head.codes == 0)).sum() > max(2, is_fact.sum() / 4):
        problem = "this row and many others have no head, as if cells were merged. Fill them in."
        raise table.error(is_headless.argmax(), problem)
    lines = table.lines[is_fact & ~is_whole].tolist()
    source.warn_of("row", f"of {name} left out for an empty cell or an error, at line", lines)
    is_fact &= is_whole
    if len(parts) == 3:
        is_fact &= ~_take_literals(parts, is_fact, source, held_out)

    rows = np.flatnonzero(is_fact)
    ids = np.stack([column.codes[rows] for column in parts])
    for column in roles.of("direction")[:1]:
        is_undirected = matches(table.words, "(?i)undirected")[column.codes[rows]]
        rows = np.concatenate([rows, rows[is_undirected]])
        ids = np.concatenate([ids, ids[::-1, is_undirected]], 1)
    columns = list(map(pd.factorize, ids))
    facts = FactList([table.cells(used) for _, used in columns], [codes for codes, _ in columns])
    if len(parts) == 2:
        facts.words.insert(1, [UNNAMED_RELATION])
        facts.codes.insert(1, np.zeros(len(rows), np.int64))
    if ".csv" in name and {"head_name", "tail_name"} <= {column.name for column in roles.columns}:
        # `complete` wrote it, with a mark before each id that a spreadsheet would calculate.
        facts.words = [
            [w.removeprefix("'") if FORMULA.match(w) else w for w in own] for own in facts.words
        ]
    if id_space(head.name) != id_space(tail.name) or source.has_space(id_space(head.name)):
        for at, column in ((0, head), (2, tail)):
            facts.words[at] = [id_space(column.name) + id_ for id_ in facts.words[at]]
    facts.label = label[rows]
    for column in roles.of("weight")[:1]:
        facts.weight = _weights(column, source)[rows]
    return facts


def nodes_of(roles: Roles) -> Table:
    """The header and the rows of nodes, where a table of edges has those too."""
    rows = [
        row for row, is_node in zip(roles.table.rows(), _is_node(roles), strict=True) if is_node
    ]
    header = [column.name for column in roles.columns]
    lines = [0, *roles.table.lines[_is_node(roles)]]
    return Table.of(roles.table.source, [header, *rows], lines=lines, has_header=True)


def _is_node(roles: Roles) -> np.ndarray:
    has_no_end = (roles.of("head")[0].codes == 0) & (roles.of("tail")[0].codes == 0)
    return has_no_end & bool(roles.of("id"))


def _refuse_broken_rows(roles: Roles, parts: list[Column], is_fact: np.ndarray) -> None:
    table, last = roles.table, max(parts, key=lambda column: column.at)
    has_line_break = matches(table.words, "(?s).*\n.*")
    problems = {
        f"the row is short: it has no {last.role}. Fill that in, or delete the row.": (
            table.lengths <= last.at
        ),
        "an id runs over several lines or values. Give each fact its own row, and close any open "
        "quote.": np.logical_or.reduce([has_line_break[column.codes] for column in parts]),
    }
    for problem, is_broken in problems.items():
        if (is_broken & is_fact).any():
            raise table.error((is_broken & is_fact).argmax(), problem)


def _labels(roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    """For each row, whether it is true, and whether that is known."""
    label, is_marked = np.ones((2, len(roles.table)), bool)
    for column in roles.of("label") + roles.of("negated"):
        is_label, words = column.role == "label", roles.table.words
        is_empty = matches(words, EMPTY)[column.codes]
        yes, no = (matches(words, p)[column.codes] for p in (TRUE if is_label else NEGATED, FALSE))
        # The qualifiers of biomedical annotations say other things beside NOT.
        if (is_odd := ~(yes | no | is_empty)).any() and plain(column.name) != "qualifier":
            line = roles.table.lines[is_odd.argmax()]
            problem = (
                f"in line {line}, {column.title!r} is neither true nor false, so it may be no mark"
            )
            raise roles.doubt(problem, column, "weight", "ignore")
        label &= ~(no if is_label else yes)
        # Where only the false facts are marked, an empty cell is a true one.
        is_marked &= ~(is_empty & is_label & yes.any())
    return label, is_marked


def _weights(column: Column, source: Source) -> np.ndarray:
    codes, used = pd.factorize(column.codes)
    cells = column.table.cells(used)
    numbers = [parse_number(cell, source.options.decimal) for cell in cells]
    odd = [
        cell for cell, x in zip(cells, numbers, strict=True) if x is None and not is_missing(cell)
    ]
    source.warn_of("weight", f"in {column.title!r} taken as missing, being no number", odd)
    return np.array([math.nan if x is None else x for x in numbers], np.float32)[codes]


def _take_literals(
    parts: list[Column], is_fact: np.ndarray, source: Source, held_out: bool
) -> np.ndarray:
    """The rows whose tail is a text, such as `'hinge'@en`, and no entity."""
    head, relation, tail = parts
    table = head.table
    found = matches(table.words, TAGGED)[tail.codes]
    if (plain(relation.name), plain(tail.name)) == ("label", "node2"):
        found |= matches(table.words, _KGTK_LITERAL)[tail.codes]
        found |= matches(table.words, NUMBER)[tail.codes] & (head.share(NUMBER) == 0)
        found |= matches(table.words, "label|description|alias")[relation.codes]
    literals = Literals(table.source, held_out)
    for row in table[found & is_fact].rows():
        tagged = re.fullmatch(TAGGED, text := row[tail.at])
        text, language = tagged.groups() if tagged else (text.strip("\"'"), "")
        value = parse_number(row[tail.at]) or text.replace("\\'", "'")
        literals.add(row[head.at], row[relation.at], value, language)
    literals.write_to(source)
    return found
