"""Each command on graphs, and its Python twin: python benchmarks/commands.py [DATA ...]

DATA is in $MMKG_DATA, and is read for its structure alone. A command's time is that of its whole
process. A twin's is that of the call, which opens the run too, in a process that has made the same
calls on the example catalogue. The machine must be idle. `catalogue.py` times `fill`.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import record

import mmkg

DATA = ("fb237_v1", "WN18")
EPOCHS, FACTS, TRIALS = 2, 1000, 2
BRIEF = f"--modalities structure --epochs {EPOCHS}"
Works = dict[str, tuple[str, Callable[[], Any]]]


def works(data: Path, here: Path) -> Works:
    """By name, in an order in which each finds its inputs: the arguments, and the twin."""
    known = mmkg.load_dataset(data)
    entities, relations = known.graph.entities.ids, known.graph.relations.ids
    rows = [(entities[h], relations[r], entities[t]) for h, r, t in known.train[:FACTS]]
    frame = pd.DataFrame(rows, columns=["head", "relation", "tail"])
    facts, queries, new = here / "facts.csv", here / "queries.csv", here / "new"
    frame.to_csv(facts, index=False)
    frame.drop(columns="tail").to_csv(queries, index=False)
    new.mkdir()
    frame.head(100).assign(head=lambda own: "new " + own["head"]).to_csv(
        new / "triples.csv", index=False
    )
    head, relation, _ = rows[0]
    run, brief = here / "run", {"modalities": "structure", "epochs": EPOCHS}
    asked = f"predict {run} --head {head} --relation {relation}"
    return {
        "inspect": (f"inspect {data}", lambda: mmkg.inspect(data)),
        "train": (f"train {data} --out {run} {BRIEF}", lambda: mmkg.train(data, run, **brief)),
        "evaluate": (f"evaluate {run}", lambda: mmkg.load(run).evaluate()),
        "predict": (asked, lambda: mmkg.load(run).predict(head, relation)),
        "predict --explain": (
            f"{asked} --explain",
            lambda: mmkg.load(run).predict(head, relation, explain=True),
        ),
        "predict --queries": (
            f"predict {run} --queries {queries} --out {here}/answers.csv",
            lambda: mmkg.load(run).predict_many(queries),
        ),
        "score": (
            f"score {run} {facts} --out {here}/scores.csv",
            lambda: mmkg.load(run).score(facts),
        ),
        "rules": (f"rules {run}", lambda: mmkg.load(run).rules()),
        "add": (f"add {run} {new} --out {here}/grown", lambda: mmkg.add(run, new, here / "grown")),
        "compare": (f"compare {run} {run}", lambda: mmkg.compare(run, run)),
        "complete": (
            f"complete {run} --out {here}/missing.csv",
            lambda: mmkg.load(run).complete(out=here / "missing.csv"),
        ),
        "complete --suspect": (
            f"complete {run} --suspect --out {here}/suspects.csv",
            lambda: mmkg.load(run).suspect(out=here / "suspects.csv"),
        ),
        "report": (f"report {run}", lambda: mmkg.write_report(run)),
        "tune": (
            f"tune {data} --out {here}/search --trials {TRIALS} {BRIEF}",
            lambda: mmkg.tune(data, here / "search", trials=TRIALS, **brief),
        ),
    }


def by_command(data: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as here:
        return {
            name: record.measure([sys.executable, "-m", "mmkg", *line.split()])[0]["seconds"]
            for name, (line, _) in works(data, Path(here)).items()
        }


def in_python(data: Path) -> dict[str, float]:
    seconds = {}
    with tempfile.TemporaryDirectory() as here:
        for name, (_, twin) in works(data, Path(here)).items():
            began = time.perf_counter()
            twin()
            seconds[name] = round(time.perf_counter() - began, 2)
    return seconds


if __name__ == "__main__":
    commit = record.commit()
    in_python(record.ROOT / "examples" / "catalogue")
    for name in sys.argv[1:] or DATA:
        data = Path(os.environ["MMKG_DATA"], name)
        figures = {"python_seconds": in_python(data), "command_seconds": by_command(data)}
        command = f"python benchmarks/commands.py {name}"
        record.write(f"commands-{name.lower()}", command, commit, figures)
