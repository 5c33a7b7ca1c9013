"""What goes on beside a call that may take long."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mmkg.runtime.console import WaitingLine
from mmkg.runtime.threads import WaitPolicy, within_cpu_limit

SECONDS_BETWEEN_CHECKS = 0.2
_labels: list[str] = []


@contextmanager
def working(label: str) -> Iterator[None]:
    """Shows this `label` and the time where no bar shows, and shares the cores with other work."""
    _labels.append(label)
    try:
        if len(_labels) > 1:
            yield
        else:
            with within_cpu_limit(), _watched():
                yield
    finally:
        del _labels[-1]


@contextmanager
def _watched() -> Iterator[None]:
    line, policy, is_done = WaitingLine(), WaitPolicy(), threading.Event()

    def watch() -> None:
        while not is_done.wait(SECONDS_BETWEEN_CHECKS):
            policy.update()
            line.update(_labels[-1])

    watcher = threading.Thread(target=watch, name="mmkg-watcher", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_done.set()
        watcher.join()
        policy.set_passive(False)
        line.hide()
