"""Facts that are given more than once."""

from collections.abc import Mapping

import numpy as np
import torch

from mmkg.graph.facts import Facts, among, distinct, fact_keys
from mmkg.graph.knowledge_graph import KnowledgeGraph, spelled
from mmkg.runtime.console import counted


def without_repeats(
    supplied: Mapping[str, Facts], graph: KnowledgeGraph, warnings: list[str]
) -> dict[str, Facts]:
    """Each fact once in each split, whatever the order of the rows.

    A fact keeps its largest weight, and is false if any of its rows says so.

    Args:
        supplied: The facts by split.
        graph: Gives the ids for the warnings.
        warnings: Is told of each such choice.
    """
    splits = {}
    for split, rows in supplied.items():
        place = "" if len(supplied) == 1 else f" in the {split} split"
        (true, uneven), (false, uneven_false) = _merged(rows.true), _merged(rows.false)
        if repeats := len(rows) - len(true) - len(false):
            warnings.append(f"Dropped {counted(repeats, 'repeated fact')}{place}.")
        if len(differing := torch.cat([true.triples[uneven], false.triples[uneven_false]])):
            warnings.append(
                f"{counted(len(differing), 'fact')}{place} with different weights, of which the "
                f"largest is kept: {spelled(graph, differing)}."
            )
        if len(false) and (both := among(true.triples, false.triples)).any():
            warnings.append(
                f"{counted(int(both.sum()), 'fact')}{place} given as both true and false, and "
                f"taken as false: {spelled(graph, true.triples[both])}."
            )
            true = true[~both]
        splits[split] = Facts.cat([true, false]) if len(false) else true
    return splits


def _merged(rows: Facts) -> tuple[Facts, list[int]]:
    """Rows of one label, in the order of `distinct`; and the places of those whose weights vary."""
    if rows.weight is None or not len(rows):
        triples = distinct(rows.triples)
        return Facts(triples, None, None if rows.label is None else rows.label[: len(triples)]), []
    (keys,) = fact_keys(rows.triples)
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    weight = rows.weight.numpy()[order]
    largest, least = np.fmax.reduceat(weight, starts), np.fmin.reduceat(weight, starts)
    merged = rows[torch.from_numpy(order[starts])]
    merged.weight = torch.from_numpy(largest)
    return merged, np.flatnonzero(largest > least).tolist()
