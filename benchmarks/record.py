"""Measuring a command, and writing its figures to `results/NAME.json` and to the manual."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import mean, stdev
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


def measure(command: list[Any], **options: Any) -> tuple[dict[str, float], str]:
    """Wall time and peak memory of a command that must succeed, and what it printed."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed:\n{printed}")
    cost = {
        "seconds": round(time.perf_counter() - start, 1),
        "peak_memory_gb": round(usage.ru_maxrss * PEAK_UNIT / 1e9, 2),
    }
    return cost, printed


def in_new_process(script: str, *arguments: Any) -> dict[str, Any]:
    """Run `script --child ...`, which prints a JSON object, and add its cost to that."""
    cost, printed = measure([sys.executable, script, "--child", *map(str, arguments)])
    return json.loads(printed) | cost


def commit() -> str:
    """With a mark if the package differs from that commit."""
    git = ["git", "-C", str(ROOT)]
    head = subprocess.check_output([*git, "rev-parse", "--short", "HEAD"], text=True).strip()
    changed = subprocess.check_output([*git, "status", "--porcelain", "mmkg"])
    return head + ("+changes" if changed else "")


def write(name: str, command: str, at_commit: str, figures: dict[str, Any], seed: int = 0) -> None:
    import torch

    hardware = {
        "cpu": torch.cpu.get_capabilities().get("cpu_name", platform.machine()),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
    }
    software = {package: version(package) for package in ("torch", "torch-geometric")}
    result = {"command": command, "commit": at_commit, "hardware": hardware, "software": software}
    text = json.dumps(result | {"seed": seed} | figures, indent=2)
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(f"Wrote {name}.json")


def read(name: str) -> dict[str, Any] | None:
    file = RESULTS / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else None


def share(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def with_spread(shares: Sequence[float]) -> str:
    """Their mean, and of several also the standard deviation."""
    return share(mean(shares)) + (f" ± {share(stdev(shares))}" if len(shares) > 1 else "")


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def rewrite(script: str, tables: str) -> None:
    """Put the tables between this script's marks in the manual."""
    page, opening = ROOT / "docs" / "benchmarks.md", f"<!-- {script} -->\n"
    before, _, rest = page.read_text("utf-8").partition(opening)
    page.write_text(f"{before}{opening}\n{tables}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")
    print(tables)
