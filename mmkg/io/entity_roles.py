"""The rules for the columns of a table of entities, relations or vectors."""

import re
from collections.abc import Collection

from mmkg.graph.vocabulary import loose
from mmkg.io.assignment import AS_IN_RUN, BY_NAME, BY_PLACE, Roles
from mmkg.io.columns import EMPTY, NUMBER, WHOLE, Column
from mmkg.io.names import fit, plain
from mmkg.io.options import ROLES


def give_entity_roles(
    roles: Roles,
    kind: str,
    known: Collection[str],
    new: Collection[str] | None,
    numbers: Collection[str],
) -> None:
    _find_id(roles, known, is_wide := kind == "vectors", new)
    roles.give("number", AS_IN_RUN, lambda c: plain(c.name) in map(plain, numbers))
    roles.give("ignore", "a running number", lambda c: not (is_wide and c.at) and c.is_running)
    roles.give("number", BY_PLACE, lambda c: is_wide and len(c.values))
    _describe(roles, kind)
    if kind == "entities":
        _find_types(roles, known)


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
        lacking = [r for r in ROLES[kind] if r in ("name", "text", "picture") and not roles.of(r)]
        for role, column in zip(lacking, roles.free(), strict=False):
            column.take(role, BY_PLACE)
    best = max([1, *(fits("name", column) for column in [key, *roles.free()])])
    roles.settle("name", BY_NAME, roles.free(lambda c: fits("name", c) == best)[:1])
    roles.give("text", BY_NAME, lambda c: fits("text", c))
    if kind == "entities":
        roles.give("picture", BY_NAME, lambda c: fits("picture", c))
        numeric = roles.free(lambda c: c.name and c.is_numeric)
        roles.give("ignore", "codes, not measurements", lambda c: c in numeric and c.is_code)
        roles.give("number", "numbers", numeric.__contains__)


def _find_types(roles: Roles, known: Collection[str]) -> None:
    """A column that names entities repeats facts, and would give the held-out ones away."""
    for column in roles.free(lambda c: fit("type", c.name)):
        names = {loose(name) for own in roles.of("name") for name in own.values.tolist()}
        values = [loose(name) for cell in column.values.tolist() for name in types_in(cell)]
        if 2 * sum(value in known or value in names for value in values) > len(values):
            column.take("ignore", "entities, not types")
        else:
            column.take("type", BY_NAME)


def types_in(cell: str) -> list[str]:
    """`a; b`, `a|b`, `a, b`, a list, or Neo4j's `:a:b`."""
    parts = re.split(":" if cell.startswith(":") else r"[;|,\n]", cell)
    return [name for part in parts if not re.fullmatch(EMPTY, name := part.strip(" []'\""))]
