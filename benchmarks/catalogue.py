"""`mmkg fill` and its peers: python benchmarks/catalogue.py JOB ... [--only SHEET ...]

accuracy    whole sheets of six trades
small       30, 100 and 300 of their rows
pictures    with shuffled pictures, and with none
new-rows    rows that have no link cell at all
errors      60 planted errors
speed       with features cached: the command, and the Python call
scale       the command on ten times the rows
huge        the command on 100,000 rows, with whatever encoding they still need
kept-run    50 new rows from a kept run
commonest, ridge, logistic, catboost, cleanlab
            the peers; those that end in -vectors also get mmkg's frozen features
tables      print the results as Markdown

The sheets are those of catalogue_sheets.py. A sheet that has a result is passed over.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import catalogue_scores as scores
import catalogue_sheets as sheets
import catalogue_tables as tables
import record

FILL = [sys.executable, "-m", "mmkg", "fill"]
LINEAR_PEERS = ("ridge", "ridge-vectors", "logistic", "logistic-vectors")

Figures = dict[str, Any]


@cache
def _launcher() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def launch(start: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """From a small process, since a child's peak memory is never less than its parent's."""
    return _launcher().submit(start, *arguments, **options).result()


def fill(sheet: str, *arguments: Any, **options: Any) -> Figures:
    """One run of the command. Its time includes whatever had still to be encoded."""
    folder = sheets.build(given.sheets, sheet)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "filled.csv")
        command = [*FILL, folder / "data", "--out", out, "--json", *arguments]
        cost, text = launch(record.measure, command, cwd=record.ROOT, **options)
        printed = json.loads(text)
        figures = {
            "rows": len(sheets.read_rows(out)),
            "roles": printed["roles"],
            "sheet_is_as_reported": scores.is_as_reported(folder, printed, out),
        }
    figures |= scores.accuracy(folder, printed) | scores.promises(folder, printed)
    if "errors" in sheet:
        figures |= scores.planted_errors(folder, printed["doubts"])
    return figures | cost


def cached(sheet: str) -> Figures:
    warm_up = fill(sheet)
    return fill(sheet) | {"warm_up_seconds": warm_up["seconds"]}


def speed(sheet: str) -> Figures:
    figures = cached(sheet)
    small = sheets.build(given.sheets, f"{sheet.partition('-')[0]}-30")
    python = launch(record.in_new_process, __file__, "call", given.sheets / sheet, small)
    return figures | {"python": python}


def call(folder: Path, small: Path) -> Figures:
    """A call on a small sheet comes first, to import the libraries."""
    import mmkg

    mmkg.fill(small / "data")
    start = time.perf_counter()
    mmkg.fill(folder / "data")
    return {"call_seconds": round(time.perf_counter() - start, 1)}


def kept_run(sheet: str) -> Figures:
    """The new rows below the old ones; alone; and alone with nothing of theirs encoded yet."""
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(scratch, "run")
        fill(f"{sheet}-last-week", "--run", kept)

        def from_run(variant: str, **options: Any) -> Figures:
            copy = shutil.copytree(kept, Path(tempfile.mkdtemp(dir=scratch), "run"))
            return fill(f"{sheet}-{variant}", "--run", copy, **options)

        from_run("this-week")
        empty_cache = os.environ | {"MMKG_CACHE": str(Path(scratch, "cache"))}
        ways = {
            "in the sheet": from_run("this-week"),
            "alone": from_run("this-week-alone"),
            "alone, empty cache": from_run("this-week-alone", env=empty_cache),
        }
    return {"ways": ways}


def export_vectors(folder: Path) -> Figures:
    """One frozen vector for each row's texts, and one for its picture."""
    import numpy as np

    from mmkg.encoders.attach import Encoders, EncoderSettings
    from mmkg.encoders.batches import encode_pictures, encode_texts

    roles = json.loads((folder / "roles.json").read_text())
    sheet = sheets.Sheet(roles, sheets.read_rows(folder / "data/catalogue.csv"))
    encoders, columns = Encoders(EncoderSettings(), "cpu"), sheet.columns("name", "text")

    def stacked(found: dict[str, Any], keys: list[Any]) -> Any:
        vectors = {key: own["pooled"].float().numpy() for key, own in found.items()}
        mean = np.mean(list(vectors.values()), 0)
        return np.stack([vectors.get(key, mean) for key in keys])

    texts = [". ".join(filter(None, map(row.get, columns))) for row in sheet.rows]
    vectors = {"text": stacked(encode_texts(encoders.text, filter(None, texts)), texts)}
    if files := {file.stem: str(file) for file in folder.glob("data/images/*")}:
        found, _ = encode_pictures(encoders.image, files.values())
        vectors["picture"] = stacked(found, [files.get(row["id"]) for row in sheet.rows])
    np.savez(folder / "vectors.npz", **vectors)
    return {}


