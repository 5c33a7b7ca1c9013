"""A table of queries: each row gives two of a fact's head, relation and tail."""

from collections.abc import Collection

import numpy as np

from mmkg.errors import InputError
from mmkg.graph.vocabulary import loose
from mmkg.io.assignment import BY_NAME, BY_PLACE, Roles
from mmkg.io.facts import as_meant
from mmkg.io.names import FACT
from mmkg.io.source import UNNAMED_RELATION, FactList

BLANK = r"\??"


def give_query_roles(roles: Roles, relations: Collection[str]) -> None:
    """By name, or by place. Of two nameless columns, one that holds `relations` shows the order."""
    for role in FACT:
        roles.settle(role, BY_NAME, roles.best(role))
    places = list(FACT)
    if len(roles.columns) == 2:
        related = [sum(loose(v) in relations for v in c.values.tolist()) for c in roles.columns]
        shares = [n / max(1, len(c.values)) for n, c in zip(related, roles.columns, strict=True)]
        del places[1 if max(shares) < 0.5 else 0 if shares[0] > shares[1] else 2]
    for role, column in zip(places, roles.columns, strict=False):
        if not (column.role or column.name or roles.of(role)):
            column.take(role, BY_PLACE)
    if sum(bool(roles.of(role)) for role in FACT) < 2:
        raise InputError(
            f"{roles.table.source} needs two of the columns head, relation and tail. Name them so "
            "in a header, or say which is which, as in --role 1=head."
        )


def read_queries(roles: Roles, are_whole: bool) -> FactList:
    """In the table's order. What a row asks for, an empty cell or a `?`, is an empty word. Rows
    that `are_whole` ask for nothing."""
    table = roles.table
    codes = np.zeros((len(FACT), len(table)), np.int64)
    for own, role in zip(codes, FACT, strict=True):
        for column in roles.of(role):
            own[:] = column.codes if are_whole else column.codes * ~column.where(BLANK)
    if are_whole:
        is_edge_list = not roles.of("relation")
        is_short = codes[:: 1 + is_edge_list].min(0) == 0
        table.refuse(is_short, "a fact needs a head, a relation and a tail.")
    else:
        table.refuse(
            np.count_nonzero(codes, axis=0) != 2,
            "a query gives two of head, relation and tail, and leaves the third empty or as '?'. "
            "To ask for a whole column, give it --role COLUMN=ignore.",
        )
    listed = FactList.of(zip(*map(table.cells, codes), strict=True))
    listed.words = as_meant(listed.words, roles)
    if are_whole:
        listed.words[1] = [word or UNNAMED_RELATION for word in listed.words[1]]
    return listed
