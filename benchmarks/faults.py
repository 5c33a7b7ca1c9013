"""Kill 50 trainings at random moments and resume each: python benchmarks/faults.py

The job uses the real encoders. Four kills in five are `kill -9`, the rest Ctrl-C. After each,
whatever is on disk must open, and the resumed run must have exactly an unbroken run's weights.
"""

import json
import multiprocessing
import os
import random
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

KILLS = 50
PRELOAD = ["mmkg.tasks.train", "open_clip", "transformers.models.bert.modeling_bert"]
context = multiprocessing.get_context("forkserver")


def write_data(folder: Path, draw: random.Random) -> None:
    (folder / "images").mkdir(parents=True)
    facts = (f"e{n}\tr{r}\te{(n * (r + 2)) % 400}\n" for n in range(400) for r in range(6))
    (folder / "triples.tsv").write_text("".join(facts))
    (folder / "entities.tsv").write_text("".join(f"e{n}\titem number {n}\n" for n in range(400)))
    for n in range(36):
        Image.frombytes("RGB", (8, 8), draw.randbytes(192)).save(folder / f"images/e{n}.png")


def job(data: Path, out: Path, cache: Path) -> None:
    """Opens what an earlier attempt left, then trains to the end."""
    os.environ["MMKG_CACHE"] = str(cache)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.stderr = out.with_suffix(".log").open("a")
    import mmkg

    if (out / "run.json").exists():
        mmkg.load(out).evaluate()
    mmkg.train(data, out, resume=True, epochs=12, checkpoint_seconds=0.2)


def start(*arguments: Path) -> Any:
    process = context.Process(target=job, args=arguments)
    process.start()
    return process


def wait_for(condition: Callable[[], Any], process: Any) -> None:
    while process.is_alive() and not condition():
        time.sleep(0.0005)


def is_training(out: Path) -> bool:
    log = out.with_suffix(".log")
    return log.exists() and b"Training:" in log.read_bytes()


def weights_digest(out: Path) -> str:
    return str(json.loads((out / "run.json").read_text())["files"]["weights.safetensors"])


def left_on_disk(out: Path) -> str:
    signs = {
        "run.json": "a finished run",
        "vocabularies-*": "part of the final files",
        ".*-partial": "a checkpoint being written",
        "checkpoint.*": "a checkpoint",
    }
    return next((state for name, state in signs.items() if any(out.glob(name))), "no checkpoint")


def main(scratch: Path) -> dict[str, Any]:
    draw, data, warm = random.Random(0), scratch / "data", scratch / "warm"
    write_data(data, draw)
    start(data, scratch / "first", warm).join()  # Downloads and imports are not part of the job.

    unbroken, began = scratch / "unbroken", time.monotonic()
    process = start(data, unbroken, scratch / "cold")
    wait_for(lambda: is_training(unbroken), process)
    encoding = time.monotonic() - began
    wait_for((unbroken / "run.json").exists, process)
    training = time.monotonic() - began - encoding
    process.join()

    outcomes: Counter[str] = Counter()
    left: Counter[str] = Counter()
    trial = 0
    while outcomes.total() < KILLS:
        trial += 1
        phase = ("encoding", "training", "checkpoint", "final files")[outcomes.total() % 4]
        out = scratch / f"run{trial}"
        cache = scratch / f"cache{trial}" if phase == "encoding" else warm
        process = start(data, out, cache)
        if phase != "encoding":
            wait_for(lambda out=out: is_training(out), process)
        if phase == "final files":
            wait_for(lambda out=out: any(out.glob("vocabularies-*")), process)
        time.sleep(draw.random() * {"encoding": encoding, "final files": 0.01}.get(phase, training))
        if phase == "checkpoint":
            wait_for(lambda out=out: any(out.glob(".*-partial")), process)
        if process.is_alive():
            os.kill(process.pid, signal.SIGKILL if trial % 5 else signal.SIGINT)
        process.join()
        if process.exitcode == 0:
            continue  # It had finished: no kill.

        left[f"{phase}: {left_on_disk(out)}"] += 1
        resumed = start(data, out, cache)
        resumed.join()
        if resumed.exitcode:
            outcomes["lost"] += 1
            print(out.with_suffix(".log").read_text()[-2000:], file=sys.stderr)
        else:
            outcomes[
                "equal" if weights_digest(out) == weights_digest(unbroken) else "different"
            ] += 1
    return {
        "kills": KILLS,
        **{outcome: outcomes[outcome] for outcome in ("equal", "different", "lost")},
        "aimed_at_and_left_on_disk": dict(sorted(left.items())),
    }


if __name__ == "__main__":
    context.set_forkserver_preload(PRELOAD)
    commit, began = record.commit(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        figures = main(Path(folder))
    figures["seconds"] = round(time.monotonic() - began)
    record.write("faults", "python benchmarks/faults.py", commit, figures)
    sys.exit(figures["equal"] != KILLS)
