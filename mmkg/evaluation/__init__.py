"""Ranks, metrics and calibration."""

from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.metrics import evaluate, summarise
from mmkg.evaluation.ranks import filtered_ranks

__all__ = ["Calibration", "evaluate", "filtered_ranks", "summarise"]
