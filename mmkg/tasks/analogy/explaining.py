"""Why a relation was inferred, and why each answer got its score."""

from typing import Any

import torch
from torch import Tensor

from mmkg.rerank.kinds.paths import path_words
from mmkg.rerank.mixer import kind_of
from mmkg.tasks.analogy.one_step import Answers
from mmkg.tasks.analogy.solver import Solver
from mmkg.tasks.analogy.terms import AnalogyQueries, Terms
from mmkg.tasks.links.explain import PathExplanation

PAIRS_SHOWN = 3
RIVALS = 128


def explanations(solver: Solver, answers: Answers, order: Tensor) -> dict[str, list[Any]]:
    """The columns that `explain` adds, for the candidates at the places in `order`."""
    is_one = len(answers.steps) == 1
    weights = _evidence_weights(solver, answers, order) if is_one and solver.links else None
    return {
        "relation_reasons": [_relation_reasons(solver, answers)] * len(order),
        "reasons": (_one_step_reasons if is_one else _two_step_reasons)(solver, answers, order),
        "evidence_weights": weights or [{} for _ in order],
    }


def _relation_reasons(solver: Solver, answers: Answers) -> list[str]:
    found, steps = [], answers.steps
    for at, queries in enumerate(answers.queries if steps else ()):
        start, end, _ = queries.terms
        a, b = _name(solver, start), _name(solver, end)
        if len(steps) == 2:
            if (middle := answers.example_middles[at]) >= 0:
                found += _way(solver, start, [steps[0], middle, steps[1]], int(end.entity))
            else:
                found.append(f"the graph has no such path from {a} to {b}")
        elif not solver.links:
            found.append(f"the former read it from {a} and {b}")
        elif steps[0] in solver.guess.linking(queries)[1]:
            found.append(f"the graph has {_path(solver, [a, b], steps)}")
        elif like := _like_pairs(solver, queries, steps[0]):
            found.append(f"its pairs most like {a} and {b} are: {'; '.join(like)}")
    return found


def _like_pairs(solver: Solver, queries: AnalogyQueries, relation: int) -> list[str]:
    pairs, names = solver.guess.pairs, solver.data.graph.entities.names
    own = pairs[:, 1] == relation
    best = solver.guess.votes(queries)[own, 0].argsort(descending=True)[:PAIRS_SHOWN]
    return [_path(solver, [names[h], names[t]], [r]) for h, r, t in pairs[own][best].tolist()]


def _one_step_reasons(solver: Solver, answers: Answers, order: Tensor) -> list[list[str]]:
    """The stated fact; or the paths that raised the link predictor's score."""
    c, names = answers.queries[0].c, solver.data.graph.entities.names
    entities = solver.analogies.candidates[order].tolist()
    found: list[list[str]] = [[] for _ in entities]
    if solver.links and c.entity >= 0:
        query = c.entity, torch.tensor(answers.steps)
        paths = PathExplanation(solver.links, "entities", query, entities).paths(
            [False] * len(entities)
        )
        found = [[f"path: {reason.text}" for _, reason in own] for own in paths]
    for row in answers.known[order].nonzero().flatten().tolist():
        fact = _path(solver, [_name(solver, c), names[entities[row]]], answers.steps)
        found[row] = [f"the graph has {fact}"]
    return found


def _two_step_reasons(solver: Solver, answers: Answers, order: Tensor) -> list[list[str]]:
    if answers.ways is None:
        return [[] for _ in order]
    ways = zip(answers.ways[order].tolist(), order.tolist(), strict=True)
    return [_way(solver, answers.queries[0].c, *own) if own[0][1] >= 0 else [] for own in ways]


def _way(solver: Solver, start: Terms, way: list[int], end: int) -> list[str]:
    """The two facts of a row of `Answers.ways`, as stated or as predicted."""
    (first, middle, second), names = way, solver.data.graph.entities.names
    words, steps = [_name(solver, start), names[middle], names[end]], [first, second]
    row, answer = solver.trained.of(torch.tensor([int(start.entity), middle]), torch.tensor(steps))
    stated = [wanted in answer[row == at] for at, wanted in enumerate((middle, end))]
    if all(stated):
        return [f"the graph has {_path(solver, words, steps)}"]
    facts = (_path(solver, words[at : at + 2], steps[at : at + 1]) for at in range(2))
    return [
        f"the graph has {fact}" if own else f"predicted: {fact}"
        for fact, own in zip(facts, stated, strict=True)
    ]


@torch.no_grad()
def _evidence_weights(solver: Solver, answers: Answers, order: Tensor) -> list[dict[str, float]]:
    """How much lower the mixer's score is when a kind of evidence has its mean over the best
    candidates. The mixers are linear, so the resemblances' weight is split among their kinds."""
    rivals = answers.scores.topk(min(RIVALS, len(answers.scores))).indices
    mixer, own, queries = solver.mixers["mixer"], solver.resemblance, answers.queries
    group, form = solver.group(queries[0]), queries[0].c.form.cpu()
    x, inner = (
        torch.cat([*map(inputs, queries)]).mean(0) for inputs in (solver.inputs, own.inputs)
    )
    column = mixer.names.index(own.input_names[0])
    unit = torch.zeros(1, 2, len(mixer.names))
    unit[0, 1, column] = 1
    weight = mixer(unit, group).diff().item()
    kinds = [kind_of(name) for name in mixer.names]
    found = mixer.weights_of(kinds, x[order], x[rivals].mean(0), group)
    kinds = [f"{own.name}/{kind_of(name) if '/' in name else 'rest'}" for name in own.mixer.names]
    within = own.mixer.weights_of(kinds, inner[order], inner[rivals].mean(0), form)
    return [
        outer | {kind: weight * value for kind, value in parts.items()}
        for outer, parts in zip(found, within, strict=True)
    ]


def _name(solver: Solver, terms: Terms) -> str:
    if terms.entity >= 0:
        return solver.data.graph.entities.names[int(terms.entity)]
    return terms.nodes.texts[0] or "the picture"


def _path(solver: Solver, names: list[str], steps: list[int]) -> str:
    return path_words(names, steps, solver.data.graph.relations.names)
