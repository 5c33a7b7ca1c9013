"""Numeric columns, with either decimal mark."""

import math
import re

_MISSING = {"", "-", "–", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
_SPACES = r"  \u202f'’"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # No leading zeros: 007 is a code, not a quantity.
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?", re.ASCII)


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_UNIT = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def parse_number(cell: str, decimal: str) -> float | None:
    """The cell's value if it is a finite number under this decimal mark."""
    bare = _UNIT.sub("", cell).replace("−", "-")
    if not _NUMBER[decimal].fullmatch(bare):
        return None
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", bare).replace(",", "."))
    return value if math.isfinite(value) else None
