"""`predict_many` beside a loop over `predict`: python benchmarks/many_queries.py [DATA ...]

Data is read from $MMKG_DATA. The queries are distinct ones of the test facts, for tails and for
heads. Runs go to runs/, and are trained briefly: their accuracy does not matter here.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import record

import mmkg
from mmkg.runtime.tensors import sampled

MODELS = ("default", "complex")
MANY, LOOPED, REPEATS = 5000, 200, 3


def fastest(work: Any) -> tuple[float, Any]:
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        found = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), found


def measure(name: str, model: str) -> dict[str, float]:
    out = record.ROOT / "runs" / f"many-queries-{name}-{model}"
    if not (out / "run.json").exists():
        own = {"model": model, "modalities": "structure", "evaluated_facts": 1, "resume": True}
        mmkg.train(Path(os.environ["MMKG_DATA"], name), out, time_limit=30, **own)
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
    names, commit = sys.argv[1:] or ["UMLS", "WN18RR", "FB15k-237"], record.commit()
    figures = {f"{name}, {model}": measure(name, model) for name in names for model in MODELS}
    print(figures)
    if not sys.argv[1:]:
        record.write("many-queries", "python benchmarks/many_queries.py", commit, figures)