def run_peer(name: str, sheet: str, vectors: bool, earlier: Figures) -> tuple[Path, Figures]:
    folder = sheets.build(given.sheets, sheet)
    if vectors and not (folder / "vectors.npz").exists():
        launch(record.in_new_process, __file__, "export_vectors", folder)
    options = json.dumps({"vectors": vectors, "earlier": earlier, "limit": given.limit})
    script = Path(__file__).with_name("catalogue_peers.py")
    cost, text = launch(record.measure, [given.peers, script, name, folder, options])
    return folder, json.loads(text) | cost


def peer(job: str, sheet: str) -> Figures:
    """The classifiers start from the settings of ridge regression on the same inputs."""
    name, _, vectors = job.partition("-")
    is_classifier = name in ("logistic", "catboost")
    earlier = result(job.replace(name, "ridge"), sheet)["settings"] if is_classifier else {}
    folder, printed = run_peer(name, sheet, bool(vectors), earlier)
    figures = scores.accuracy(folder, printed)
    del printed["suggestions"]
    return figures | printed | ({"limit": given.limit} if name == "catboost" else {})


def cleanlab(sheet: str) -> Figures:
    """Each column gets the linear model that did best on its known cells, before the planting."""
    candidates: dict[str, list[Figures]] = {}
    for job in LINEAR_PEERS:
        name, _, vectors = job.partition("-")
        for column, own in result(job, sheet.partition("-")[0])["settings"].items():
            candidate = own | {"peer": name, "vectors_used": bool(vectors)}
            candidates.setdefault(column, []).append(candidate)
    best = {
        column: max(own, key=lambda one: one["validation"]) for column, own in candidates.items()
    }
    folder, printed = run_peer("cleanlab", sheet, True, best)
    doubts = printed.pop("doubts")
    rankings = {name: scores.planted_errors(folder, own) for name, own in doubts.items()}
    return {"rankings": rankings} | printed


def named(bases: str, variants: str) -> list[str]:
    return [f"{base}-{variant}" for base in bases.split() for variant in variants.split()]


WHOLE, MAIN = list(sheets.BASES), ["devices", "museum"]
ERRORS = [
    *named("devices", "errors-frequent-0 errors-frequent-1 errors-frequent-2"),
    *named("devices", "errors-uniform-0 errors-sets-0"),
    *named("museum emoji words", "errors-frequent-0"),
]
JOBS: dict[str, tuple[Callable[[str], Figures], list[str]]] = {
    "accuracy": (fill, WHOLE),
    "small": (fill, named("devices museum films emoji", "30 100 300")),
    "pictures": (fill, named("devices emoji", "shuffled-pictures no-pictures")),
    "new-rows": (fill, named("devices museum films emoji", "new-rows")),
    "errors": (fill, ERRORS),
    "speed": (speed, MAIN),
    "scale": (cached, ["devices-x10"]),
    "huge": (fill, ["devices-100000"]),
    "kept-run": (kept_run, ["devices"]),
    **{job: (partial(peer, job), WHOLE) for job in ("commonest", *LINEAR_PEERS)},
    **{job: (partial(peer, job), MAIN) for job in ("catboost", "catboost-vectors")},
    "cleanlab": (cleanlab, ERRORS),
}


def result(job: str, sheet: str, again: bool = False) -> Figures:
    name = f"catalogue/{job}/{sheet}"
    if again or not record.read(name):
        commit, figures = record.commit(), JOBS[job][0](sheet)
        (record.RESULTS / name).parent.mkdir(parents=True, exist_ok=True)
        record.write(name, f"python benchmarks/catalogue.py {job} --only {sheet}", commit, figures)
    return record.read(name) or {}


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("jobs", nargs="+", choices=[*JOBS, "tables"], metavar="JOB")
parser.add_argument("--only", nargs="+", metavar="SHEET", help="instead of the job's own sheets")
parser.add_argument("--again", action="store_true", help="also the sheets that have a result")
parser.add_argument("--sheets", type=os.path.abspath, default=record.ROOT / "runs/sheets")
parser.add_argument("--peers", default=sys.executable, help="a Python that has the peers")
parser.add_argument("--limit", type=float, default=120, help="seconds for CatBoost's last fit")
given = argparse.Namespace()


def main() -> None:
    parser.parse_args(namespace=given)
    given.sheets = Path(given.sheets)
    for job in given.jobs:
        if job == "tables":
            print(tables.markdown())
            continue
        for sheet in given.only or JOBS[job][1]:
            result(job, sheet, given.again)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        with contextlib.redirect_stdout(sys.stderr):
            child = {"call": call, "export_vectors": export_vectors}[sys.argv[2]]
            found = child(*map(Path, sys.argv[3:]))
        print(json.dumps(found))
    else:
        main()
