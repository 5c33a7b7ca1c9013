"""Kill jobs at random moments and repeat each: python benchmarks/faults.py [JOB ...]

The jobs use the real encoders. Four kills in five are `kill -9`, the rest Ctrl-C. After each,
whatever is on disk must open, and the resumed run must have exactly an unbroken run's weights.
A filled sheet must be the unbroken job's too, whenever it is there.
"""

import json
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import record
from PIL import Image

KILLS = {"links": 50, "fill": 12, "analogies": 8}
PHASES = ("encoding", "training", "checkpoint", "final files")
SHEET = record.ROOT / "examples" / "products.csv"
PRELOAD = ["mmkg.tasks.train", "open_clip", "transformers.models.bert.modeling_bert"]
context = multiprocessing.get_context("forkserver")


def write_data(folder: Path, draw: random.Random) -> None:
    (folder / "images").mkdir(parents=True)
    facts = (f"e{n}\tr{r}\te{(n * (r + 2)) % 400}\n" for n in range(400) for r in range(6))
    (folder / "triples.tsv").write_text("".join(facts))
    (folder / "entities.tsv").write_text("".join(f"e{n}\titem number {n}\n" for n in range(400)))
    for n in range(36):
        Image.frombytes("RGB", (8, 8), draw.randbytes(192)).save(folder / f"images/e{n}.png")


def job(name: str, data: Path, out: Path, cache: Path) -> None:
    """Opens what an earlier attempt left, then trains to the end."""
    os.environ["MMKG_CACHE"] = str(cache)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stderr = out.with_suffix(".log").open("a")
    import mmkg

    if name == "fill":
        mmkg.fill(SHEET, out.with_suffix(".csv"), run=out, overwrite=True)
        return
    if (out / "run.json").exists():
        mmkg.load(out).evaluate()
    if name == "links":
        mmkg.train(data, out, resume=True, epochs=12, checkpoint_seconds=0.2)
    else:
        brief = {"max_steps": 10, "token_epochs": 2, "link_epochs": 4, "modalities": "text"}
        mmkg.train_analogies(data, out, resume=True, checkpoint_seconds=0.2, **brief)


def start(*arguments: Any) -> Any:
    process = context.Process(target=job, args=arguments)
    process.start()
    return process


def wait_for(condition: Callable[[], Any], process: Any) -> None:
    while process.is_alive() and not condition():
        time.sleep(0.0005)


def is_training(out: Path) -> bool:
    log = out.with_suffix(".log")
    return log.exists() and bool(re.search(rb"Training[^:\r\n]*:|Filling:", log.read_bytes()))


def weights_digest(out: Path) -> str:
    return str(json.loads((out / "run.json").read_text())["files"]["weights.safetensors"])


def sheet_of(out: Path) -> bytes | None:
    file = out.with_suffix(".csv")
    return file.read_bytes() if file.exists() else None


def has_final_files(out: Path) -> bool:
    return any(out.glob("*-*.json"))


def left_on_disk(out: Path) -> str:
    signs = {
        "run.json": "a finished run",
        "*-*.json": "part of the final files",
        ".*-partial": "a checkpoint being written",
        "checkpoint*": "a checkpoint",
    }
    return next((state for name, state in signs.items() if any(out.glob(name))), "no checkpoint")


def main(name: str, scratch: Path) -> dict[str, Any]:
    draw, data, warm = random.Random(0), scratch / "data", scratch / "warm"
    write_data(data, draw)
    start(
        name, data, scratch / "first", warm
    ).join()  # Downloads and imports are not part of the job.

    unbroken, began = scratch / "unbroken", time.monotonic()
    process = start(name, data, unbroken, scratch / "cold")
    wait_for(lambda: is_training(unbroken), process)
    encoding = time.monotonic() - began
    wait_for((unbroken / "run.json").exists, process)
    training = time.monotonic() - began - encoding
    process.join()

    outcomes: Counter[str] = Counter()
    left: Counter[str] = Counter()
    trial = 0
    phases = [phase for phase in PHASES if (name, phase) != ("fill", "checkpoint")]
    while outcomes.total() < KILLS[name]:
        trial += 1
        phase = phases[outcomes.total() % len(phases)]
        out = scratch / f"run{trial}"
        cache = scratch / f"cache{trial}" if phase == "encoding" else warm
        process = start(name, data, out, cache)
        if phase != "encoding":
            wait_for(lambda out=out: is_training(out), process)
        if phase == "final files":
            wait_for(lambda out=out: has_final_files(out), process)
        time.sleep(draw.random() * {"encoding": encoding, "final files": 0.01}.get(phase, training))
        if phase == "checkpoint":
            wait_for(lambda out=out: any(out.glob(".*-partial")), process)
        if process.is_alive():
            os.kill(process.pid, signal.SIGKILL if trial % 5 else signal.SIGINT)
        process.join()
        if process.exitcode == 0:
            continue  # It had finished: no kill.

        left[f"{phase}: {left_on_disk(out)}"] += 1
        was_whole = sheet_of(out) in (None, sheet_of(unbroken))
        resumed = start(name, data, out, cache)
        resumed.join()
        if resumed.exitcode:
            outcomes["lost"] += 1
            print(out.with_suffix(".log").read_text()[-2000:], file=sys.stderr)
        else:
            is_same = all(of(out) == of(unbroken) for of in (weights_digest, sheet_of))
            outcomes["equal" if was_whole and is_same else "different"] += 1
    return {
        "kills": KILLS[name],
        **{outcome: outcomes[outcome] for outcome in ("equal", "different", "lost")},
        "aimed_at_and_left_on_disk": dict(sorted(left.items())),
    }


if __name__ == "__main__":
    context.set_forkserver_preload(PRELOAD)
    has_faults = False
    for name in sys.argv[1:] or KILLS:
        commit, began = record.commit(), time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            figures = main(name, Path(folder))
        figures["seconds"] = round(time.monotonic() - began)
        record.write(f"faults-{name}", f"python benchmarks/faults.py {name}", commit, figures)
        has_faults |= figures["equal"] != KILLS[name]
    sys.exit(has_faults)
