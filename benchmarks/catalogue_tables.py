"""The results of `catalogue.py` as Markdown. What has not been measured is left out."""

import json
from collections.abc import Iterable
from typing import Any

import record
from catalogue_sheets import BASES

METHODS = {
    "commonest": "commonest value",
    "ridge": "ridge regression",
    "ridge-vectors": "ridge regression, with mmkg's vectors",
    "logistic": "logistic regression",
    "logistic-vectors": "logistic regression, with mmkg's vectors",
    "catboost": "CatBoost",
    "catboost-vectors": "CatBoost, with mmkg's vectors",
    "accuracy": "**mmkg**",
}
PROMISES = {
    "cells": "blanked cells",
    "accuracy": "accuracy",
    "claimed": "claimed",
    "calibration_error": "calibration error",
    "written": "written",
    "written_first_right": "of those: first value right",
    "written_none_wrong": "no value wrong",
    "written_exact": "the exact set",
}


def _results(*jobs: str) -> dict[str, dict[str, Any]]:
    """By sheet, in the order of the bases and then by size."""

    def place(sheet: str) -> tuple[int, str]:
        base, _, variant = sheet.partition("-")
        return list(BASES).index(base), variant.zfill(6)

    files = [file for job in jobs for file in (record.RESULTS / "catalogue" / job).glob("*.json")]
    files.sort(key=lambda file: place(file.stem))
    return {file.stem: json.loads(file.read_text()) for file in files}


def _cell(value: Any) -> str:
    """A float is a share."""
    if isinstance(value, float):
        return record.share(value)
    return f"{value:,}" if isinstance(value, int) else value or ""


def _table(header: list[str], rows: Iterable[list[Any]]) -> str:
    lines = [f"| {' | '.join(map(_cell, row))} |\n" for row in (header, *rows)]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]]) if lines[1:] else ""


def _methods() -> dict[str, dict[str, Any]]:
    return {title: found for job, title in METHODS.items() if (found := _results(job))}


def accuracy() -> str:
    rows = (
        [title, *(found.get(sheet, {}).get("accuracy") for sheet in BASES)]
        for title, found in _methods().items()
    )
    return _table(["accuracy", *BASES], rows)


def by_column(sheet: str) -> str:
    found = {title: own[sheet]["by_column"] for title, own in _methods().items() if sheet in own}
    columns = list(next(iter(found.values()), ()))
    return _table([sheet, *columns], ([title, *own.values()] for title, own in found.items()))


def promises() -> str:
    found = _results("accuracy", "small", "pictures", "new-rows")
    rows = ([sheet, *(own[key] for key in PROMISES)] for sheet, own in found.items())
    return _table(["sheet", *PROMISES.values()], rows)


def errors() -> str:
    ours, theirs, rows = _results("errors"), _results("cleanlab"), []
    for sheet in ours | theirs:
        own, rankings = ours.get(sheet, {}), theirs.get(sheet, {}).get("rankings", {}).values()
        row = [sheet.replace("-errors", "")]
        for key in ("found", "found_in_single_columns"):
            row += [own.get(key), max((ranking[key] for ranking in rankings), default=None)]
        expected = own.get("expected_found")
        rows.append([*row, expected and round(expected), own.get("doubt_calibration_error")])
    header = ["of 60 errors, in the first 100 doubts", "mmkg", "cleanlab's best ranking"]
    header += ["single-value columns only: mmkg", "cleanlab", "mmkg expected", "calibration error"]
    return _table(header, rows)


def costs() -> str:
    def row(title: str, own: dict[str, Any]) -> list[Any]:
        call = own.get("python", {}).get("call_seconds", "")
        return [title, own["rows"], str(own["seconds"]), str(call), f"{own['peak_memory_gb']:.1f}"]

    rows = [row(sheet, own) for sheet, own in _results("speed", "scale").items()]
    rows += [row(f"{sheet}, with its encoding", own) for sheet, own in _results("huge").items()]
    for sheet, own in _results("kept-run").items():
        rows += [row(f"{sheet}, 50 new rows {way}", one) for way, one in own["ways"].items()]
    return _table(["features cached", "rows", "command, s", "Python call, s", "memory, GB"], rows)


def peer_costs() -> str:
    def seconds(own: dict[str, Any] | None) -> str:
        if not own:
            return ""
        stopped = sum(not one.get("converged", True) for one in own["settings"].values())
        note = f", stopped by the limit in {stopped} of {len(own['settings'])} columns"
        return f"{own['fit_seconds']:.0f} + {own['search_seconds']:.0f}{note if stopped else ''}"

    peers = {title: _results(job) for job, title in list(METHODS.items())[1:-1]}
    rows = ([title, *map(seconds, map(own.get, BASES))] for title, own in peers.items() if own)
    return _table(["last fit + search, s", *BASES], rows)


def markdown() -> str:
    tables = [accuracy(), by_column("devices"), by_column("museum"), promises(), errors()]
    return "\n".join(filter(None, [*tables, costs(), peer_costs()]))
