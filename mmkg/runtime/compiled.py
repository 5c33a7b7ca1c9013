"""Loops that numba compiles at their first use, and running them on several threads."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numba
import torch
from numba.core import event
from numba.core.caching import FunctionCache
from threadpoolctl import threadpool_limits

from mmkg.errors import InputError
from mmkg.runtime.cache_home import cache_home

Result = TypeVar("Result")
LEAST_ROWS_PER_THREAD = 64
# The limits are the whole process's: overlapping calls would restore each other's limit of one.
_limiting_threads = threading.Lock()


class _OptionalCache(FunctionCache):
    """A cache file that cannot be read or written costs a compilation and no more."""

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            # The index is written first, and might now list the code of an older source.
            with suppress(OSError):
                self.flush()


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`njit(cache=True)`, which in a read-only install caches in mmkg's folder, or not at all."""
    loop = numba.njit(function, nogil=True, error_model="numpy", **options)
    chosen = numba.config.CACHE_DIR
    beside = Path(function.__code__.co_filename).with_name("__pycache__")
    # numba raises a RuntimeError where it can write nowhere.
    with suppress(RuntimeError, InputError):
        try:
            if not chosen and not os.access(beside, os.W_OK | os.X_OK):
                # Read only while the cache is made, so the user's own functions never see it.
                numba.config.CACHE_DIR = str(cache_home() / "compiled")
            loop._cache = _OptionalCache(function)
        finally:
            numba.config.CACHE_DIR = chosen
    return loop


inlined: Any = numba.njit(inline="always")
# Sums may be reordered, so that they fill vector registers. NaN and infinity keep their meaning.
vectorised: Any = partial(compiled, fastmath={"reassoc", "contract", "arcp", "afn"})

_compiling: Any = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def working_time() -> float:
    """A clock that stands still during compilation, which would eat a first run's time limit."""
    return time.monotonic() - (_compiling.duration if _compiling.done else 0)


def in_parts(work: Callable[[slice], Result], rows: int, most: int | None = None) -> list[Result]:
    """`work` on consecutive slices of the rows, on as many threads as torch uses, or at `most`.

    Python's threads, since numba's own would bring a second OpenMP runtime in beside torch's.
    """
    parts = min(torch.get_num_threads(), rows // LEAST_ROWS_PER_THREAD, most or rows)
    if parts <= 1:
        return [work(slice(0, rows))]
    bounds = [rows * part // parts for part in range(parts + 1)]
    with ThreadPoolExecutor(parts) as pool:
        return list(pool.map(work, [slice(*ends) for ends in pairwise(bounds)]))


def side_by_side(work: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """Each of torch's threads takes whole items, and no library starts threads within one."""
    threads = torch.get_num_threads()
    if threads == 1 or len(items) < 2 * threads:
        return list(map(work, items))
    with _limiting_threads:
        torch.set_num_threads(1)
        try:
            with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
                return list(pool.map(work, items))
        finally:
            torch.set_num_threads(threads)
