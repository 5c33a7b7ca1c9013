"""Several examples, and relations of two steps: python benchmarks/analogy_examples.py DATA [valid]

Trains the default solver on $MMKG_DATA/DATA, and asks it through `run.solve`, by ids. A question
is right if its first answer that is no training answer is a held-out one; for two steps, if its
first answer is reached from C by the path's relations. With `valid`, nothing is recorded.
"""

import os
import random
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median
from unittest import mock

import record

import mmkg
from mmkg.graph.facts import as_queries

QUESTIONS = 200
EXAMPLES = (1, 2, 3)
Answers = dict[tuple[int, int], list[int]]
Question = tuple[list[tuple[int, int]], int, set[int], set[int]]
"""Example pairs, C, its right answers, and those that are set aside."""


def answers_in(*splits) -> Answers:
    found: Answers = defaultdict(list)
    for facts in splits:
        for entity, relation, answer in as_queries(facts).tolist():
            found[entity, relation].append(answer)
    return dict(found)


def one_step(trained: Answers, held_out: Answers, draw: random.Random) -> list[Question]:
    """The examples are held-out facts too, so the graph does not name their relation."""
    pairs = defaultdict(list)
    for (entity, relation), own in held_out.items():
        pairs[relation] += [(entity, answer) for answer in own]
    found = []
    for c, relation in draw.sample(sorted(held_out), len(held_out)):
        if len(others := [pair for pair in pairs[relation] if c not in pair]) >= max(EXAMPLES):
            right, known = {*held_out[c, relation]}, {*trained.get((c, relation), ())}
            found.append((draw.sample(others, max(EXAMPLES)), c, right, known))
    return found[:QUESTIONS]


def two_steps(trained: Answers, every: Answers, draw: random.Random) -> list[Question]:
    """Random walks over two training facts, whose ends no fact links."""
    leaving, walks = defaultdict(list), defaultdict(dict)
    for (entity, relation), own in trained.items():
        leaving[entity] += [(relation, answer) for answer in own]
    for a in draw.choices(sorted(leaving), k=200 * QUESTIONS):
        first, middle = draw.choice(leaving[a])
        second, b = draw.choice(leaving[middle])
        if b != a and all(b != other for _, other in leaving[a]):
            walks[first, second][a] = b
    bodies, found = sorted(body for body, own in walks.items() if len(own) > max(EXAMPLES)), []
    for first, second in draw.choices(bodies, k=QUESTIONS):
        *examples, (c, _) = draw.sample(sorted(walks[first, second].items()), max(EXAMPLES) + 1)
        right = {b for middle in every[c, first] for b in every.get((middle, second), ())}
        found.append((examples, c, right - {c} if second == first ^ 1 else right, set()))
    return found


def measured(run: mmkg.Run, questions: list[Question], count: int) -> dict[str, float]:
    entities, right, seconds = run.data.graph.entities, [], []
    for examples, c, wanted, known in questions:
        (a, b), *more = ([entities.ids[at] for at in pair] for pair in examples[:count])
        start = time.perf_counter()
        found = run.solve(a, b, entities.ids[c], len(known) + 1, examples=more)
        seconds.append(time.perf_counter() - start)
        right.append(next(entities[x] for x in found.answer if entities[x] not in known) in wanted)
    return {"right": mean(right), "median_seconds": round(median(seconds), 3)}


if __name__ == "__main__":
    commit, (name, split, *_) = record.commit(), [*sys.argv[1:], "test"]
    out = record.ROOT / "runs" / f"analogy-examples-{name}"
    if not (out / "run.json").exists():
        mmkg.train_analogies(Path(os.environ["MMKG_DATA"], name), out, resume=True)
    run, draw, figures = mmkg.load(out), random.Random(split), {}
    data = run.data
    trained = answers_in(data.train)
    kinds = {
        "one step": one_step(trained, answers_in(data.held_out(split)), draw),
        "two steps": two_steps(trained, answers_in(data.train, data.splits[split]), draw),
    }
    for kind, questions in kinds.items():
        own = {str(count): measured(run, questions, count) for count in EXAMPLES}
        with mock.patch("mmkg.tasks.analogy.answering.with_two_steps", lambda *given: given[2]):
            own["1, read as one step"] = measured(run, questions, 1)
        figures[kind] = {"questions": len(questions), **own}
    print(figures)
    if split == "test":
        command = f"python benchmarks/analogy_examples.py {name}"
        record.write(f"analogy-examples-{name}", command, commit, figures)
