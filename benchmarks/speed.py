"""Speed beside the peers: python benchmarks/speed.py [WORK ...]

Each side of each work runs in a process of its own, one after the other, on the data in
$MMKG_DATA and with the same threads. The machine must be idle. The extra `bench` has the peers,
and PyG's layer needs 13 GB. Without arguments, the works that have no result yet are run.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import record

PEERS = {"pykeen": (("adagrad", "adam"), 20), "torchkge": (("transe", "complex"), 5)}
"""Each with its recipes, and how many times our time it gets to reach the target."""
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
    """On a GPU, if there is one."""
    figures = {"mmkg": (ours := side("time_to_target", "ours"))}
    for peer, (recipes, patience) in PEERS.items():
        limit = patience * ours["work_seconds"]
        tried = {name: side(f"{peer}_to_target", "peers", name, limit) for name in recipes}
        times = [own["work_seconds"] for own in tried.values() if own["reached"]]
        ratio = round(min(times, default=limit) / ours["work_seconds"], 1)
        figures[peer] = {"tried": tried, "ratio": ratio, "ratio_is_a_lower_bound": not times}
    return figures


def seconds_of(*arguments: Any) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def start_up() -> dict[str, Any]:
    """On the newest runs that `accuracy.py umls fb15k-237` has left."""
    questions = {"umls": ("alga", "isa"), "fb15k-237": ("/m/02mjmr", "/people/person/profession")}
    commands = {"import torch": ["-c", "import torch"], "help": ["-m", "mmkg", "--help"]}
    for case, (head, relation) in questions.items():
        runs = (record.ROOT / "runs").glob(f"{case}-" + "[0-9a-f]" * 7)
        run = str(max(runs, key=lambda folder: folder.stat().st_mtime))
        commands[case] = ["-m", "mmkg", "predict", run, "--head", head, "--relation", relation]
        call = f"import mmkg; mmkg.load({run!r}).predict({head!r}, {relation!r})"
        commands[f"{case} in Python"] = ["-c", call]
    rounds = [[seconds_of(*own) for own in commands.values()] for _ in range(STARTS)]
    seconds = dict(zip(commands, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    return {
        "seconds": {name: round(own, 2) for name, own in seconds.items()},
        "over_import": {name: round(s / seconds["import torch"], 2) for name, s in seconds.items()},
    }


def busy() -> dict[str, Any]:
    """`mmkg train` on UMLS: alone, and beside a busy process for each core."""

    def train() -> float:
        with tempfile.TemporaryDirectory() as out:
            data = Path(os.environ["MMKG_DATA"], "UMLS")
            return round(seconds_of("-m", "mmkg", "train", data, "--out", out), 1)

    idle = min(train(), train())  # The first may have to encode and compile.
    loop = [sys.executable, "-c", "while True: pass"]
    others = [subprocess.Popen(loop) for _ in os.sched_getaffinity(0)]
    try:
        beside_others = train()
    finally:
        for process in others:
            process.kill()
    return {"idle_seconds": idle, "busy_seconds": beside_others, "ratio": beside_others / idle}


WORKS = {
    # Rounding may swap two scores that are nearly equal, and so move a rank by one.
    "evaluation": lambda: beside("evaluation", tolerance=0, slack=1),
    "training": lambda: beside("training"),
    "time_to_target": time_to_target,
    "graph_layer": lambda: beside("graph_layer", tolerance=1e-3),
    "paths": lambda: beside("paths", tolerance=0),
    "encoding": lambda: beside("encoding", tolerance=1e-3),
    "start_up": start_up,
    "busy": busy,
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
