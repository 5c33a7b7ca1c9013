"""Analogies, and the tables of the R-MKG paper: python benchmarks/analogies.py [CASE ...]

Data is read from $MMKG_DATA. Without arguments, the cases that have no result yet are run, and an
interrupted one is resumed. Then the paper's tables in docs/benchmarks.md are rewritten.
"""

import json
import os
import shutil
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import record
from accuracy import load
from cases import Case

BACKBONES = {"mkgformer": "MKGformer", "flava": "FLAVA layout", "vilbert": "ViLBERT layout"}
ADAPTERS = ("lora", "dora", "qlora", "lora-fa")
SWEEP = (4, 8, 16, 32)
PAPER = Case("MARS", {"model": "r-mkg"})
CELL = PAPER.changed(pretraining_steps=5, max_steps=25, validation_facts=1, evaluated_facts=1)
KANJI = Case("kanji", {"time_limit": 480, "held_out_questions": 1000, "evaluated_facts": 1})

CASES = {
    "mars-r-mkg": PAPER,
    "mars-r-mkg-full": PAPER.changed(adapter="full"),
    "mars": Case("MARS", first_stage_of="mars-r-mkg"),
    "kanji-analogies": KANJI,
    "kanji-analogies-shuffled-pictures": Case("kanji", KANJI.options, shuffle_pictures=True),
}
TABLES = {
    "backbone and adapter, without cues": {
        f"{label} + {adapter}": {"backbone": backbone, "adapter": adapter, "cues": 0}
        for backbone, label in BACKBONES.items()
        for adapter in ADAPTERS
    },
    "ablation": {
        "R-MKG": {},
        "without LoRA (full fine-tuning)": {"adapter": "full"},
        "without cues": {"cues": 0},
        "without both": {"adapter": "full", "cues": 0},
    },
    "rank, at alpha 16": {str(rank): {"adapter_rank": rank} for rank in SWEEP},
    "alpha, at rank 8": {str(alpha): {"adapter_alpha": alpha} for alpha in SWEEP},
}
USUAL = {"backbone": "mkgformer", "adapter": "lora", "adapter_rank": 8, "adapter_alpha": 16}


def cell_name(changes: dict[str, Any]) -> str:
    """Rows with equal settings share one run."""
    own = (f"{key}-{value}" for key, value in changes.items() if USUAL.get(key) != value)
    return "-".join(["mars-cell", *own]).replace("_", "-")


CASES |= {cell_name(c): CELL.changed(**c) for rows in TABLES.values() for c in rows.values()}


def train(name: str, out: str) -> dict[str, Any]:
    import mmkg

    case = CASES[name]
    data = Path(os.environ["MMKG_DATA"], "MARS") if case.data == "MARS" else load(case)
    run = mmkg.train_analogies(data, out, resume=True, **case.options)
    figures = {
        "data": case.data,
        "options": case.options,
        "modalities": run.record.modalities,
        "parameters": run.record.parameters,
        "steps": run.record.history[-1].step,
        "training_seconds": round(run.record.training_seconds, 1),
        **run.record.metrics,
    }
    if "cell" in name:
        figures |= {"valid": None, "test": run.evaluate(controls=False)}
    if case.data == "kanji":
        is_real = not case.shuffle_pictures
        figures |= {"valid": None, "test": run.evaluate(controls=False) if is_real else None}
        figures["test_as_pictures"] = run.evaluate(given="picture", controls=is_real)
        figures["answer_seconds"] = answer_times(mmkg.load(out)) if is_real else None
    return figures


def answer_times(run: Any) -> dict[str, float]:
    """Two entities and a picture file, which is encoded anew each time."""
    a, b, _ = run.solver.analogies.questions["test"].given[0].tolist()
    ids, seconds = run.data.graph.entities.ids, []
    for picture in sorted(Path(os.environ["MMKG_DATA"], "kanji/images").iterdir())[:21]:
        start = time.perf_counter()
        run.solve(ids[a], ids[b], picture)
        seconds.append(round(time.perf_counter() - start, 3))
    first, *later = seconds
    return {"first": first, "median": statistics.median(later), "slowest": max(later)}


def measure(name: str) -> None:
    commit, case = record.commit(), CASES[name]
    out, base = (record.ROOT / "runs" / f"{n}-{commit}" for n in (name, case.first_stage_of))
    if base.exists() and not out.exists():
        shutil.copytree(base, out)
    figures = record.in_new_process(__file__, name, out)
    record.write(name, f"python benchmarks/analogies.py {name}", commit, figures)


def tables() -> str:
    lines = []
    for title, rows in TABLES.items():
        header = [title, "MRR", "H@1", "H@3", "H@5", "H@10", "novel MRR"]
        header += ["trained in the backbone", "trained in all", "training, s", "memory, GB"]
        cells = [header, ["---"] * len(header)]
        for label, changes in rows.items():
            if found := record.read(cell_name(changes)):
                test, counts = found["test"], found["parameters"]
                shares = [test[key] for key in ("mrr", "hits@1", "hits@3", "hits@5", "hits@10")]
                cells.append(
                    [
                        label,
                        *(f"{x:.3f}".removeprefix("0") for x in (*shares, test["novel"]["mrr"])),
                        *(f"{counts[key]:,}" for key in ("trained_in_backbone", "trained")),
                        f"{found['training_seconds']:.0f}",
                        f"{found['peak_memory_gb']:.1f}",
                    ]
                )
        lines += [*(f"| {' | '.join(row)} |" for row in cells), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(train(*sys.argv[2:])))
        sys.exit()
    for wanted in sys.argv[1:] or [name for name in CASES if not record.read(name)]:
        measure(wanted)
    if not sys.argv[1:]:
        record.rewrite("analogies.py", tables())
