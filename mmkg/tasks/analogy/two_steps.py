"""Relations of two steps, such as from a town to its country's currency.

Where no fact links A and B but a path A - M - B does, the question is two analogies in a row:
A is to M as C is to a middle entity, and M is to B as that is to the answer.
"""

import math

import torch
from torch import Tensor

from mmkg.evaluation.calibration import Calibration
from mmkg.tasks.analogy.kinds.base import likely_relations
from mmkg.tasks.analogy.one_step import Answers, in_one_step
from mmkg.tasks.analogy.paths import Path
from mmkg.tasks.analogy.solver import Solver
from mmkg.tasks.analogy.terms import Terms

# How likely one given path is meant, beside a single relation.
PATH_PRIOR = 0.02
PATHS_TRIED = 3
MIDDLES_TRIED = 3
LEAST_CHANCE = 0.01


def with_two_steps(solver: Solver, calibration: Calibration, one: Answers) -> Answers:
    """The answers in `one` step; or, if the examples are likelier to show two, those of the
    likeliest readings, each as far as it is likely."""
    if not (solver.links and solver.analogies.is_drawn):
        return one
    ends = torch.stack([torch.cat([t.entity for t in own.terms[:2]]) for own in one.queries])
    telling = (ends >= 0).all(1) & (ends[:, 0] != ends[:, 1])
    linked = torch.tensor([one.steps[0] in solver.guess.linking(own)[1] for own in one.queries])
    if linked[telling].all():
        return one
    walks, c = solver.walks, one.queries[0].c.entity

    def fit_of(path: Path) -> float:
        return path.likelihood + math.log(PATH_PRIOR * walks.chance_to_start(c, path.steps[0]))

    paths = walks.in_two_steps(ends.where(telling.unsqueeze(1), -1))
    paths = sorted(paths, key=fit_of, reverse=True)[:PATHS_TRIED]
    _, relation, chance = likely_relations(one.queries[0].chances)
    chance = chance * torch.tensor([walks.chance_to_start(c, own) for own in relation.tolist()])
    single = (walks.in_one_step(ends[telling], relation) + chance.log()).logsumexp(0)
    *chances, rest = torch.tensor([*map(fit_of, paths), single]).softmax(0).tolist()
    if rest >= sum(chances):
        return one

    paths = [path for path, own in zip(paths, chances, strict=True) if own >= LEAST_CHANCE]
    followed = (_followed(solver, calibration, one, path) for path in paths)
    found, middles, known = map(torch.stack, zip(*followed, strict=True))
    found *= torch.tensor(chances[: len(paths)]).unsqueeze(1)
    probabilities = found.sum(0) + rest * one.probabilities
    # An answer is shown with the path that speaks most for it, and with a stated one if it can be.
    best, every = (found + known).argmax(0), torch.arange(found.size(1))
    steps = torch.tensor([path.steps for path in paths])[best]
    ways = torch.stack([steps[:, 0], middles[best, every], steps[:, 1]], 1)
    return Answers(
        one.queries,
        scores=probabilities.clamp(min=1e-30).log(),
        probabilities=probabilities,
        known=known.any(0),
        barred=solver.analogies.barred(c, None)[0],
        steps=paths[0].steps,
        chance=chances[0],
        ways=ways,
        example_middles=paths[0].middles,
    )


def _followed(
    solver: Solver, calibration: Calibration, one: Answers, path: Path
) -> tuple[Tensor, Tensor, Tensor]:
    """For each candidate: the probability of its likeliest way from C, the middle entity of that,
    and whether training has both of its facts."""
    example = next(at for at, middle in enumerate(path.middles) if middle >= 0)
    a, b, c = one.queries[example].terms
    middle, size = Terms.of_entity(solver.flat, path.middles[example]), len(one.scores)

    def stated(entities: Tensor, step: int) -> tuple[Tensor, Tensor]:
        return solver.trained.of(entities, torch.full_like(entities, step))

    def predicted(pair: tuple[Terms, Terms], start: Terms, step: int) -> Tensor:
        answers = in_one_step(solver, calibration, [pair], start, step)
        is_start = torch.arange(size) == start.entity
        return answers.probabilities.float().masked_fill(answers.barred | is_start, 0)

    first, second = path.steps
    middles = stated(c.entity, first)[1]
    is_stated, chances = bool(len(middles)), torch.ones(len(middles))
    if not is_stated:
        chances, middles = predicted((a, middle), c, first).topk(min(MIDDLES_TRIED, size))
    found, through = torch.zeros(size), torch.full((size,), -1)
    row, ends = stated(middles, second)
    # Where some middle entity goes on, one that does not is taken to have no such fact.
    is_open = ~torch.isin(torch.arange(len(middles)), row) & (not (is_stated and len(row)))
    for at in is_open.nonzero()[:MIDDLES_TRIED, 0]:
        start = Terms.of_entity(solver.flat, int(middles[at]))
        own = chances[at] * predicted((middle, b), start, second)
        found, through = found.maximum(own), through.where(own <= found, middles[at])
    found.scatter_reduce_(0, ends, chances[row], "amax")
    is_best = chances[row] == found[ends]
    through[ends[is_best]] = middles[row[is_best]]
    known = torch.isin(torch.arange(size), ends) & is_stated
    # A is not B, so the way there and straight back is no answer.
    counts = (torch.arange(size) != c.entity) | (second != first ^ 1)
    return found * counts, through.where(counts, -1), known & counts
