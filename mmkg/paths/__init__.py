"""Path search and rule counting on the training facts: compiled, and without parameters."""

from mmkg.paths.between import Paths, paths_between
from mmkg.paths.bodies import bodies_of, sequences_of
from mmkg.paths.index import PathIndex, build_index
from mmkg.paths.outward import random_walks
from mmkg.paths.rules import Rules, count_rules

__all__ = [
    "PathIndex",
    "Paths",
    "Rules",
    "bodies_of",
    "build_index",
    "count_rules",
    "paths_between",
    "random_walks",
    "sequences_of",
]
