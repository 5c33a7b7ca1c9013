"""Cells that spell a list as Python or JSON does, such as `['oak', 'tin']`."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

_TEXT = r"""'(?:[^'\\\n]|\\[\\'nt]|\\x[\da-f]{2}|\\u[\da-f]{4})*'|"(?:[^"\\\n]|\\.)*\""""
_LIST = re.compile(rf"\[\s*(?:(?:{_TEXT})\s*(?:,\s*|(?=\])))*\]")


def listed_in(cell: str) -> list[str] | None:
    """The texts of a cell that is a list of texts."""
    if not _LIST.fullmatch(cell):
        return None
    try:
        return [
            json.loads(own, strict=False) if own[0] == '"' else ast.literal_eval(own)
            for own in re.findall(_TEXT, cell)
        ]
    except (ValueError, SyntaxError):
        return None


def are_lists(cells: Collection[str]) -> bool:
    return 2 * sum(listed_in(cell) is not None for cell in cells) > len(cells)


def list_quote(cells: Iterable[str]) -> str:
    """The usual quote of the cells that are lists, if there are any."""
    quotes = Counter(cell.lstrip("[ \n")[0] for cell in cells if listed_in(cell.strip()))
    return quotes.most_common(1)[0][0] if quotes else ""


def list_cell(values: Sequence[str], quote: str) -> str:
    return str(list(values)) if quote == "'" else json.dumps(values, ensure_ascii=False)
