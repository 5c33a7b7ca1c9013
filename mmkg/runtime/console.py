"""Progress and notes, always on standard error."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_IS_QUIET = ContextVar("is_quiet", default=False)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def note(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


def speaks() -> bool:
    """Of the processes that `torchrun` starts, only the first reports progress and results."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def quiet() -> Iterator[None]:
    """No bar is drawn within this, where many short trainings would each leave one."""
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)


def progress(label: str, total: float | None, **options: Any) -> tqdm:
    """A bar with the time left. It redraws rarely when standard error is a log file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    options["disable"] = _IS_QUIET.get() or not speaks()
    return tqdm(
        desc=label, total=total, mininterval=interval, maxinterval=60, file=sys.stderr, **options
    )


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def a_few(items: Sequence[object], limit: int = 5) -> str:
    """The first items of a list, for a message."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest


def name_of(own: object) -> str | None:
    """The full name of a user's function, or of an object's class, for a run to record."""
    named: Any = own if hasattr(own, "__qualname__") else type(own)
    return None if own is None else f"{named.__module__}.{named.__qualname__}"
