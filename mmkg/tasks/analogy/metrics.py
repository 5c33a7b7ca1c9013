"""Ranks of analogy answers, and the baseline and control that they stand beside."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.evaluation.figures import Figures
from mmkg.evaluation.metrics import summarise
from mmkg.evaluation.ranks import checked, ranks_among
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import cell_counts
from mmkg.runtime.tensors import sampled
from mmkg.tasks.analogy.questions import FORMS, Analogies, Questions
from mmkg.tasks.analogy.solver import Solver

HITS = (1, 3, 5, 10)
Score = Callable[[Questions], Tensor]
"""Scores [Q, candidates]."""


def ranks_of(score: Score, asked: Questions, analogies: Analogies, others: KnownAnswers) -> Tensor:
    """The answer and the relation are blanked for `score`, so that it cannot use them."""
    ranks = [torch.empty(0, dtype=torch.float64)]
    for some in asked.passes():
        unknown = torch.full_like(some.answer, -1)
        scores = checked(score(replace(some, answer=unknown, relation=unknown)))
        set_aside = others.of(some.given[:, 2], some.relation)
        ranks.append(ranks_among(scores, analogies.place(some), set_aside))
    return torch.cat(ranks)


def evaluate_analogies(
    solver: Solver, split: str, sample: int | None, given: str | None, controls: bool
) -> Figures:
    """See `Run.evaluate`."""
    analogies = solver.analogies
    if split not in ("valid", "test"):
        raise InputError(f"There is no held-out split {split!r}. Choose 'valid' or 'test'.")
    if given not in (None, *FORMS):
        raise InputError(f"given takes {' or '.join(FORMS)}, not {given!r}.")
    if sample is not None and sample < 1:
        raise InputError(f"A sample has at least 1 question, not {sample}.")
    if not len(asked := analogies.questions[split]):
        raise InputError(f"This run has no {split} question, and so no figure.")
    if given:
        asked = replace(asked, forms=torch.full_like(asked.forms, FORMS.index(given)))
        if given != "entity":
            has = solver.flat.get("has_text" if given == "text" else "has_image")
            if has is None or not len(asked := asked[has.cpu()[asked.given].all(1)]):
                raise InputError(f"No {split} question has a {given} for all of A, B and C.")
    asked = sampled(asked, sample) if sample and sample < len(asked) else asked
    score = partial(solver.score, cross_validated=split == "valid")
    found = Figures(figures(score, asked, analogies), facts_also_in_train=analogies.left_out(split))
    if controls:
        found["look_up"] = figures(look_up(analogies), asked, analogies)
        found["shuffled_examples"] = figures(score, with_shuffled_examples(asked), analogies)
    return found


def figures(score: Score, asked: Questions, analogies: Analogies) -> dict[str, Any]:
    """Overall, and apart for the pairs that training has shown and those that it has not."""
    ranks = ranks_of(score, asked, analogies, analogies.other_answers("train", "valid", "test"))
    seen = analogies.is_seen(asked)
    parts = {"seen": ranks[seen], "novel": ranks[~seen]}
    return _summary(ranks) | {name: _summary(own) for name, own in parts.items()}


def look_up(analogies: Analogies) -> Score:
    """Ranks by how often training shows a candidate as C's partner, C being known by its id."""
    entity, _, answer = analogies.pairs.T
    size = len(analogies.data.graph.entities)
    counts = cell_counts(entity, answer, size, size)
    return lambda asked: counts.index_select(0, asked.given[:, 2]).to_dense()[
        :, analogies.candidates
    ]


def with_shuffled_examples(asked: Questions) -> Questions:
    """Each question gets another's example pair."""
    given = torch.cat([sampled(asked).given[:, :2], asked.given[:, 2:]], 1)
    return replace(asked, given=given)


def _summary(ranks: Tensor) -> dict[str, Any]:
    found = summarise(ranks, HITS)
    return found if len(ranks) else dict.fromkeys(found) | {"queries": 0}
