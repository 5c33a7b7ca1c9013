"""Data sets with weights and false facts, built without files."""

import math
from typing import NamedTuple

import torch

import mmkg
from mmkg.graph.facts import no_facts
from mmkg.graph.knowledge_graph import build_graph
from mmkg.graph.vocabulary import Vocabulary

QUICK = {"epochs": 1, "rank": 4, "rerank": False}


class Row(NamedTuple):
    head: str
    relation: str
    tail: str
    label: bool = True
    weight: float | None = None


def numbered(rows, entities, relations):
    rows = [Row(*row) for row in rows]
    triples = [[entities[h], relations[r], entities[t]] for h, r, t, _, _ in rows]
    weights = [math.nan if row.weight is None else row.weight for row in rows]
    return mmkg.Facts(
        torch.tensor(triples, dtype=torch.long).view(-1, 3),
        torch.tensor(weights) if any(row.weight is not None for row in rows) else None,
        None if all(row.label for row in rows) else torch.tensor([row.label for row in rows]),
    )


def labelled(seed=0, **splits):
    """Each split is a list of (head, relation, tail[, label[, weight]])."""
    rows = [Row(*row) for own in splits.values() for row in own]
    trained = {row[1] for row in splits["train"] if Row(*row).label}
    entities = Vocabulary(sorted({end for row in rows for end in (row.head, row.tail)}))
    relations = Vocabulary(
        sorted({row.relation for row in rows}, key=lambda r: (r not in trained, r))
    )
    supplied = {split: numbered(own, entities, relations) for split, own in splits.items()}
    return mmkg.Dataset.of(build_graph(entities, relations, no_facts()), supplied, seed, [])


def rows_of(data, *splits):
    """A set of `Row`s; by default those of every split."""
    entities, relations, found = data.graph.entities.ids, data.graph.relations.ids, set()
    for split in splits or data.splits:
        facts = data.facts(split)
        weights = [math.nan] * len(facts) if facts.weight is None else facts.weight.tolist()
        columns = zip(facts.triples.tolist(), facts.label.tolist(), weights, strict=True)
        found |= {
            Row(entities[h], relations[r], entities[t], label, None if math.isnan(w) else w)
            for (h, r, t), label, w in columns
        }
    return found


def with_rows(run, **splits):
    """`run.grown`, with every id that the run lacks as a newcomer."""
    graph = run.data.graph
    ends = {end for own in splits.values() for row in own for end in (row[0], row[2])}
    new = Vocabulary(sorted(end for end in ends if end not in graph.entities))
    entities = Vocabulary([*graph.entities.ids, *new.ids])
    facts = {split: numbered(own, entities, graph.relations) for split, own in splits.items()}
    return run.grown(build_graph(new, graph.relations, no_facts()), facts)
