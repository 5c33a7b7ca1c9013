"""The answers to one question, taking its examples to show one relation of the graph."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.ranks import checked
from mmkg.tasks.analogy.relations import jointly
from mmkg.tasks.analogy.solver import Solver
from mmkg.tasks.analogy.terms import AnalogyQueries, Terms

SURE = 0.5


@dataclass(frozen=True)
class Answers:
    """Each tensor has a value for each candidate."""

    queries: list[AnalogyQueries]
    """The question with each of its examples."""
    scores: Tensor
    probabilities: Tensor
    known: Tensor
    """Whether training facts lead from C to it by a likely reading."""
    barred: Tensor
    steps: list[int] = field(default_factory=list)
    """The query relations of the likeliest reading; none if the model infers none."""
    chance: float | None = None
    """That this reading is right."""
    ways: Tensor | None = None
    """With two steps, [candidates, 3]: a query relation from C, an entity or -1, and the next."""
    example_middles: list[int] = field(default_factory=list)
    """The entity between each A and B, or -1."""


def in_one_step(
    solver: Solver,
    calibration: Calibration,
    examples: Sequence[tuple[Terms, Terms]],
    c: Terms,
    relation: int | None = None,
) -> Answers:
    """The examples share one inferred query `relation`, unless that is given. A candidate's score
    is the mean over the examples."""
    analogies, queries = solver.analogies, [AnalogyQueries([*pair, c]) for pair in examples]
    chances = None
    if relation is not None:
        chances = F.one_hot(torch.tensor([relation]), solver.num_relations).float()
    elif solver.infers_relations:
        chances = jointly([solver.infer(own).chances for own in queries], solver.shares)
    for own in queries:
        own.relations = chances
    scores = checked(torch.stack([solver(own) for own in queries]).mean(0))
    nothing, barred = (analogies.candidates[:0],) * 2, analogies.barred(c.entity, chances)[0]
    scores, probabilities = scores[0], calibration.probabilities(scores, nothing)[0]
    if chances is None:
        return Answers(queries, scores, probabilities, torch.zeros_like(barred), barred)
    chance, best = chances.max(1)
    trained = solver.trained.of(c.entity, best)
    known = torch.isin(analogies.candidates, trained[1])
    # Drawn questions fit the weights to what the graph lacks. What it states needs no finding.
    if analogies.is_drawn and chance > SURE:
        rest = calibration.probabilities(scores[None], trained)[0]
        probabilities = rest.masked_fill(known, float(chance))
        scores = torch.where(known, scores.max() + 1 + scores.sigmoid(), scores)
    return Answers(queries, scores, probabilities, known, barred, [int(best)], float(chance))
