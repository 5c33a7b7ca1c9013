"""Ranks, metrics and calibration."""

from mmkg.evaluation.metrics import evaluate, summarise
from mmkg.evaluation.ranks import filtered_ranks

__all__ = ["evaluate", "filtered_ranks", "summarise"]
