"""Numeric cells, with either decimal mark."""

import math
import re
import unicodedata

_UNIT = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")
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
