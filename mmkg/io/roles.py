# ruff: noqa: B023
"""Which column is what. One function decides it for every table, from names and from content."""

from collections.abc import Collection

from mmkg.errors import InputError
from mmkg.io.assignment import ASKED, Roles
from mmkg.io.catalogue_roles import Precedent, give_catalogue_roles
from mmkg.io.columns import Column
from mmkg.io.entity_roles import give_entity_roles
from mmkg.io.fact_roles import give_fact_roles
from mmkg.io.header import split_header
from mmkg.io.names import FACT, distinct_names, plain
from mmkg.io.options import ReadOptions
from mmkg.io.queries import give_query_roles
from mmkg.io.tables import Table


def assign_roles(
    table: Table,
    kind: str,
    options: ReadOptions,
    warnings: list[str],
    known: Collection[str] = (),
    new: Collection[str] | None = None,
    numbers: Collection[str] = (),
    precedent: Precedent | None = None,
) -> Roles:
    """Give each column a role and a reason, or refuse and name the readings.

    Args:
        kind: What the table is: "facts", "queries", "entities", "relations", "vectors" or
            "catalogue".
        known: The ids that the table should join with, each also in its `loose` form.
        new: For a table that need not join, such as one that adds to a run: the new heads of facts.
        numbers: The numeric columns of that run.
        precedent: For a catalogue, what a run knows of its columns.
    """
    asked = options.roles_for(table.name, kind)
    expected = [*asked, *(precedent.roles if precedent else ())]
    names, body = split_header(table, kind, expected, known, warnings)
    names += [""] * (table.codes.shape[1] - len(names))
    names = distinct_names(names) if kind == "catalogue" else names
    roles = Roles(body, [Column(body, at, name) for at, name in enumerate(names)])
    single = (*FACT, "id", "name") if kind == "catalogue" else (*FACT, "id")
    for title, role in asked.items():
        alike = roles.free(lambda c: title == str(c.at + 1) or plain(c.title) == plain(title))
        found = roles.free(lambda c: c.name == title) or alike
        if role in single and len(found + roles.of(role)) > 1:
            raise InputError(f"{table.source}: only one column can be the {role}.")
        roles.give(role, ASKED, found.__contains__)
        roles.asked.extend([title] if found else [])
    if len(body) and kind == "facts":
        give_fact_roles(roles, known)
    elif len(body) and kind == "queries":
        give_query_roles(roles, known)
    elif len(body) and kind == "catalogue":
        give_catalogue_roles(roles, precedent, warnings)
    elif len(body):
        give_entity_roles(roles, kind, known, new, numbers)
    roles.give("ignore", "empty", lambda c: not len(c.values))
    roles.give("ignore", "no role fits", bool)
    return roles
