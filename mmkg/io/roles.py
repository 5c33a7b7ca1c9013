# ruff: noqa: B023
"""Which column is what. One function decides it for every table, from names and from content."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmkg.errors import InputError
from mmkg.graph.vocabulary import loose
from mmkg.io.columns import DATE, EMPTY, FALSE, NEGATED, NUMBER, TRUE, WHOLE, Column, parse_number
from mmkg.io.header import split_header
from mmkg.io.names import FACT, fit, plain
from mmkg.io.options import ROLES, ReadOptions
from mmkg.io.tables import Table
from mmkg.runtime.console import a_few

BY_NAME, BY_PLACE, ASKED, MARKS = "by name", "by place", "as asked", "true or false"
HEAD, FROM, TRUTH = fit("head", "head"), fit("head", "from"), f"{TRUE}|{FALSE}"


@dataclass(frozen=True)
class Roles:
    table: Table
    """The rows of data alone."""
    columns: list[Column]
    asked: list[str] = field(default_factory=list)
    """The columns of the options that it has."""

    @property
    def has_names(self) -> bool:
        return any(column.name for column in self.columns)

    @property
    def is_node(self) -> np.ndarray:
        """A mask of the rows of nodes, which APOC and SIF put in the table of edges."""
        has_no_end = (self.of("head")[0].codes == 0) & (self.of("tail")[0].codes == 0)
        return has_no_end & bool(self.of("id"))

    def of(self, role: str) -> list[Column]:
        return [column for column in self.columns if column.role == role]

    def free(self, test: Callable[[Column], object] = bool) -> list[Column]:
        """The columns without a role yet that pass the test."""
        return list(filter(test, self.of("")))

    def give(self, role: str, reason: str, test: Callable[[Column], object]) -> None:
        for column in self.free(test):
            column.take(role, reason)

    def best(self, role: str, test: Callable[[Column], object] = bool) -> list[Column]:
        """Of the free columns that pass the test, those whose name suits the role best."""
        named = self.free(lambda column: fit(role, column.name) and test(column))
        most = max((fit(role, column.name) for column in named), default=0)
        return [column for column in named if fit(role, column.name) == most]

    def settle(self, role: str, reason: str, choices: Sequence[Column]) -> None:
        """Give a role that only one column can have, unless one has it."""
        if choices and not self.of(role):
            if len(choices) > 1:
                raise self.doubt(f"the {role} may be {_titles(choices)}", choices[0], role)
            choices[0].take(role, reason)

    def doubt(self, readings: str, column: Column, *roles: str) -> InputError:
        # Another table may have a column of that name, which is not to be ignored.
        file = f"{self.table.name}:"
        titles = {role: file * (role == "ignore") + column.title for role in roles}
        cures = " or ".join(f"--role '{title}={role}'" for role, title in titles.items())
        return InputError(f"{self.table.source}: {readings}. Say which, as in {cures}.")


def assign_roles(
    table: Table,
    kind: str,
    options: ReadOptions,
    warnings: list[str],
    known: Collection[str],
    new: Collection[str] | None,
    numbers: Collection[str],
) -> Roles:
    """Give each column a role and a reason, or refuse and name the readings.

    Args:
        kind: What a row is of: "facts", "entities", "relations" or "vectors".
        known: The ids that the table should join with, each also in its `loose` form.
        new: For a table that need not join, such as one that adds to a run: the new heads of facts.
        numbers: The numeric columns of that run.
    """
    asked = options.roles_for(table.name, kind)
    names, body = split_header(table, kind == "facts", asked, known, warnings)
    names += [""] * (table.codes.shape[1] - len(names))
    roles = Roles(body, [Column(body, at, name) for at, name in enumerate(names)])
    for title, role in asked.items():
        alike = roles.free(lambda c: title == str(c.at + 1) or plain(c.title) == plain(title))
        found = roles.free(lambda c: c.name == title) or alike
        if role in (*FACT, "id") and len(found + roles.of(role)) > 1:
            raise InputError(f"{table.source}: only one column can be the {role}.")
        roles.give(role, ASKED, found.__contains__)
        roles.asked.extend([title] if found else [])
    if len(body) and kind == "facts":
        _mark_and_weigh(roles)
        _name_the_fact(roles)
        _place_the_rest(roles, known)
    elif len(body):
        _find_id(roles, known, is_wide := kind == "vectors", new)
        roles.give("number", "as in the run", lambda c: plain(c.name) in map(plain, numbers))
        roles.give("ignore", "a running number", lambda c: not (is_wide and c.at) and c.is_running)
        roles.give("number", BY_PLACE, lambda c: is_wide and len(c.values))
        _describe(roles, kind)
    roles.give("ignore", "empty", lambda c: not len(c.values))
    roles.give("ignore", "no role fits", bool)
    return roles


def _titles(columns: Sequence[Column]) -> str:
    return " or ".join(repr(c.name) if c.name else f"column {c.title}" for c in columns)


def _mark_and_weigh(roles: Roles) -> None:
    """The columns that say something about a fact."""
    for column in roles.free(lambda c: c.name.lower() == "type" and len(c.values)):
        is_rival = len(roles.free(lambda c: fit("relation", c.name) and len(c.values))) > 1
        if column.share("(?i)(un)?directed|mixed") > 0.5 and (is_rival or column.share("(?i)un.*")):
            column.take("direction", "as in Gephi")
        elif column.share("node|relationship") == 1 and is_rival:
            column.take("ignore", "the kind of row, as in APOC")
    filled = [column for column in roles.columns if len(column.values)]
    # KGTK's `label`, between the two ends, is the relation whatever it holds.
    labels = roles.free(lambda c: fit("label", c.name) and (c.at != 1 or len(filled) > 3))
    roles.give("label", MARKS, lambda c: c in labels and c.share(f"{TRUTH}|{EMPTY}") > 0.5)
    roles.give("negated", BY_NAME, lambda c: fit("negated", c.name) and c.share(NEGATED))
    roles.settle("weight", BY_NAME, roles.best("weight", lambda c: c.share(NUMBER) > 0.5)[:1])
    if len(filled) > 3 and not roles.has_names:
        roles.give("label", MARKS, lambda c: c is filled[-1] and c.share(TRUTH) == 1)
        roles.give("weight", "fractions", lambda c: c is filled[-1] and c.is_fractional)
        if len(roles.free(filled.count)) > 3 and filled[1].uniqueness >= filled[2].uniqueness:
            roles.give("ignore", "a running number", lambda c: c is filled[0] and c.is_running)


def _may_hold_ids(column: Column) -> bool:
    is_key = fit("index", column.name) and (column.uniqueness == 1 or column.share(WHOLE) == 1)
    is_measure = column.share(DATE) > 0.5 or column.is_fractional
    return bool(len(column.values)) and not (is_key or is_measure or fit("note", column.name))


def _name_the_fact(roles: Roles) -> None:
    """Head, relation and tail by their names. A pair of ends outranks a better one alone."""
    roles.settle("relation", BY_NAME, roles.best("relation", lambda c: len(c.values)))
    fits = [{fit(end, c.name) for c in roles.free()} for end in ("head", "tail")]
    paired = max(fits[0] & fits[1], default=0)
    for end in ("head", "tail"):
        named = roles.best(end, lambda c: not paired or fit(end, c.name) == paired)
        roles.settle(end, BY_NAME, named)
    if roles.of("tail"):
        roles.settle("weight", BY_NAME, roles.free(lambda c: c.name == "value" and c.share(NUMBER)))
    for head in (c for c in roles.of("head") if c.reason == BY_NAME and fit("head", c.name) < HEAD):
        _question(roles, head, roles.free(lambda c: _may_hold_ids(c) or fit("head", c.name)))


def _question(roles: Roles, head: Column, rivals: list[Column]) -> None:
    """`source` may be where a fact comes from, and `from` and `to` may say something about it."""
    [tail], [relation] = roles.of("tail") or [head], roles.of("relation") or [head]
    before, is_span = [c for c in rivals if c.at < tail.at], fit("head", head.name) == FROM
    is_dated = is_span and head.share(DATE) > 0.5
    if len(rivals) > 1 and (tail is head or (is_dated and before == rivals)):
        for column in (head, tail):
            column.take("ignore", "dates" if is_dated else "not paired with a tail")
        return
    is_flanked = bool(rivals) and rivals[0].at < relation.at < rivals[-1].at < head.at
    if (is_dated and len(rivals) > 1) or (is_span and is_flanked):
        raise roles.doubt(f"the head may be {_titles([rivals[0], head])}", rivals[0], "head")
    between = [c for c in before if c.at > head.at and len(c.values) > len(head.values)]
    rivals = before if head.at > tail.at else between if roles.of("relation") else []
    if rivals and not head.overlap(tail):
        if len(rivals) > 1 or not len(head.values) == 1 < len(rivals[0].values):
            raise roles.doubt(f"the head may be {_titles([*rivals, head])}", rivals[0], "head")
        head.take("ignore", "one value")
        rivals[0].take("head", BY_PLACE)


def _place_the_rest(roles: Roles, known: Collection[str]) -> None:
    """What no name settles goes by order, if there is just one column for each role."""
    lacking = [role for role in FACT if not roles.of(role)]
    left = roles.free(lambda c: len(c.values) and (c.name or not roles.has_names))
    for column in filter(_may_be_marks, left) if len(left) > len(lacking) else ():
        readings = f"{column.name!r} may say which facts are true, or something else"
        raise roles.doubt(readings, column, "label", "negated", "weight", "ignore")
    if roles.has_names and (lacking == ["relation"] or len(left) > len(lacking) < len(FACT)):
        left = list(filter(_may_hold_ids, left))
    if lacking == ["relation"] and left:
        is_between = roles.of("head")[0].at < left[0].at < roles.of("tail")[0].at
        if len(left) > 1 or not (is_between or len(left[0].values) == 1):
            readings = f"{_titles(left)} may be the relation, or the edges may have none"
            raise roles.doubt(readings, left[0], "relation", "weight", "ignore")
    if "relation" in lacking and len(left) == len(lacking) - 1:
        lacking.remove("relation")
    if lacking and len(left) != len(lacking):
        shown = a_few([repr(c.name or c.cells()[0][:40]) for c in roles.columns[:99]], 12)
        raise InputError(
            f"{roles.table.source} has the columns {shown}. Say which is the {lacking[0]}, by name "
            f"or number: --role COLUMN={lacking[0]}, or --columns for head, relation and tail."
        )
    for role, column in zip(lacking, left, strict=False):
        column.take(role, BY_PLACE)
    [head], [tail] = roles.of("head"), roles.of("tail")
    is_open = len(lacking) == 3 and not any(id_ in known for id_ in left[1].values[:99].tolist())
    if is_open and _may_be_the_tail(*left):
        readings = f"{_titles(left[1:2])} may not be the relation, but the tail"
        raise roles.doubt(readings, left[1], "relation", "tail")
    if head.name and head.share(WHOLE) == tail.share(WHOLE) == 1 and head.overlap(tail):
        kinds = roles.free(lambda c: fit("kind", c.name))
        is_typed = len(kinds) == 2 and _has_two_kinds([head, tail], kinds)
        if is_typed or head in left:
            readings = f"{head.name!r} and {tail.name!r} may number the same entities, or several"
            cure = (kinds[0], "ignore") if is_typed else (head, "head")
            raise roles.doubt(f"{readings} kinds. If several, write the kind into each id", *cure)
    if (is_node := (head.codes == 0) & (tail.codes == 0)).any():
        roles.settle("id", "rows of nodes", roles.best("id", lambda c: c.codes[is_node].all())[:1])


def _may_be_marks(column: Column) -> bool:
    is_binary = column.share(TRUE) and column.share(FALSE) and column.share(TRUTH) == 1
    is_graded = fit("label", column.name) and (column.share(TRUTH) or len(column.values) == 2)
    return bool(column.name and (is_binary or is_graded)) and not fit("note", column.name)


def _may_be_the_tail(head: Column, middle: Column, last: Column) -> bool:
    """Whether the second of three columns holds entities, or the third only measures them."""
    count, is_numbered = len(middle.values), head.share(NUMBER) == 1
    joins = middle.overlap(head) > max(0.3, 3 * last.overlap(head)) and count > 5 * is_numbered
    measures = count > 1 and (last.share(f"{NUMBER}|{DATE}|{{.*}}") == 1 > is_numbered)
    is_varied = count > max(20, 3 * min(len(head.values), len(last.values)))
    return bool(joins or measures or is_varied or (last.name and fit("note", last.name)))


def _has_two_kinds(ends: list[Column], kinds: list[Column]) -> bool:
    pairs = np.hstack([[end.codes, kind.codes] for end, kind in zip(ends, kinds, strict=True)])
    return np.unique(pairs, axis=1).shape[1] > len(np.unique(pairs[0]))


def _find_id(roles: Roles, known: Collection[str], wide: bool, new: Collection[str] | None) -> None:
    """The column that joins best with the facts, and is a key."""
    choices = roles.free(lambda c: len(c.values) and (c.at < 2 or not wide or fit("id", c.name)))
    named, merits = [column for column in choices if fit("id", column.name)], {}
    for column in choices:
        ids, joins = column.values.tolist(), known if new is None else new
        merits[column] = column.uniqueness * sum(own in joins for own in (*ids, *map(loose, ids)))
        merits[column] *= not (new is not None and named and fit("name", column.name))
    if not (most := max(merits.values(), default=0)) and not roles.of("id"):
        if new is None or not choices:
            problem = "no column holds any id that the facts use. Write the ids alike in both"
            raise roles.table.error(0, f"{problem} files, or name their column: --role COLUMN=id.")
        roles.settle("id", BY_NAME, [c for c in named if fit("id", c.name) > 1] or choices[:1])
    near = [c for c in choices if merits[c] >= (0.5 if c in named else 0.8) * most]
    best = max((fit("id", c.name) for c in near if merits[c] >= 0.8 * most), default=0)
    for is_better in (
        lambda c: c in named or not (fit("name", c.name) or (fit("index", c.name) and c.name)),
        lambda c: fit("id", c.name) == best > 0 and merits[c] >= 0.8 * most,
    ):
        near = list(filter(is_better, near)) or near
    is_same = not roles.has_names or all((c.codes == near[0].codes).all() for c in near)
    roles.settle("id", "joins with the facts", near[:1] if is_same else near)


def _describe(roles: Roles, kind: str) -> None:
    """Names, texts, pictures and numbers."""
    [key] = roles.of("id")
    roles.give("ignore", "empty", lambda c: c.name and not len(c.values))
    # In SPARQL's `town, townLabel` and in `book_id, book_title`, the id's name leads the others.
    stem = plain(key.name).rsplit(" ", 1)[0] + " "

    def fits(role: str, column: Column) -> int:
        return fit(role, plain(column.name).removeprefix(stem))

    words = roles.free(lambda c: fits("name", c) or fits("text", c) or not roles.has_names)
    single = [c for c in words if len(c.values) == 1 and c.uniqueness < 0.5 and len(key.values) > 2]
    roles.give("ignore", "one value", single.__contains__)
    for column in roles.free(lambda c: plain(c.name) == "label"):
        has_rival = any(len(c.values) > len(column.values) for c in words if fits("name", c))
        if has_rival or column.uniqueness <= key.uniqueness / 3 or column.share(WHOLE) == 1:
            column.take("ignore", "classes, not names")
    if not roles.has_names:
        roles.give("ignore", "numbers without a name", lambda c: c.share(NUMBER) > 0.9)
        lacking = [role for role in ROLES[kind][1:-1] if role != "number" and not roles.of(role)]
        for role, column in zip(lacking, roles.free(), strict=False):
            column.take(role, BY_PLACE)
    best = max([1, *(fits("name", column) for column in [key, *roles.free()])])
    roles.settle("name", BY_NAME, roles.free(lambda c: fits("name", c) == best)[:1])
    roles.give("text", BY_NAME, lambda c: fits("text", c))
    if kind == "entities":
        roles.give("picture", BY_NAME, lambda c: fits("picture", c))
        numeric = roles.free(lambda c: c.name and c.is_numeric)
        roles.give("ignore", "codes, not measurements", lambda c: c in numeric and _is_code(c))
        roles.give("number", "numbers", numeric.__contains__)


def _is_code(column: Column) -> bool:
    """By leading zeros; or whole numbers, by their name or by many digits, as of barcodes."""
    digits = {len(f"{parse_number(cell):.0f}") for cell in column.values[:1000].tolist()}
    is_long = len(digits) == 1 and min(digits) >= (8 if len(column.values) > 20 else 12)
    # An `index` or a `number` may measure something, and then varies as measures do.
    named = fit("code", column.name) + (len(digits) == 1 or column.uniqueness == 1)
    is_code = named > 1 or (is_long and not fit("note", column.name)) or fit("index", column.name)
    return bool(column.share(r"0\d.*") or (is_code and not column.is_fractional))
