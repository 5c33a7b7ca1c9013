"""Ranks of analogy answers, and the baseline and control that they stand beside."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mmkg.evaluation.metrics import summarise
from mmkg.evaluation.ranks import checked, ranks_among
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import cell_counts
from mmkg.tasks.analogy.questions import Analogies, Questions

QUESTIONS_PER_PASS = 128
HITS = (1, 3, 5, 10)
Score = Callable[[Questions], Tensor]
"""Scores [Q, candidates]."""


def ranks_of(score: Score, asked: Questions, analogies: Analogies, others: KnownAnswers) -> Tensor:
    """The answer and the relation are blanked for `score`, so that it cannot use them."""
    ranks = [torch.empty(0, dtype=torch.float64)]
    for start in range(0, len(asked), QUESTIONS_PER_PASS):
        some = asked[start : start + QUESTIONS_PER_PASS]
        unknown = torch.full_like(some.answer, -1)
        scores = checked(score(replace(some, answer=unknown, relation=unknown)))
        column = torch.searchsorted(analogies.candidates, some.answer.contiguous())
        ranks.append(ranks_among(scores, column, others.of(some.given[:, 2], some.relation)))
    return torch.cat(ranks)


def figures(score: Score, asked: Questions, analogies: Analogies) -> dict[str, Any]:
    """Overall, and apart for the pairs that training has shown and those that it has not."""
    ranks = ranks_of(score, asked, analogies, analogies.other_answers("train", "valid", "test"))
    seen = analogies.is_seen(asked)
    parts = {"seen": ranks[seen], "novel": ranks[~seen]}
    return _summary(ranks) | {name: _summary(own) for name, own in parts.items()}


def look_up(analogies: Analogies) -> Score:
    """Ranks by how often training shows a candidate as C's partner, C being known by its id."""
    first, _, second = analogies.pairs.T
    size = len(analogies.data.graph.entities)
    counts = cell_counts(first, second, size, size)
    return lambda asked: counts.index_select(0, asked.given[:, 2]).to_dense()[
        :, analogies.candidates
    ]


def with_shuffled_examples(asked: Questions) -> Questions:
    """Each question gets another's example pair."""
    given = torch.cat([asked.sample(len(asked)).given[:, :2], asked.given[:, 2:]], 1)
    return replace(asked, given=given)


def _summary(ranks: Tensor) -> dict[str, Any]:
    found = summarise(ranks, HITS)
    return found if len(ranks) else dict.fromkeys(found) | {"queries": 0}
