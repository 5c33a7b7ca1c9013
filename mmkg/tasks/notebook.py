"""Runs and figures as a notebook shows them."""

from typing import Any

import pandas as pd

COLUMNS = ("mrr", "hits@1", "hits@3", "hits@5", "hits@10", "mr", "queries")


class Figures(dict[str, Any]):
    """A plain dict of figures that a notebook shows as a table."""

    def table(self) -> pd.DataFrame:
        """A row for the whole, and one for each part that is reported apart."""
        rows = dict(_rows("all", self))
        table = pd.DataFrame.from_dict(rows, orient="index")
        return table[[column for column in COLUMNS if column in table]]

    def _repr_html_(self) -> str:
        return str(self.table().to_html(float_format="{:.3f}".format, na_rep=""))


def _rows(name: str, figures: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    rows = [(name, figures)] if figures.get("queries") else []
    for key, part in figures.items():
        if isinstance(part, dict):
            label = key.replace("_", " ")
            rows += _rows(label if name == "all" else f"{name}, {label}", part)
    return rows


def run_as_html(run: Any) -> str:
    record = run.record
    about = {
        "model": record["model"],
        "modalities": ", ".join(record["modalities"]),
        "training": f"{record['training_seconds']:,.0f} s",
        "folder": run.path or "in memory",
    }
    stored = Figures({split: own for split, own in record.get("metrics", {}).items() if own})
    parts = pd.Series(about).to_frame().to_html(header=False), run.data._repr_html_()
    return "".join([*parts, stored._repr_html_() if stored else ""])
