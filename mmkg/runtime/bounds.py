"""Checks on stored arrays, before a compiled loop takes their values for positions."""

import numpy as np


def are_positions(x: np.ndarray, length: int, end: int) -> bool:
    """Whether `x` is [length] int32, in 0 .. `end` - 1."""
    is_like = x.dtype == np.int32 and x.shape == (length,)
    return is_like and (not length or bool(x.view(np.uint32).max() < end))


def are_starts(x: np.ndarray, rows: int, end: int) -> bool:
    """Whether `x` cuts 0 .. `end` into so many compressed `rows`."""
    is_within = are_positions(x, rows + 1, end + 1)
    return is_within and x[0] == 0 and x[-1] == end and bool((x[:-1] <= x[1:]).all())
