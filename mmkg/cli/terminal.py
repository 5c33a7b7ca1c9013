"""Lines and tables on standard output. Users' text is never read as markup."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mmkg.runtime.console import printable

UNLIMITED_WIDTH = 10_000


def named(id_: str, name: str) -> str:
    return name if name == id_ else f"{name} ({id_})"


def _shown(text: str) -> str:
    """Escapes what the terminal's encoding lacks, such as emoji in a Windows pipe."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def say(text: str) -> None:
    print(_shown(text))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: int) -> None:
    """The last `numeric` columns are set flush right. Only a terminal gets wrapped lines."""
    drawn = Table(box=box.SIMPLE_HEAD)
    for at, title in enumerate(header):
        is_numeric = at >= len(header) - numeric
        drawn.add_column(title, justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(_shown(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH).print(drawn)
