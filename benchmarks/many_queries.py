"""`predict_many` beside a loop over `predict`: python benchmarks/many_queries.py [RUN ...]

Data is read from $MMKG_DATA. The queries are distinct ones of the test facts, for tails and for
heads. Runs go to runs/, and are trained briefly: their accuracy does not matter here. Each RUN
is timed as well.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import record

import mmkg
from mmkg.runtime.tensors import sampled

DATA = ("UMLS", "WN18RR", "FB15k-237")
MODELS = ("default", "complex")
MANY, LOOPED, REPEATS = 5000, 200, 3


def fastest(work: Any) -> tuple[float, Any]:
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        found = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), found


def brief_run(name: str, model: str) -> Path:
    out = record.ROOT / "runs" / f"many-queries-{name}-{model}"
    if not (out / "run.json").exists():
        own = {"model": model, "modalities": "structure", "evaluated_facts": 1, "resume": True}
        mmkg.train(Path(os.environ["MMKG_DATA"], name), out, time_limit=30, **own)
    return out


def measure(out: Path) -> dict[str, float]:
    run = mmkg.load(out)
    entities, relations = run.data.graph.entities.ids, run.data.graph.relations.ids
    facts = [(entities[h], relations[r], entities[t]) for h, r, t in sampled(run.data.test)]
    both = (query for h, r, t in facts for query in ((h, r, None), (None, r, t)))
    queries = [*dict.fromkeys(both)][:MANY]
    batched, found = fastest(lambda: run.predict_many(queries))
    looped, alone = fastest(lambda: [run.predict(*query) for query in queries[:LOOPED]])
    ends = ["head", "tail"]
    same = [
        own[ends].to_numpy().tolist() == found[found["query"] == at][ends].to_numpy().tolist()
        for at, own in enumerate(alone)
    ]
    rates = len(queries) / batched, len(alone) / looped
    return {
        "queries": len(queries),
        "many_per_second": round(rates[0]),
        "loop_per_second": round(rates[1]),
        "ratio": round(rates[0] / rates[1], 1),
        "same_top_ten": sum(same) / len(same),
    }


if __name__ == "__main__":
    commit = record.commit()
    runs = {f"{name}, {model}": brief_run(name, model) for name in DATA for model in MODELS}
    runs |= {run.name: run for run in map(Path, sys.argv[1:])}
    figures = {label: measure(run) for label, run in runs.items()}
    print(figures)
    command = f"python benchmarks/many_queries.py{' RUN' * len(sys.argv[1:])}"
    record.write("many-queries", command, commit, figures)
