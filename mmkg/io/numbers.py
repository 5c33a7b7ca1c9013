"""Numeric cells, with either decimal mark."""

import math
import re
import unicodedata

import pyarrow as pa

_MISSING = re.compile(r"|[-–?]|n/?a|nan|null|none|[+-]?inf(inity)?", re.IGNORECASE)
_UNIT = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?", re.ASCII)


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def is_numeric(values: pa.Array) -> bool:
    """Whether most of a column's values, the missing aside, are numbers."""
    cells = [cell for cell in values[:1000].to_pylist() if not is_missing(cell)]
    return 2 * sum(parse_number(cell) is not None for cell in cells) > len(cells)


def parse_number(cell: str, decimal: str | None = None) -> float | None:
    """The cell's value if it is a finite number. Without a `decimal` mark, its last mark is one."""
    decimal = decimal or ("," if cell.rfind(",") > cell.rfind(".") else ".")
    bare = _UNIT.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-")
    if not _NUMBER[decimal].fullmatch(bare):
        return None
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", bare).replace(",", "."))
    return value if math.isfinite(value) else None
