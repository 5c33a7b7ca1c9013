"""Numeric cells, with either decimal mark."""

import math
import re
import unicodedata

# Spreadsheet errors such as #DIV/0! are missing values too.
_MISSING = re.compile(r"|[-–?]|n/?a|nan|null|none|[+-]?inf(inity)?|#[a-z/0]+[!?]?", re.IGNORECASE)
_UNIT = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?", re.ASCII)


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def is_code(cell: str) -> bool:
    """007 names something; it is no quantity."""
    return bool(re.match(r"0\d", cell))


def parse_number(cell: str, decimal: str) -> float | None:
    """The cell's value if it is a finite number under this decimal mark."""
    bare = _UNIT.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-")
    if not _NUMBER[decimal].fullmatch(bare):
        return None
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", bare).replace(",", "."))
    return value if math.isfinite(value) else None
