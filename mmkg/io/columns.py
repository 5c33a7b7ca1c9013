"""A column of a table, and what its cells show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from mmkg.io.tables import Table, matches

TRUE = r"(?i)\+?1([.,]0+)?|true|t|yes|y|pos(itive)?|correct|valid|wahr|ja|vrai|verdadero"
FALSE = r"(?i)(0|-1)([.,]0+)?|false|f|no?|neg(ative)?|incorrect|invalid|falsch|nein|faux|falso"
NEGATED = rf"{TRUE}|x|not(\|.*)?|negated"
EMPTY = r"(?i)|[-–?]|n/?a|nan|null|none"
WHOLE = r"-?\d+([.,]0+)?"
NUMBER = r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?"
DATE = r"(1\d|20)\d\d([.,]0|[-/]\d\d?([-/].+)?)?|\d\d?([-/.]\d\d?[-/.]\d\d|:\d\d).*"


@dataclass(eq=False)
class Column:
    table: Table
    at: int
    name: str
    """Empty where no header names it."""
    role: str = ""
    reason: str = ""

    def take(self, role: str, reason: str) -> None:
        self.role, self.reason = role, reason

    @property
    def title(self) -> str:
        return self.name or str(self.at + 1)

    @property
    def codes(self) -> np.ndarray:
        return self.table.codes[:, self.at]

    @cached_property
    def values(self) -> pa.Array:
        """Each distinct cell once, but not the empty one."""
        codes = pd.unique(self.codes)
        return self.table.words.take(codes[codes > 0])

    @cached_property
    def uniqueness(self) -> float:
        """1 if no filled cell repeats another."""
        return len(self.values) / max(int(np.count_nonzero(self.codes)), 1)

    def cells(self) -> list[str]:
        return self.table.cells(self.codes)

    def share(self, pattern: str) -> float:
        """Of its distinct values, those that match."""
        return matches(self.values, pattern).sum() / max(len(self.values), 1)

    def overlap(self, other: "Column") -> float:
        """The values of both columns, as a share of the values of either."""
        both = len(self.values) + len(other.values)
        either = len(pa.concat_arrays([self.values, other.values]).unique())
        return (both - either) / max(either, 1)

    @property
    def is_fractional(self) -> bool:
        return bool(self.share(NUMBER) == 1 > self.share(WHOLE))

    @property
    def is_running(self) -> bool:
        """Whether it numbers the rows: from 0 or 1 in any order, or one by one from anywhere."""
        if len(self.values) < 5 or self.uniqueness < 1 or self.share(r"\d{1,18}") < 1:
            return False
        numbers = self.values.cast(pa.int64()).to_numpy()
        is_dense = numbers.min() < 2 and np.ptp(numbers) < len(numbers)
        return bool(is_dense or ((np.diff(numbers) == 1).all() and self.share(DATE) < 1))
