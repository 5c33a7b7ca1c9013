"""The second stage: a shortlist, the evidence for each candidate on it, and the mixer."""

from mmkg.rerank.context import Context
from mmkg.rerank.evidence import Evidence, Reason
from mmkg.rerank.kinds.counts import CountEvidence
from mmkg.rerank.kinds.false_facts import FalseFactEvidence
from mmkg.rerank.kinds.features import FeatureEvidence
from mmkg.rerank.kinds.likeness import LikenessEvidence
from mmkg.rerank.kinds.lstm import LSTMEvidence
from mmkg.rerank.kinds.numbers import NumberEvidence
from mmkg.rerank.kinds.paths import PathEvidence
from mmkg.rerank.kinds.peers import PeerEvidence
from mmkg.rerank.kinds.profile import ProfileEvidence
from mmkg.rerank.kinds.ridge import RidgeEvidence
from mmkg.rerank.kinds.rules import RuleEvidence
from mmkg.rerank.kinds.scorer import ScorerEvidence
from mmkg.rerank.kinds.types import TypeEvidence
from mmkg.rerank.kinds.walks import WalkEvidence
from mmkg.rerank.kinds.words import WordEvidence
from mmkg.rerank.mixer import Mixer
from mmkg.rerank.queries import Queries

__all__ = [
    "Context",
    "CountEvidence",
    "Evidence",
    "FalseFactEvidence",
    "FeatureEvidence",
    "LSTMEvidence",
    "LikenessEvidence",
    "Mixer",
    "NumberEvidence",
    "PathEvidence",
    "PeerEvidence",
    "ProfileEvidence",
    "Queries",
    "Reason",
    "RidgeEvidence",
    "RuleEvidence",
    "ScorerEvidence",
    "TypeEvidence",
    "WalkEvidence",
    "WordEvidence",
]
