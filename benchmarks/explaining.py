"""How long an explained prediction takes: python benchmarks/explaining.py RUN

Asks a loaded run for the ten best heads or tails of 200 test facts, with their explanations. The
first question is timed apart: it also builds the indexes.
"""

import sys
import time

import numpy as np
import record

import mmkg

QUESTIONS = 200

if __name__ == "__main__":
    run = mmkg.load(sys.argv[1])
    entities, relations = run.data.graph.entities.ids, run.data.graph.relations.ids
    facts = np.random.default_rng(0).choice(run.data.test.numpy(), QUESTIONS + 1, replace=False)
    times = []
    for number, (head, relation, tail) in enumerate(facts):
        given = {"head": entities[head]} if number % 2 else {"tail": entities[tail]}
        start = time.perf_counter()
        run.predict(relation=relations[relation], explain=True, **given)
        times.append(1000 * (time.perf_counter() - start))
    figures = {
        "run": repr(run),
        "first_ms": round(times[0]),
        "median_ms": round(np.median(times[1:]), 1),
        "slowest_ms": round(max(times[1:]), 1),
    }
    record.write("explaining", "python benchmarks/explaining.py RUN", record.commit(), figures)
