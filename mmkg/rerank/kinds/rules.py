"""Evidence from rules that were counted on the training facts."""

import numpy as np

from mmkg.paths.index import SHORT_HOPS
from mmkg.rerank.kinds.paths import FoundPaths, PathEvidence
from mmkg.runtime.compiled import compiled


class RuleEvidence(PathEvidence):
    """The confidence that each path's sequence of relations suggests the query's relation.

    Args:
        direct: Whether paths of one fact count.
    """

    name = "rules"
    measures = ("best", "second", "distinct", "sum", "specific")
    prior = {"sum 1": 0.4, "sum 2": 0.4, "sum 3": 0.2}

    @property
    def hops(self) -> int:
        """Rules are counted for up to three hops."""
        return min(self.context.hops, SHORT_HOPS)

    def strength(self, found: FoundPaths) -> np.ndarray:
        return self.context.rules.confidence_of(found.body, found.relation)

    def tally(self, found: FoundPaths, out: np.ndarray) -> None:
        _tally(found, self.strength(found), out)


@compiled
def _tally(found: FoundPaths, confidence: np.ndarray, out: np.ndarray) -> None:
    pair, body, hops, specificity = found.pair, found.body, found.hop, found.specificity
    opened = 0
    for path in range(len(pair)):
        at, hop, sure = pair[path], hops[path], confidence[path]
        if pair[opened] != at:
            opened = path
        earlier = path - 1 if sure > 0 else -1
        while earlier >= opened and body[earlier] != body[path]:
            earlier -= 1
        if earlier < opened:
            best = out[0, hop, at]
            out[0, hop, at] = max(best, sure)
            out[1, hop, at] = max(out[1, hop, at], min(best, sure))
            out[2, hop, at] += sure
        out[3, hop, at] += sure
        out[4, hop, at] += sure * np.sqrt(specificity[path])
