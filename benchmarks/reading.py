"""How reading grows with the rows: python benchmarks/reading.py

Each read is in its own process. Time and memory leave out the imports.
"""

import json
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import record

ROWS = (100_000, 1_000_000)
REPEATS = 3
FORMATS = ("tsv", "csv.gz", "parquet", "jsonl", "nt")


def write(rows: int, path: Path) -> dict[str, Any]:
    import numpy as np
    import pandas as pd

    numbers = np.random.default_rng(0).integers([rows // 10, 50, rows // 10], size=(rows, 3))
    facts = "urn:x:" + pd.DataFrame(numbers, columns=["head", "relation", "tail"]).astype(str)
    writers = {
        ".tsv": lambda: facts.to_csv(path, sep="\t", index=False),
        ".gz": lambda: facts.to_csv(path, index=False),
        ".parquet": lambda: facts.to_parquet(path),
        ".jsonl": lambda: facts.to_json(path, orient="records", lines=True),
        ".nt": lambda: path.write_text(
            "".join(f"<{h}> <{r}> <{t}> .\n" for h, r, t in facts.values)
        ),
    }
    writers[path.suffix]()
    return {}


def read(path: Path) -> dict[str, Any]:
    from mmkg import load_dataset

    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * record.PEAK_UNIT / 1e6

    before, start = peak(), time.perf_counter()
    load_dataset(path)
    return {"read_seconds": time.perf_counter() - start, "added_memory_mb": peak() - before}


def compare(form: str, folder: Path) -> dict[str, Any]:
    costs: dict[str, Any] = {}
    for rows in ROWS:
        path = folder / f"{rows}.{form}"
        # Written elsewhere: a child's peak memory starts at its parent's.
        record.in_new_process(__file__, path, rows)
        reads = [record.in_new_process(__file__, path) for _ in range(REPEATS)]
        costs[str(rows)] = {k: round(statistics.median(r[k] for r in reads), 2) for k in reads[0]}
    small, large = costs.values()
    ratios = {key: round(large[key] / small[key], 1) for key in ("read_seconds", "added_memory_mb")}
    return costs | {"ratio": ratios}


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        path = Path(sys.argv[2])
        print(json.dumps(write(int(sys.argv[3]), path) if sys.argv[3:] else read(path)))
        sys.exit()
    commit = record.commit()
    with tempfile.TemporaryDirectory() as scratch:
        figures = {form: compare(form, Path(scratch)) for form in FORMATS}
    record.write("reading", "python benchmarks/reading.py", commit, figures)
