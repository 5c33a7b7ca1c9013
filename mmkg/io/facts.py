"""The facts of a table, by its roles. Each row is a fact, is reported, or stops the reading."""

import re

import numpy as np

from mmkg.io.assignment import Roles
from mmkg.io.columns import EMPTY, FALSE, NEGATED, NUMBER, TRUE, Column
from mmkg.io.export import undefused
from mmkg.io.literals import TAGGED, Literals
from mmkg.io.names import FACT, id_space, plain
from mmkg.io.source import UNNAMED_RELATION, FactList, Source


def read_facts(roles: Roles, source: Source, held_out: bool) -> FactList:
    """Texts among the facts go into `source` as details, unless the file is `held_out`."""
    if not len(table := roles.table):
        return FactList.of()
    parts = [column for role in FACT for column in roles.of(role)]
    head, tail, is_fact = parts[0], parts[-1], ~roles.is_node
    label, is_whole = _labels(roles)
    for part in parts:
        is_short = is_fact & (table.lengths <= part.at)
        table.refuse(is_short, f"the row is short: it has no {part.role}. Fill it in or delete it.")
        problem = "an id runs over several lines or values. Is a quote open?"
        table.refuse(is_fact & part.where("(?s).*\n.*"), problem)
        is_whole &= part.codes > 0
    if (is_headless := is_fact & (head.codes == 0)).sum() > max(2, is_fact.sum() / 4):
        table.refuse(is_headless, "many rows have no head, as if cells were merged. Fill them in.")
    lines = table.lines[is_fact & ~is_whole].tolist()
    source.warn_of("row", f"of {table.name} left out for an empty cell or an error, at line", lines)
    if len(parts) == 3:
        is_whole &= ~_take_literals(parts, is_whole, source, held_out)

    rows = np.flatnonzero(is_whole)
    ids = np.stack([part.codes if is_whole.all() else part.codes[rows] for part in parts])
    for column in roles.of("direction"):
        is_undirected = column.where("(?i)undirected")[rows]
        rows, ids = np.append(rows, rows[is_undirected]), np.hstack([ids, ids[::-1, is_undirected]])
    columns = list(map(table.factorized, ids))
    words, codes = [used for used, _ in columns], [places for _, places in columns]
    if len(parts) == 2:
        words.insert(1, [UNNAMED_RELATION])
        codes.insert(1, np.zeros(len(rows), np.int64))
    words = as_meant(words, roles)
    if id_space(head.name) != id_space(tail.name) or source.has_space(id_space(head.name)):
        for at, end in ((0, head), (2, tail)):
            words[at] = [id_space(end.name) + id_ for id_ in words[at]]
    weights = (source.numbers_in(column)[rows] for column in roles.of("weight"))
    return FactList(words, codes, next(weights, None), label[rows])


def as_meant(words: list[list[str]], roles: Roles) -> list[list[str]]:
    """mmkg's own CSV files have a mark before each id that a spreadsheet would calculate."""
    is_ours = ".csv" in roles.table.name and {"head_name", "tail_name"} <= {
        c.name for c in roles.columns
    }
    return [list(map(undefused, own)) for own in words] if is_ours else words


def _labels(roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    """For each row, whether it is true, and whether that is known."""
    label, is_known = np.ones((2, len(roles.table)), bool)
    for column in roles.of("label") + roles.of("negated"):
        is_label = column.role == "label"
        yes, no, is_empty = map(column.where, (TRUE if is_label else NEGATED, FALSE, EMPTY))
        # The qualifiers of biomedical annotations say other things beside NOT.
        if (is_odd := ~(yes | no | is_empty)).any() and plain(column.name) != "qualifier":
            place = f"in line {roles.table.lines[is_odd.argmax()]}, {column.title!r}"
            raise roles.doubt(f"{place} is neither true nor false", column, "weight", "ignore")
        label &= ~(no if is_label else yes)
        # Where only the false facts are marked, an empty cell is a true one.
        is_known &= ~(is_empty & is_label & yes.any())
    return label, is_known


def _take_literals(parts: list[Column], rows: np.ndarray, source: Source, held: bool) -> np.ndarray:
    """A mask of the rows whose tail is a text, such as `'hinge'@en`, or a number of KGTK's."""
    head, relation, tail = parts
    found, literals = tail.where(TAGGED), Literals(head.table.source, held)
    if (plain(relation.name), plain(tail.name)) == ("label", "node2"):
        found |= tail.where(r"[\"'].*[\"']|\^-?\d.*") | relation.where("label|description|alias")
        found |= tail.where(NUMBER) & (head.share(NUMBER) == 0)
    for row in head.table[found & rows].rows():
        tagged = re.fullmatch(TAGGED, cell := row[tail.at])
        text, language = tagged.groups() if tagged else (cell.strip("\"'"), "")
        value = float(cell.replace(",", ".")) if re.fullmatch(NUMBER, cell) else text
        literals.add(row[head.at], row[relation.at], value, language)
    literals.write_to(source)
    return found
