"""The figures of what `mmkg fill --json` or a peer printed, against a sheet's answers."""

import json
from pathlib import Path
from typing import Any

from catalogue_sheets import read_rows, split

FIRST_DOUBTS = 100

Printed = dict[str, Any]


def _share(flags: list[bool]) -> float | None:
    return round(sum(flags) / len(flags), 4) if flags else None


def _calibration_error(said: list[float], came: list[bool]) -> float | None:
    import torch

    from mmkg.evaluation.reliability import calibration_error

    error = calibration_error(torch.tensor(said).double(), torch.tensor(came).double())
    return error and round(error, 4)


def _blanked(folder: Path, printed: Printed) -> list[Printed]:
    """Each blanked cell with its suggestion. A cell without one is wrong."""
    suggestions = {(own["id"], own["column"]): own for own in printed["suggestions"]}
    cells = []
    for answer in read_rows(folder / "answers.csv"):
        cell = answer | {"values": []} | suggestions.get((answer["id"], answer["column"]), {})
        true = set(split(answer["value"]))
        cells.append(cell | {"true": true, "right": not true.isdisjoint(cell["values"][:1])})
    return cells


def accuracy(folder: Path, printed: Printed) -> Printed:
    """The share of blanked cells whose first suggestion is one of the cell's true values."""
    cells = _blanked(folder, printed)
    return {
        "cells": len(cells),
        "accuracy": _share([cell["right"] for cell in cells]),
        "by_column": {
            column: _share([cell["right"] for cell in cells if cell["column"] == column])
            for column in sorted({cell["column"] for cell in cells})
        },
    }


def promises(folder: Path, printed: Printed) -> Printed:
    """Whether what `fill` said of itself came true. Each column's claim counts as often as the
    column has blanked cells."""
    cells = _blanked(folder, printed)
    claims = {column: own["accuracy"] for column, own in printed["accuracy"].items()}
    claimed = [claims.get(cell["column"]) or 0 for cell in cells]
    answered = [cell for cell in cells if cell["values"]]
    written = [cell for cell in answered if cell["written"]]
    return {
        "claimed": _share(claimed),
        "claimed_by_column": claims,
        "calibration_error": _calibration_error(
            [cell["probability"] for cell in answered], [cell["right"] for cell in answered]
        ),
        "written": _share([cell.get("written", False) for cell in cells]),
        "written_first_right": _share([cell["right"] for cell in written]),
        "written_none_wrong": _share([set(cell["chosen"]) <= cell["true"] for cell in written]),
        "written_exact": _share([set(cell["chosen"]) == cell["true"] for cell in written]),
        # These cells were empty from the start, so there is no answer to hold them against.
        "other_empty_cells": len(printed["suggestions"]) - sum("written" in cell for cell in cells),
        "other_cells_written": sum(own["written"] for own in printed["suggestions"]) - len(written),
    }


def is_as_reported(folder: Path, printed: Printed, out: Path) -> bool:
    """Whether the filled sheet is the given one, with the written cells and no other change."""
    expected = {row["id"]: row for row in read_rows(folder / "data/catalogue.csv")}
    for own in printed["suggestions"]:
        if own["written"]:
            expected[own["id"]][own["column"]] = "; ".join(own["chosen"])
    return list(expected.values()) == read_rows(out)


def planted_errors(folder: Path, doubts: list[Printed]) -> Printed:
    """A doubt is right if it names a planted value. A sheet's own mistakes count against it."""
    planted = {
        (row["id"], row["column"], row["value"]) for row in read_rows(folder / "planted.csv")
    }
    roles = json.loads((folder / "roles.json").read_text())
    came = [(own["id"], own["column"], own["value"]) in planted for own in doubts]
    single = [hit for hit, own in zip(came, doubts, strict=True) if roles[own["column"]] == "link"]
    figures = {
        "planted": len(planted),
        "found": sum(came[:FIRST_DOUBTS]),
        "found_in_single_columns": sum(single[:FIRST_DOUBTS]),
    }
    if said := [own["probability"] for own in doubts if "probability" in own]:
        figures |= {
            "doubts": len(doubts),
            "expected_found": round(sum(said[:FIRST_DOUBTS]), 1),
            "doubt_calibration_error": _calibration_error(said[:FIRST_DOUBTS], came[:FIRST_DOUBTS]),
        }
    return figures
