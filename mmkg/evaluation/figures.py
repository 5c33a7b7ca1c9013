"""Figures as a notebook shows them."""

from typing import Any

import pandas as pd
from pydantic_core import core_schema

COLUMNS = ("mrr", "hits@1", "hits@3", "hits@5", "hits@10", "mr", "queries")


class Figures(dict[str, Any]):
    """A plain dict of figures that a notebook shows as a table."""

    def table(self) -> pd.DataFrame:
        """A row for the whole, and one for each part that is reported apart."""
        table = pd.DataFrame.from_dict(_rows("all", self), orient="index")
        return table[[column for column in COLUMNS if column in table]]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return core_schema.no_info_after_validator_function(cls, handler(dict[str, Any]))

    def _repr_html_(self) -> str:
        return str(self.table().to_html(float_format="{:.3f}".format, na_rep=""))


def _rows(name: str, figures: dict[str, Any]) -> dict[str, dict[str, Any]]:
    rows = {name: figures} if figures.get("queries") else {}
    for key, part in figures.items():
        if isinstance(part, dict):
            label = key.replace("_", " ")
            rows |= _rows(label if name == "all" else f"{name}, {label}", part)
    return rows
