"""Progress and notes, always on standard error."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from tqdm import tqdm

SECONDS_OF_SILENCE = 3.0
_BARS: WeakSet[tqdm] = WeakSet()
_LINES: WeakSet["WaitingLine"] = WeakSet()
_IS_QUIET = ContextVar("is_quiet", default=False)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _Bar(tqdm):
    """tqdm's own lock would fix the program's start method for multiprocessing."""


_Bar.set_lock(threading.RLock())


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def note(message: str) -> None:
    with _without_waiting_lines():
        _Bar.write(printable(message), file=sys.stderr)


def speaks() -> bool:
    """Of the processes that `torchrun` starts, only the first reports progress and results."""
    return os.environ.get("RANK", "0") == "0" or os.environ.get("WORLD_SIZE", "1") == "1"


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
    if _IS_QUIET.get() or not speaks():
        return _bar(label, total, **options, disable=True)
    with _without_waiting_lines():
        _BARS.add(bar := _bar(label, total, **options))
    return bar


def _bar(label: str, total: float | None, **options: Any) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else 30
    return _Bar(
        desc=label, total=total, mininterval=interval, miniters=0, file=sys.stderr, **options
    )


class WaitingLine:
    """Says what is being done and since when, after some seconds without a bar or a note."""

    def __init__(self) -> None:
        self._began = self._silent_since = time.monotonic()
        self._bar: tqdm | None = None
        with _Bar.get_lock():
            _LINES.add(self)

    def update(self, label: str) -> None:
        """It also keeps the clock of a bar running whose steps are long."""
        with _Bar.get_lock():
            for bar in _BARS:
                if not bar.disable:
                    bar.update(0)
                    self._silent_since = time.monotonic()
            if not speaks() or time.monotonic() - self._silent_since < SECONDS_OF_SILENCE:
                return
            text = f"{label}: {tqdm.format_interval(time.monotonic() - self._began)}"
            if self._bar is None:
                self._bar = _bar(text, None, bar_format="{desc}", leave=False)
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(0)

    def hide(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._silent_since = None, time.monotonic()


@contextmanager
def _without_waiting_lines() -> Iterator[None]:
    with _Bar.get_lock():
        for line in _LINES:
            line.hide()
        yield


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
