# ruff: noqa: B023
"""The rules for the columns of a table of facts."""

from collections.abc import Collection

import numpy as np

from mmkg.errors import InputError
from mmkg.io.assignment import BY_NAME, BY_PLACE, Roles, titles_of
from mmkg.io.columns import DATE, EMPTY, FALSE, NEGATED, NUMBER, TRUE, TRUTH, WHOLE, Column
from mmkg.io.names import FACT, fit
from mmkg.runtime.console import a_few

MARKS, HEAD, FROM = "true or false", fit("head", "head"), fit("head", "from")


def give_fact_roles(roles: Roles, known: Collection[str]) -> None:
    _mark_and_weigh(roles)
    _name_the_fact(roles)
    _place_the_rest(roles, known)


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
        raise roles.doubt(f"the head may be {titles_of([rivals[0], head])}", rivals[0], "head")
    between = [c for c in before if c.at > head.at and len(c.values) > len(head.values)]
    rivals = before if head.at > tail.at else between if roles.of("relation") else []
    if rivals and not head.overlap(tail):
        if len(rivals) > 1 or not len(head.values) == 1 < len(rivals[0].values):
            raise roles.doubt(f"the head may be {titles_of([*rivals, head])}", rivals[0], "head")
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
            readings = f"{titles_of(left)} may be the relation, or the edges may have none"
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
        readings = f"{titles_of(left[1:2])} may not be the relation, but the tail"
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
    # A small graph may have more relations than entities. Its two ends are then alike.
    is_varied &= last.overlap(head) < 0.5
    return bool(joins or measures or is_varied or (last.name and fit("note", last.name)))


def _has_two_kinds(ends: list[Column], kinds: list[Column]) -> bool:
    pairs = np.hstack([[end.codes, kind.codes] for end, kind in zip(ends, kinds, strict=True)])
    return np.unique(pairs, axis=1).shape[1] > len(np.unique(pairs[0]))
