"""A column of a table, and what its cells show."""

import math
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mmkg.io.names import fit
from mmkg.io.tables import Table, matches

_ZEROS = r"([.,]0+)?(e\+0+)?"
TRUE = rf"(?i:\+?1{_ZEROS}|true|t|yes|y|pos(itive)?|correct|valid|wahr|ja|vrai|verdadero)"
FALSE = rf"(?i:(0|-1){_ZEROS}|false|f|no?|neg(ative)?|in(correct|valid)|fals(ch|o)|nein|faux)"
TRUTH = f"{TRUE}|{FALSE}"
NEGATED = rf"(?i:{TRUE}|x|not(\|.*)?|negated)"
EMPTY = r"(?i:|[-–?]|n/?a|nan|null|none|[+-]?inf(inity)?)"
WHOLE = r"-?\d+([.,]0+)?|\d[.,]\d+[eE]\+1\d"
NUMBER = r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?"
DATE = r"(1\d|20)\d\d([.,]0|[-/]\d\d?([-/].+)?)?|\d\d?([-/.]\d\d?[-/.]\d\d|:\d\d).*"
_UNIT = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")
_MEASURE = re.compile(r"[+-]?\d[\d.,]* ?((?:°|[^\W\d_]){1,4}\.?)")
_FORM = r"[+-]?((\d+|[1-9]\d{0,2}([T '’]\d{3})+)([D]\d*)?|[D]\d+)([eE][+-]?\d+)?"
_NUMBER = {d: re.compile(_FORM.replace("D", d).replace("T", t), re.A) for d, t in (".,", ",.")}


def parse_number(cell: str, decimal: str | None = None) -> float:
    """The cell's value if finite, or NaN. Without a `decimal` mark, its last mark is that."""
    decimal = decimal or ("," if cell.rfind(",") > cell.rfind(".") else ".")
    bare = _UNIT.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-")
    if not _NUMBER[decimal].fullmatch(bare):
        return math.nan
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", bare).replace(",", "."))
    return value if math.isfinite(value) else math.nan


def parse_numbers(cells: pa.Array, decimal: str) -> np.ndarray:
    """`parse_number` of each cell. Bare digits with one mark, as most cells are, skip the loop."""
    numbers = np.full(len(cells), math.nan)
    is_bare = matches(cells, rf"-?\d{{1,15}}([{decimal}]\d+)?")
    bare = pc.replace_substring(cells.filter(is_bare), ",", ".")
    numbers[is_bare] = bare.cast(pa.float64()).to_numpy()
    is_open = ~is_bare & ~matches(cells, r"-?\d+[.,](\d\d?|\d{4,})")
    numbers[is_open] = [parse_number(cell, decimal) for cell in cells.filter(is_open).tolist()]
    return numbers


@dataclass(eq=False)
class Column:
    table: Table
    at: int
    name: str
    """Empty where no header names it."""
    role: str = ""
    reason: str = ""
    separator: str = ""
    """What stands between the values of a cell, in a catalogue's column of sets."""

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

    def where(self, pattern: str) -> np.ndarray:
        """A mask of the rows whose cell matches."""
        found = matches(self.table.words, pattern)
        return found[self.codes] if found.any() else np.zeros(len(self.table), bool)

    def numbers(self, decimal: str | None) -> np.ndarray:
        """Each row's number or NaN, under the decimal mark that fits more of the cells."""
        places, codes = pd.factorize(self.codes)
        cells = self.table.words.take(codes)
        if self.unit:
            cells = pc.replace_substring_regex(cells, rf" ?\Q{self.unit}\E$", "")
        readings = np.array([parse_numbers(cells, mark) for mark in decimal or ".,"])
        gaps = np.isnan(readings).sum(1)
        best = readings[gaps == gaps.min()][:, places]
        is_unsure = ~np.isclose(best[0], best[-1], equal_nan=True) & (not self.table.decimal)
        problem = f"{self.title!r} has a point or a comma as its decimal mark. Name it: --decimal."
        self.table.refuse(is_unsure, problem)
        return best[0]

    @cached_property
    def unit(self) -> str:
        """What follows nearly every number, such as `cm`."""
        found = [_MEASURE.fullmatch(cell) for cell in self.values[:200].tolist()]
        units = [own.group(1) for own in found if own]
        return units[0] if len(set(units)) == 1 and len(units) > 0.8 * len(found) else ""

    def share(self, pattern: str) -> float:
        """Of its distinct values, those that match."""
        return matches(self.values, pattern).sum() / max(len(self.values), 1)

    def overlap(self, other: "Column") -> float:
        """The values of both columns of one table, as a share of the values of either."""
        own, others = (self.table.has_words(column.codes)[1:] for column in (self, other))
        return int((own & others).sum()) / max(int((own | others).sum()), 1)

    @property
    def is_numeric(self) -> bool:
        """Whether most of its values, the missing aside, are numbers."""
        cells = self.values.filter(pa.array(~matches(self.values, EMPTY)))[:1000].tolist()
        return bool(2 * np.isfinite([parse_number(cell) for cell in cells]).sum() > len(cells))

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

    @property
    def is_code(self) -> bool:
        """By leading zeros; or whole numbers, by their name or by many digits, as of barcodes."""
        digits = {len(f"{parse_number(cell):.0f}") for cell in self.values[:1000].tolist()}
        is_long = len(digits) == 1 and min(digits) >= (8 if len(self.values) > 20 else 12)
        # An `index` or a `number` may measure something, and then varies as measures do.
        named = fit("code", self.name) + (len(digits) == 1 or self.uniqueness == 1)
        is_code = named > 1 or (is_long and not fit("note", self.name)) or fit("index", self.name)
        return bool(self.share(r"0\d.*") or (is_code and not self.is_fractional))
