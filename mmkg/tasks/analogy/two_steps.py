"""Relations of two steps, such as from a town to its country's currency.

Where no fact links A and B but a path A - M - B does, the question is two analogies in a row:
A is to M as C is to a middle entity, and M is to B as that is to the answer.
"""

import math
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from mmkg.evaluation.calibration import Calibration
from mmkg.graph.answers import KnownAnswers
from mmkg.rerank.kinds.scorer import log_probabilities
from mmkg.tasks.analogy.kinds.base import likely_relations
from mmkg.tasks.analogy.one_step import Answers, in_one_step
from mmkg.tasks.analogy.solver import Solver
from mmkg.tasks.analogy.terms import Terms

# How likely an example is a fact that the graph lacks, beside its being one given path.
MISSING_FACT = 0.1
PATHS_TRIED = 3
MIDDLES_TRIED = 3


@dataclass(frozen=True)
class Path:
    """Two query relations that join some of the examples."""

    steps: list[int]
    likelihood: float
    """The logarithm of the chance that walks by these steps lead from each A to its B."""
    middles: list[int]
    """For each example, or -1."""


def with_two_steps(solver: Solver, calibration: Calibration, one: Answers) -> Answers:
    """The answers in `one` step; or, if the examples are likelier to show two, those of the
    likeliest readings, each as far as it is likely."""
    if not (solver.links and solver.analogies.is_drawn):
        return one
    ends = torch.stack([torch.cat([t.entity for t in own.terms[:2]]) for own in one.queries])
    linked = [one.steps[0] in solver.guess.linking(own)[1] for own in one.queries]
    are_entities = (ends >= 0).all(1)
    if torch.tensor(linked)[are_entities].all() or not (paths := _paths(solver, ends)):
        return one
    single = _likelihood_of_one_step(solver, ends[are_entities], one.queries[0].chances)
    *chances, rest = (
        torch.tensor([*(path.likelihood for path in paths), single]).softmax(0).tolist()
    )
    if rest >= sum(chances):
        return one
    followed = [_followed(solver, calibration, one, path) for path in paths]
    probabilities = rest * one.probabilities
    for chance, (found, _, _) in zip(chances, followed, strict=True):
        probabilities = probabilities + chance * found
    _, middles, known = followed[0]
    return Answers(
        *(one.queries, probabilities.clamp(min=1e-30).log(), probabilities, known),
        solver.analogies.barred(one.queries[0].c.entity, None)[0],
        *(paths[0].steps, chances[0], middles, paths[0].middles),
    )


def _paths(solver: Solver, ends: Tensor) -> list[Path]:
    """The likeliest first, for the examples whose `ends` [n, 2] are entities."""
    trained, every = solver.trained, torch.arange(solver.num_relations)

    def leaving(entity: Tensor) -> pd.DataFrame:
        relation, middle = trained.of(entity.expand_as(every), every)
        return pd.DataFrame({"step": relation.numpy(), "middle": middle.numpy()})

    walks = []
    for example, (a, b) in enumerate(ends):
        if min(a, b) >= 0 and a != b:
            first, last = leaving(a), leaving(b)
            first["chance"] = 1 / first.groupby("step").middle.transform("size")
            own = first.merge(last.assign(then=last.pop("step") ^ 1), on="middle")
            own = own[~own.middle.isin([int(a), int(b)])]
            choices = trained.counts(*(torch.tensor(own[x].to_numpy()) for x in ("middle", "then")))
            walks.append(own.assign(example=example, chance=own.chance / choices.numpy()))
    paths, least = [], 1 / len(solver.analogies.candidates)
    for steps, own in pd.concat(walks).groupby(["step", "then"]) if walks else ():
        chance = own.groupby("example").chance.sum()
        # One example that lacks a fact of the path does not rule it out.
        likelihood = sum(map(math.log, chance)) + (len(walks) - len(chance)) * math.log(least)
        middles = own.sort_values("chance", kind="stable").groupby("example").middle.last()
        middles = middles.reindex(range(len(ends)), fill_value=-1)
        paths.append(Path([*map(int, steps)], likelihood, middles.tolist()))
    return sorted(paths, key=lambda path: -path.likelihood)[:PATHS_TRIED]


def _likelihood_of_one_step(solver: Solver, ends: Tensor, chances: Tensor) -> float:
    """As in `Path`. A fact that the graph lacks is as likely as the link predictor finds it."""
    assert solver.links
    _, relation, chance = likely_relations(chances)
    total, least = chance.log(), 1 / len(solver.analogies.candidates)
    for a, b in ends[ends[:, 0] != ends[:, 1]]:
        query = a.expand_as(relation), relation
        logits = solver.links.first_stage(*(part.to(solver.device) for part in query)).float().cpu()
        row, answer = known = solver.trained.of(*query)
        own = MISSING_FACT * log_probabilities(logits, known)[:, b].exp().clamp(least, 1)
        own[row[answer == b]] = 1 / solver.trained.counts(*query)[row[answer == b]]
        total += own.log()
    return float(total.logsumexp(0))


def _followed(
    solver: Solver, calibration: Calibration, one: Answers, path: Path
) -> tuple[Tensor, Tensor, Tensor]:
    """For each candidate: the probability of its likeliest way from C, the middle entity of that,
    and whether training has both of its facts."""
    example = next(at for at, middle in enumerate(path.middles) if middle >= 0)
    a, b, c = one.queries[example].terms
    middle, size = Terms.of_entity(solver.flat, path.middles[example]), len(one.scores)

    def predicted(pair: tuple[Terms, Terms], start: Terms, step: int) -> Tensor:
        answers = in_one_step(solver, calibration, [pair], start, step)
        return answers.probabilities.float().masked_fill(answers.barred, 0)

    first, second = path.steps
    middles = _known(solver.trained, c.entity, first)[1]
    is_stated, chances = bool(len(middles)), torch.ones(len(middles))
    if not is_stated:
        chances, middles = predicted((a, middle), c, first).topk(min(MIDDLES_TRIED, size))
    found, through = torch.zeros(size), torch.full((size,), -1)
    row, ends = _known(solver.trained, middles, second)
    for at in (~torch.isin(torch.arange(len(middles)), row)).nonzero()[:MIDDLES_TRIED, 0]:
        start = Terms.of_entity(solver.flat, int(middles[at]))
        own = chances[at] * predicted((middle, b), start, second)
        found, through = found.maximum(own), through.where(own <= found, middles[at])
    found.scatter_reduce_(0, ends, chances[row], "amax")
    is_best = chances[row] == found[ends]
    through[ends[is_best]] = middles[row[is_best]]
    known = torch.isin(torch.arange(size), ends) & is_stated
    # A is not B, so the way there and back again is no answer.
    is_other = torch.arange(size) != c.entity
    return found * is_other, through.where(is_other, -1), known & is_other


def _known(trained: KnownAnswers, entities: Tensor, step: int) -> tuple[Tensor, Tensor]:
    return trained.of(entities, torch.full_like(entities, step))
