"""Paths and rules in users' ids and names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.paths import PathIndex, Rules

ROLES = ("head", "relation", "tail")


def fact_table(graph: KnowledgeGraph, facts: Tensor, **measures: Any) -> pd.DataFrame:
    """Ids, then the `measures`, then names."""
    vocabularies = graph.entities, graph.relations, graph.entities
    columns = list(zip(ROLES, vocabularies, facts.T.tolist(), strict=True))
    return pd.DataFrame(
        {
            **{role: [own.ids[at] for at in rows] for role, own, rows in columns},
            **measures,
            **{f"{role}_name": [own.names[at] for at in rows] for role, own, rows in columns},
        }
    )


def facts_in(table: pd.DataFrame) -> Tensor:
    """[n, 3] from a table that has entities and relations by number."""
    return torch.from_numpy(table[list(ROLES)].to_numpy(np.int64, copy=True))


def path_facts(graph: KnowledgeGraph, index: PathIndex, edges: Any) -> list[list[str]]:
    """[head, relation, tail] ids of the facts walked, each as it was stated."""
    entities, relations = graph.entities.ids, graph.relations.ids
    return [[entities[h], relations[r], entities[t]] for h, r, t in index.facts_along(edges)]


def body_words(relations: Sequence[str], steps: Sequence[int]) -> str:
    """`born in + inverse of capital`, for the query relations in `steps`."""
    return " + ".join("inverse of " * (step % 2) + relations[step // 2] for step in steps)


def rule_table(
    graph: KnowledgeGraph, rules: Rules, relation: int | None, most: int | None
) -> pd.DataFrame:
    """The rules that suggest a tail for a head, surest first. Those for heads mirror them."""
    ids, names = graph.relations.ids, graph.relations.names
    wanted = rules.suggested % 2 == 0 if relation is None else rules.suggested == 2 * relation
    rows = wanted.nonzero()[0]
    rows = rows[np.argsort(-rules.confidence[rows], kind="stable")][:most]
    steps = [[step for step in body if step >= 0] for body in rules.sequences[rows].tolist()]
    bodies = [[divmod(step, 2) for step in own] for own in steps]
    suggested = rules.suggested[rows] // 2
    return pd.DataFrame(
        {
            "body": [[ids[step] for step, _ in body] for body in bodies],
            "backwards": [[bool(back) for _, back in body] for body in bodies],
            "relation": [ids[at] for at in suggested],
            "support": rules.support[rows],
            "predicted": rules.predicted[rows],
            "confidence": rules.confidence[rows].astype(float),
            "body_name": [body_words(names, own) for own in steps],
            "relation_name": [names[at] for at in suggested],
        }
    )
