"""Loops that numba compiles at their first use, and running them on several threads."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numba
import torch
from numba.core import event
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")
LEAST_ROWS_PER_THREAD = 64

compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy")
inlined: Any = numba.njit(inline="always")
# Sums may be reordered, so that they fill vector registers. NaN and infinity keep their meaning.
vectorised: Any = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "afn"}
)

_compiling: Any = event.TimingListener()
event.register("numba:compiler_lock", _compiling)


def working_time() -> float:
    """A clock that stands still during compilation, which would eat a first run's time limit."""
    return time.monotonic() - (_compiling.duration if _compiling.done else 0)


def in_parts(work: Callable[[slice], Result], rows: int) -> list[Result]:
    """`work` on consecutive slices of the rows, on as many threads as torch uses.

    Python's threads, since numba's own would bring a second OpenMP runtime in beside torch's.
    """
    parts = min(torch.get_num_threads(), rows // LEAST_ROWS_PER_THREAD)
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
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            return list(pool.map(work, items))
    finally:
        torch.set_num_threads(threads)
