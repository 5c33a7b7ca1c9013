"""The path sampler and counted rules: compiled, and without parameters."""

from mmkg.paths.between import Paths, paths_between
from mmkg.paths.index import PathIndex, build_index
from mmkg.paths.outward import random_walks
from mmkg.paths.rules import Rules, count_rules

__all__ = [
    "PathIndex",
    "Paths",
    "Rules",
    "build_index",
    "count_rules",
    "paths_between",
    "random_walks",
]
