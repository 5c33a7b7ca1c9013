"""Sharing a time limit among stages."""

import math

from mmkg.runtime.compiled import working_time


class Budget:
    """`seconds` from now, less those `spent` already; None for no limit."""

    def __init__(self, seconds: float | None, spent: float = 0) -> None:
        self._seconds = math.inf if seconds is None else max(seconds - spent, 0)
        self._end = working_time() + self._seconds

    def seconds_left(self) -> float | None:
        return None if math.isinf(self._end) else max(self._end - working_time(), 0)

    def share_left(self) -> float:
        left = self.seconds_left()
        return 1 if left is None else left / (self._seconds or 1)

    def in_time(self) -> bool:
        return self.share_left() > 0

    def part(self, share: float) -> "Budget":
        """This share of what is left. What a stage does not use goes to the next."""
        left = self.seconds_left()
        return Budget(None if left is None else share * left)
