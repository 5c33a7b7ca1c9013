"""What a new user waits for: python benchmarks/first_use.py

In a fresh clone with empty caches, times the install, `make demo` twice and `make test`. Then
installs the wheel, and the clone's git URL, and runs both from another folder.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import record

DEMO_ROW = re.compile(r"^ +(\w+) +(\d+) +(\d+)% +(\d+)% +(\d+) +(\d+) *$", re.M)
DEMO_FIGURES = ("blanked", "percent_right", "percent_commonest", "written", "written_right")


def try_installs(clone: Path, scratch: Path, environment: dict[str, str]) -> dict[str, Any]:
    def run(*command: Any) -> dict[str, float]:
        return record.measure(list(command), cwd=elsewhere, env=environment)[0]

    elsewhere = scratch / "elsewhere"
    elsewhere.mkdir()
    run(clone / ".venv/bin/python", "-m", "build", "--wheel", "--outdir", elsewhere, clone)
    (wheel,) = elsewhere.glob("*.whl")
    run(clone / ".venv/bin/python", "-m", "venv", "venv")
    pip, mmkg = elsewhere / "venv/bin/pip", elsewhere / "venv/bin/mmkg"
    costs = {}
    for way, source in {"wheel": f"{wheel}[demo]", "git": f"git+{clone.as_uri()}"}.items():
        run(pip, "uninstall", "--yes", "mmkg")
        run(pip, "install", "--only-binary", ":all:", source)
        costs[way] = {
            "demo": run(mmkg, "demo", "--out", f"{way}-demo"),
            "fill": run(mmkg, "fill", clone / "examples/products.csv", "--out", f"{way}.xlsx"),
            "train": run(mmkg, "train", clone / "examples/catalogue", "--out", f"{way}-run"),
        }
    return costs


def main(scratch: Path) -> dict[str, Any]:
    clone = scratch / "mmkg"
    subprocess.run(["git", "clone", "--quiet", record.ROOT, clone], check=True)
    caches = {"MMKG_CACHE": str(scratch / "cache"), "HF_HUB_CACHE": str(scratch / "models")}
    environment = os.environ | caches
    figures: dict[str, Any] = {}
    for name in ("install", "demo_first", "demo_again", "test"):
        command = ["make", "--silent", name.split("_")[0]]
        figures[name], printed = record.measure(command, cwd=clone, env=environment)
        print(printed[-3000:])
        if name == "demo_again":
            figures["emoji"] = {
                column: dict(zip(DEMO_FIGURES, map(int, row), strict=True))
                for column, *row in DEMO_ROW.findall(printed)
            }
    figures["installed"] = try_installs(clone, scratch, environment)
    return figures


if __name__ == "__main__":
    commit = record.commit()
    with tempfile.TemporaryDirectory() as folder:
        record.write("first-use", "python benchmarks/first_use.py", commit, main(Path(folder)))
