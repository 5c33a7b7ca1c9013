"""Dates as people write them, in days since 1970."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmkg.io.tables import matches

# The beginnings of their names in English, German, French, Spanish, Italian, Dutch and Portuguese.
_MONTHS = (
    *("jan|ene|gen", "f[eé][bv]", "m[aä]r|mrz|mrt|maa", "a[pbv]r", "ma[yig]|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ao[uû]|ago", "se[pt]", "o[cktu]t", "nov", "d[eéi][cz]"),
)
_MONTH = rf"(?:{'|'.join(_MONTHS)})\pL{{0,7}}\.?"
_TIME = r"(?:,?[ T]\d\d?:\d\d.*)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|\.)?"
_FORMS = (
    r"(?P<year>-?\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    r"(?P<year>[12]\d{3})[-/](?P<month>0[1-9]|1[0-2])",
    r"(?P<year>1[5-9]\d\d|20\d\d)(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)",
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4}|\d\d)",
    rf"(?:\pL+, )?{_DAY}[ -](?:de )?(?P<month>{_MONTH}),?[ -](?:de )?(?P<year>\d{{4}}|\d\d)",
    rf"(?:\pL+, )?(?P<month>{_MONTH}) (?:{_DAY},? )?(?P<year>\d{{4}})",
)
_EITHER_WAY = r"(?P<{}>\d\d?)[-/](?P<{}>\d\d?)[-/](?P<year>\d{{4}}|\d\d)"
YEAR = r"-?\d{1,4}"
# A spreadsheet's own count of days, which shows where a cell has lost its format.
SERIAL, _SERIAL_OF_1970 = r"[1-5]\d{4}(\.\d+)?", 25569


def parse_dates(cells: pa.Array) -> tuple[np.ndarray, bool]:
    """Each cell's day or NaN, and whether day and month could be told apart.

    If no cell shows which comes first in `01/02/2024`, such dates stand for their year alone.
    """
    days = _days(cells, f"(?P<year>{YEAR})")
    is_serial = matches(cells, SERIAL)
    days[is_serial] = (
        np.floor(cells.filter(is_serial).cast(pa.float64()).to_numpy()) - _SERIAL_OF_1970
    )
    for form in _FORMS:
        days = np.fmax(days, _days(cells, form))
    orders = (("day", "month"), ("month", "day"))
    one, other = (_days(cells, _EITHER_WAY.format(*order)) for order in orders)
    lead = np.isfinite(one).sum() - np.isfinite(other).sum()
    if lead or np.array_equal(one, other, equal_nan=True):
        return np.fmax(days, one if lead > 0 else other), True
    return np.fmax(days, _days(cells, _EITHER_WAY.format("one", "other"))), False


def are_dates(cells: pa.Array) -> bool:
    """Whether most cells are dates, and not only years."""
    is_date, is_year = np.isfinite(parse_dates(cells)[0]), matches(cells, YEAR)
    return bool(is_date.sum() > 0.7 * len(cells) and (is_date & ~is_year).sum() > 0.1 * len(cells))


def _days(cells: pa.Array, form: str) -> np.ndarray:
    days, pattern = np.full(len(cells), np.nan), f"(?i)^{form}{_TIME}$"
    fits = pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)
    found = pc.extract_regex(cells.filter(fits), pattern)
    parts = {own.name: _numbers(found.field(own.name)) for own in found.type}
    year, month, day = parts["year"], parts.get("month", 1), parts.get("day", 1)
    is_short = matches(found.field("year"), r"\d\d") & (len(parts) > 1)
    year = year + is_short * np.where(year < 69, 2000, 1900)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + (day - 1)
    exists = (month >= 1) & (month <= 12) & (dates.astype("datetime64[M]") == months)
    days[fits] = np.where(exists, dates.astype(np.int64), np.nan)
    return days


def _numbers(parts: pa.Array) -> np.ndarray:
    """A month's name is its number, and a day that is left out is the first."""
    coded = parts.dictionary_encode()
    numbers = [
        next((n for n, name in enumerate(_MONTHS, 1) if re.match(name, part.lower())), None)
        or int(part or 1)
        for part in coded.dictionary.tolist()
    ]
    return np.array(numbers, np.int64)[coded.indices.to_numpy()]
