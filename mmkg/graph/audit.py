"""What in a data set would make a figure mislead."""

from collections import Counter
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import among, degrees, mirrored
from mmkg.graph.knowledge_graph import spelled
from mmkg.runtime.console import a_few, counted

TWIN_OVERLAP = 0.8
TWIN_LEAST_PAIRS = 5
SPLIT_WORDS = {"valid": "validation", "test": "test"}


def audit(data: Dataset) -> dict[str, Any]:
    """Counts for each held-out split, the relations that repeat others, and warnings in words."""
    train, ids = data.train, data.graph.relations.ids
    reverses = _twin_relations(train, mirrored(train))
    duplicates = [(a, b) for a, b in _twin_relations(train, train) if a < b]
    found: dict[str, Any] = {
        "held_out": {split: _split_counts(data, split, reverses) for split in SPLIT_WORDS},
        "valid_also_in_test": data.left_out("test")[1],
        "symmetric_relations": [ids[a] for a, b in reverses if a == b],
        "reverse_relations": [[ids[a], ids[b]] for a, b in reverses if a < b],
        "near_duplicate_relations": [[ids[a], ids[b]] for a, b in duplicates],
    }
    no_figure = [reason for split in SPLIT_WORDS if (reason := data.why_no_figure(split))]
    return found | {"warnings": _in_words(found, data) + no_figure}


def _split_counts(data: Dataset, split: str, reverses: list[tuple[int, int]]) -> dict[str, int]:
    fair, train = data.held_out(split), data.train
    implied, is_unseen = [mirrored(train)], degrees(train, len(data.graph.entities)) == 0
    for relation, reverse in reverses:
        turned = mirrored(train[train[:, 1] == relation])
        turned[:, 1] = reverse
        implied.append(turned)
    return {
        "in_train": data.left_out(split)[0],
        "reverse_in_train": int(among(fair, torch.cat(implied)).sum()),
        "with_unseen_entity": int(is_unseen[fair[:, [0, 2]]].any(1).sum()),
        "with_unseen_relation": int((~torch.isin(fair[:, 1], train[:, 1].unique())).sum()),
    }


def _twin_relations(facts: Tensor, others: Tensor) -> list[tuple[int, int]]:
    """Relations (a, b) such that a in `facts` and b in `others` join nearly the same pairs."""
    sizes = Counter(facts[:, 1].tolist())
    left, right = (
        pd.DataFrame(rows[rows[:, 0] != rows[:, 2]].numpy(), columns=["head", name, "tail"])
        for rows, name in ((facts, "a"), (others, "b"))
    )
    shared = left.merge(right, on=["head", "tail"]).groupby(["a", "b"]).size().reset_index()
    return [
        (a, b)
        for a, b, count in shared.to_numpy().tolist()
        if count >= max(TWIN_LEAST_PAIRS, TWIN_OVERLAP * max(sizes[a], sizes[b]))
    ]


def _in_words(found: dict[str, Any], data: Dataset) -> list[str]:
    consequences = {
        "in_train": "also in training, and so left out of every figure",
        "reverse_in_train": "with the reverse in training, which makes for an easy answer",
        "with_unseen_entity": "with an unseen entity, one that has no training fact",
        "with_unseen_relation": "with a relation that has no training fact, ranked at chance",
    }
    warnings = [
        f"{counted(count, f'{SPLIT_WORDS[split]} fact')} of {len(data.splits[split]):,} "
        f"{consequences[finding]}."
        for split, counts in found["held_out"].items()
        for finding, count in counts.items()
        if count
    ]
    for vocabulary in (data.graph.entities, data.graph.relations):
        spellings = Counter(id_.casefold() for id_ in vocabulary.ids)
        if alike := sorted(
            (i for i in vocabulary.ids if spellings[i.casefold()] > 1), key=str.casefold
        ):
            warnings.append(
                f"Ids that differ only in letter case are kept apart: {a_few(alike, 6)}."
            )
    if shared := found["valid_also_in_test"]:
        warnings.append(
            f"{counted(shared, 'test fact')} of {len(data.test):,} also in validation, and so left "
            "out of the test figures."
        )
    if len(false := data.false_facts):
        both = false[among(false, torch.cat(list(data.splits.values())))]
        if len(both):
            warnings.append(
                f"{counted(len(both), 'fact')} true in one split and false in another: "
                f"{spelled(data.graph, both)}."
            )
    for kind, words in (("reverse", "reverse"), ("near_duplicate", "near-duplicate")):
        if pairs := [" and ".join(pair) for pair in found[f"{kind}_relations"]]:
            warnings.append(
                f"{counted(len(pairs), 'pair')} of {words} relations: {a_few(pairs, 3)}."
            )
    return warnings
