# ruff: noqa: B023
"""Which column is what. One function decides it for every table, from names and from content."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmkg.console import a_few
from mmkg.errors import InputError
from mmkg.graph.spellings import loose
from mmkg.io.columns import DATE, FALSE, NEGATED, NUMBER, TRUE, WHOLE, Column
from mmkg.io.header import split_header
from mmkg.io.names import FACT, fit, plain
from mmkg.io.numbers import is_numeric
from mmkg.io.options import ROLES, ReadOptions
from mmkg.io.tables import Table

BY_NAME, BY_PLACE, ASKED, MARKS = "by name", "by place", "as asked", "true or false"
HEAD, FROM_TO = fit("head", "head"), fit("head", "from")
TRUTH = f"{TRUE}|{FALSE}"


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
        cures = " or ".join(f"--role '{column.title}={role}'" for role in roles)
        return InputError(f"{self.table.source}: {readings}. Say which, as in {cures}.")


def assign_roles(
    table: Table,
    kind: str,
    options: ReadOptions,
    warnings: list[str],
    known: Collection[str] = (),
    numbers: Collection[str] | None = None,
) -> Roles:
    """Give each column a role and a reason, or refuse and name the readings.

    Args:
        kind: What a row is of: "facts", "entities", "relations" or "vectors".
        known: The `loose` ids that the table should join with.
        numbers: For a table that adds to a run, and so may join with nothing: its numeric columns.
    """
    asked = options.roles_for(Path(table.source).name, kind)
    names, body = split_header(table, kind == "facts", asked, known, warnings)
    names += [""] * (table.codes.shape[1] - len(names))
    roles = Roles(body, [Column(body, at, name) for at, name in enumerate(names)])
    for title, role in asked.items():
        found = roles.free(lambda c: c.name == title) or roles.free(
            lambda c: title == str(c.at + 1) or (c.name and plain(c.name) == plain(title))
        )
        if role in (*FACT, "id") and len(found + roles.of(role)) > 1:
            raise InputError(f"{table.source}: only one column can be the {role}.")
        roles.give(role, ASKED, found.__contains__)
        roles.asked.extend([title] if found else [])
    if len(body) and kind == "facts":
        _mark_and_weigh(roles)
        _name_the_fact(roles)
        _place_the_rest(roles, known)
    elif len(body):
        _find_id(roles, known, kind, may_be_new=numbers is not None)
        _describe(roles, kind, {plain(name) for name in numbers or ()})
    roles.give("ignore", "empty", lambda c: not len(c.values))
    roles.give("ignore", "no role fits", bool)
    return roles


def _titles(columns: Sequence[Column]) -> str:
    return " or ".join(repr(c.name) if c.name else f"column {c.title}" for c in columns)


def _mark_and_weigh(roles: Roles) -> None:
    """The columns that say something about a fact."""
    gephi, apoc = r"(?i)(un)?directed|mixed", "node|relationship"
    roles.give("direction", "Gephi's", lambda c: fit("relation", c.name) and c.share(gephi) == 1)
    roles.give("ignore", "APOC's kind of row", lambda c: c.name == "type" and c.share(apoc) == 1)
    filled = [column for column in roles.columns if len(column.values)]
    is_wide = len(filled) > 3
    # KGTK's `label`, between the two ends, is the relation whatever it holds.
    labels = roles.free(lambda c: fit("label", c.name) and (c.at != 1 or is_wide))
    roles.give("label", MARKS, lambda c: c in labels and c.share(TRUTH) > 0.5)
    roles.give("negated", BY_NAME, lambda c: fit("negated", c.name) and c.share(NEGATED))
    roles.settle("weight", BY_NAME, roles.best("weight", lambda c: c.share(NUMBER) > 0.5)[:1])
    if is_wide and not roles.has_names:
        first, last = filled[0], filled[-1]
        is_index = first.share(WHOLE) == first.uniqueness == 1 and last.share(NUMBER) < 1
        roles.give("ignore", "an index", lambda c: c is first and (is_index or c.is_running))
        if len(filled) - len(roles.of("ignore")) > 3:
            roles.give("label", MARKS, lambda c: c is last and c.share(TRUTH) == 1)
            roles.give("weight", "fractions", lambda c: c is last and c.is_fractional)


def _may_hold_ids(column: Column) -> bool:
    is_key = plain(column.name) in ("", "id", "index", "key", "row", "unnamed 0")
    is_measure = column.share(DATE) > 0.5 or column.is_fractional
    return bool(len(column.values)) and not (is_key or is_measure or fit("note", column.name))


def _name_the_fact(roles: Roles) -> None:
    """Head, relation and tail by their names, where the content does not speak against it."""
    roles.settle("relation", BY_NAME, roles.best("relation", lambda c: len(c.values)))
    spans = roles.free(lambda c: FROM_TO in (fit("head", c.name), fit("tail", c.name)))
    if spans and len(roles.free(_may_hold_ids)) > 1:
        roles.give("ignore", "dates", lambda c: c in spans and c.share(DATE) > 0.5)
    # Names that come as a pair outrank a better one alone.
    fits = [{fit(end, c.name) for c in roles.free()} for end in ("head", "tail")]
    paired = max(fits[0] & fits[1], default=0)
    for end in ("head", "tail"):
        named = roles.best(end, lambda c: not paired or fit(end, c.name) == paired)
        roles.settle(end, BY_NAME, named)
    # `source` may be where a fact comes from, and `from` something about it.
    for head in (c for c in roles.of("head") if c.reason == BY_NAME and fit("head", c.name) < HEAD):
        at = min((column.at for column in roles.of("relation")), default=head.at)
        rival = roles.free(lambda c: c.at == at - 1 and (_may_hold_ids(c) or fit("head", c.name)))
        if not roles.of("tail") and len(roles.free(_may_hold_ids)) > 1:
            head.take("ignore", "where a fact comes from")
        elif rival and len(head.values) == 1 < len(rival[0].values) and head.at != at + 1:
            head.take("ignore", "one value")
            rival[0].take("head", BY_PLACE)
        elif rival and roles.of("relation") and head.at != at + 1:
            joins = any(map(head.overlap, roles.of("tail")))
            if head.at > at or (len(head.values) < len(rival[0].values) and not joins):
                raise roles.doubt(f"the head may be {_titles([*rival, head])}", rival[0], "head")


def _place_the_rest(roles: Roles, known: Collection[str]) -> None:
    """What no name settles goes by order, if there is just one column for each role."""
    lacking = [role for role in FACT if not roles.of(role)]
    left = roles.free(lambda c: len(c.values) and (c.name or not roles.has_names))
    for column in left if roles.has_names and len(left) > len(lacking) else ():
        if column.share(TRUE) and column.share(FALSE) and column.share(TRUTH) == 1:
            readings = f"{column.name!r} may say which facts are true, or something else"
            if not fit("note", column.name):
                raise roles.doubt(readings, column, "label", "negated", "ignore")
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
            f"or number: --role 1={lacking[0]}, or --columns for head, relation and tail at once."
        )
    for role, column in zip(lacking, left, strict=False):
        column.take(role, BY_PLACE)
    [head], [tail] = roles.of("head"), roles.of("tail")
    if len(lacking) == 3 and not any(loose(id_) in known for id_ in left[1].values[:99].tolist()):
        is_varied = len(left[1].values) > max(20, 3 * min(len(head.values), len(tail.values)))
        if is_varied or left[1].overlap(head) > max(0.3, 3 * tail.overlap(head)):
            readings = f"{_titles(left[1:2])} may not be the relation, but the tail"
            raise roles.doubt(readings, left[1], "relation", "tail")
    are_numbers = head.name and head in left and head.share(WHOLE) == tail.share(WHOLE) == 1
    if are_numbers and head.overlap(tail):
        readings = f"{head.name!r} and {tail.name!r} may number the same entities, or two kinds"
        raise roles.doubt(f"{readings}: then head them :START_ID(a) and :END_ID(b)", head, "head")
    # APOC and SIF put nodes in the table of edges.
    if (is_node := (head.codes == 0) & (tail.codes == 0)).any():
        roles.settle("id", "rows of nodes", roles.best("id", lambda c: c.codes[is_node].all())[:1])


def _find_id(roles: Roles, known: Collection[str], kind: str, may_be_new: bool) -> None:
    """The column that joins best with the facts, and is a key."""
    named, merits = roles.free(lambda c: fit("id", c.name) and len(c.values)), {}
    for column in (may_be_new and named) or roles.free(lambda c: c.at < 2 or kind != "vectors"):
        ids = column.values.tolist()
        merits[column] = column.uniqueness * sum(own in known for own in (*ids, *map(loose, ids)))
    most = max(merits.values(), default=0)
    if not (most or roles.of("id") or (may_be_new and named)):
        problem = "no column holds any id that the facts use. Write the ids alike in both files,"
        raise roles.table.error(0, f"{problem} or name their column with --role COLUMN=id.")
    near = [c for c in merits if merits[c] >= (0.5 if c in named else 0.8) * most]
    for is_better in (
        lambda c: not fit("name", c.name) and (c in named or not c.is_running),
        lambda c: c in named and merits[c] >= 0.8 * most,
    ):
        near = list(filter(is_better, near)) or near
    is_same = not roles.has_names or all((c.codes == near[0].codes).all() for c in near)
    roles.settle("id", "joins with the facts" if most else BY_NAME, near[:1] if is_same else near)


def _describe(roles: Roles, kind: str, numbers: Collection[str]) -> None:
    """Names, texts, pictures and numbers."""
    [key] = roles.of("id")
    if kind == "vectors":
        roles.give(
            "number", BY_PLACE, lambda c: len(c.values) and (c.at > key.at or not c.is_running)
        )
        return
    roles.give("number", "as in the run", lambda c: c.name and plain(c.name) in numbers)
    roles.give("ignore", "empty", lambda c: c.name and not len(c.values))
    roles.give("ignore", "a running number", lambda c: c.is_running)
    # In SPARQL's `town, townLabel` and in `book_id, book_title`, the id's name leads the others.
    stem = plain(key.name).removesuffix(" id") + " "

    def fits(role: str, column: Column) -> int:
        return fit(role, plain(column.name).removeprefix(stem))

    words = roles.free(lambda c: fits("name", c) or fits("text", c) or not roles.has_names)
    is_alike = len(key.values) > 2
    roles.give(
        "ignore",
        "one value",
        lambda c: c in words and is_alike and len(c.values) == 1 > 2 * c.uniqueness,
    )
    for column in roles.free(lambda c: plain(c.name) == "label"):
        if column.uniqueness <= key.uniqueness / 2 or column.share(WHOLE) == 1:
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
        numeric = roles.free(lambda c: c.name and is_numeric(c.values))
        roles.give("ignore", "codes, not measurements", lambda c: c in numeric and _is_code(c))
        roles.give("number", "numbers", numeric.__contains__)


def _is_code(column: Column) -> bool:
    """By its name, by leading zeros, or by many digits in every cell, as of barcodes."""
    digits = {len(cell) for cell in column.values.tolist()}
    is_long = len(digits) == 1 and min(digits) >= (8 if len(column.values) > 4 else 12)
    is_code = column.share(r"0\d.*") or (is_long and column.share(r"\d+") == 1)
    return bool(is_code or fit("code", column.name))
