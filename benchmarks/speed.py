"""Speed beside the peers: python benchmarks/speed.py [WORK ...]

Each side of each work runs in a process of its own, one after the other, on the data in
$MMKG_DATA and with the same threads. The machine must be idle. PyKEEN comes with the extra `bench`,
and PyG's layer needs 13 GB. Without arguments, the works that have no result yet are run.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import record

PATIENCE = 5.5
"""PyKEEN gets this many times our time to reach the target."""
STARTS = 5


def side(work: str, library: str, *arguments: Any) -> dict[str, Any]:
    return record.in_new_process(__file__, library, work, *arguments)


def require_same(
    ours: dict[str, Any], theirs: dict[str, Any], tolerance: float, slack: float
) -> int:
    """Gives the number of results that differ at all."""
    import numpy as np

    one, other = np.array(ours.pop("result")), np.array(theirs.pop("result"))
    if one.shape != other.shape or not np.allclose(one, other, rtol=tolerance, atol=slack):
        sys.exit(f"The two sides disagree: {one}, {other}; most {abs(one - other).max()}")
    return int((one != other).sum())


def beside(work: str, tolerance: float = 1e-4, slack: float = 0) -> dict[str, Any]:
    ours, theirs = side(work, "ours"), side(work, "peers")
    differing = require_same(ours, theirs, tolerance, slack)
    figures = {
        "mmkg": ours,
        "peer": theirs,
        "ratio": round(theirs["work_seconds"] / ours["work_seconds"], 1),
    }
    if slack:
        figures["differing_results"] = differing
    if "gflop" in ours:
        rate = side("products", "ours")["gflop_per_second"]
        figures["product_gflop_per_second"] = rate
        figures["share_of_product_rate"] = round(ours["gflop"] / ours["work_seconds"] / rate, 2)
    return figures


def time_to_target() -> dict[str, Any]:
    ours = side("time_to_target", "ours")
    limit = PATIENCE * ours["work_seconds"]
    tried = {name: side("time_to_target", "peers", name, limit) for name in ("adagrad", "adam")}
    times = [own["work_seconds"] for own in tried.values() if own["reached"]]
    ratio = round(min(times, default=limit) / ours["work_seconds"], 1)
    return {"mmkg": ours, "peer": tried, "ratio": ratio, "ratio_is_a_lower_bound": not times}


def start_up() -> dict[str, Any]:
    """On the newest run that `accuracy.py fb15k-237` has left."""
    runs = (record.ROOT / "runs").glob("fb15k-237-" + "[0-9a-f]" * 7)
    run = max(runs, key=lambda folder: folder.stat().st_mtime)
    question = ["--head", "/m/02mjmr", "--relation", "/people/person/profession"]
    commands = {
        "import": ["-c", "import torch, torch_geometric"],
        "help": ["-m", "mmkg", "--help"],
        "predict": ["-m", "mmkg", "predict", str(run), *question],
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(STARTS):
        for name, arguments in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    seconds = {name: round(statistics.median(own), 2) for name, own in times.items()}
    shares = {name: round(seconds[name] / seconds["import"], 2) for name in ("help", "predict")}
    return {"run": Path(run).name, "seconds": seconds, "over_import": shares}


WORKS = {
    # Rounding may swap two scores that are nearly equal, and so move a rank by one.
    "evaluation": lambda: beside("evaluation", tolerance=0, slack=1),
    "training": lambda: beside("training"),
    "time_to_target": time_to_target,
    "graph_layer": lambda: beside("graph_layer", tolerance=1e-3),
    "paths": lambda: beside("paths", tolerance=0),
    "encoding": lambda: beside("encoding", tolerance=1e-3),
    "start_up": start_up,
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        library, work, *rest = sys.argv[2:]
        print(json.dumps(getattr(__import__(f"speed_{library}"), work)(*rest)))
        sys.exit()
    results = {work: f"speed-{work.replace('_', '-')}" for work in WORKS}
    for work in sys.argv[1:] or [work for work in WORKS if not record.read(results[work])]:
        commit = record.commit()
        record.write(results[work], f"python benchmarks/speed.py {work}", commit, WORKS[work]())
