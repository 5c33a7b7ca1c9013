"""What the paths from an entity to its candidates say."""

from dataclasses import dataclass

import numpy as np

from mmkg.nn import WindowLSTM
from mmkg.paths import PathIndex, Paths, Rules, paths_between
from mmkg.paths.bodies import bodies_of
from mmkg.paths.peers import TALLY, peers_of_asker, peers_of_candidate
from mmkg.rerank.path_model import judge
from mmkg.rerank.questions import Columns, Questions
from mmkg.runtime.compiled import compiled, in_parts

SUMMARY = (
    "rules/best",
    "rules/second",
    "rules/distinct",
    "rules/sum",
    "rules/specific",
    "lstm/best",
    "lstm/sum",
    "paths/count",
    "paths/specific",
)
PEERS = {"asker": peers_of_asker, "candidate": peers_of_candidate}


@dataclass(frozen=True)
class JudgedPaths:
    paths: Paths
    body: np.ndarray
    confidence: np.ndarray
    theta: np.ndarray


@dataclass(frozen=True)
class PathEvidence:
    index: PathIndex
    hops: int
    rules: Rules
    model: WindowLSTM | None

    def judged(self, asked: Questions) -> JudgedPaths:
        paths = paths_between(self.index, asked.first, asked.candidates, self.hops, asked.hidden)
        return self.judge(paths, asked.second[paths.pair // asked.candidates.shape[1]])

    def judge(self, paths: Paths, relation: np.ndarray) -> JudgedPaths:
        """How well each path speaks for its `relation`."""
        body = bodies_of(self.index, paths.edges)
        confidence = self.rules.confidence_of(body, relation)
        theta = judge(self.model, body, relation) if self.model else np.zeros_like(confidence)
        return JudgedPaths(paths, body, confidence, theta)

    def columns(self, judged: JudgedPaths, shape: tuple[int, ...]) -> Columns:
        """A summary for each length of path. All that comes of one edge is `direct` evidence."""
        summary = np.zeros((self.hops, len(SUMMARY), *shape), np.float32)
        _summarise(
            self.index,
            judged.paths.pair.copy(),
            judged.paths.edges.copy(),
            judged.body,
            judged.confidence,
            judged.theta,
            summary.reshape(self.hops, len(SUMMARY), -1),
        )
        return {
            f"{name} {hop + 1}" if hop else f"direct/{name}": _spread(name, summary[hop, at])
            for hop in range(self.hops)
            for at, name in enumerate(SUMMARY)
        }

    def peers(self, asked: Questions) -> tuple[Columns, Paths]:
        """The columns, and for each pair a path that bears out the best rule of either kind."""

        def count(rows: slice) -> list[tuple[np.ndarray, np.ndarray]]:
            return [kernel(self.index, *asked.rows(rows)) for kernel in PEERS.values()]

        parts = in_parts(count, len(asked.first))
        columns, witnesses = {}, []
        for side, results in zip(PEERS, zip(*parts, strict=True), strict=True):
            tallies, witness = map(np.concatenate, zip(*results, strict=True))
            witnesses.append(witness)
            for at, name in enumerate(TALLY):
                columns[f"peers/{name} {side}"] = _spread(name, tallies[..., at])
        edges = np.stack(witnesses, 2).reshape(-1, witnesses[0].shape[2])
        found = (edges[:, 0] >= 0).nonzero()[0]
        return columns, Paths(found // len(PEERS), edges[found])


def _spread(name: str, values: np.ndarray) -> np.ndarray:
    """A logarithm that is 0 for no evidence, and tells small confidences apart."""
    return np.log1p(values if name.endswith(("count", "traits")) else 100 * values)


@compiled
def _summarise(
    index: PathIndex,
    pair: np.ndarray,
    edges: np.ndarray,
    body: np.ndarray,
    confidence: np.ndarray,
    theta: np.ndarray,
    summary: np.ndarray,
) -> None:
    start, source = index.start, index.source
    opened = 0
    for path in range(len(pair)):
        at, sure = pair[path], confidence[path]
        # A path is the more specific, the fewer other ways the entities on it offer.
        hop, ways = 0, 1.0
        while hop < 2 and edges[path, hop + 1] >= 0:
            hop += 1
            passed = source[edges[path, hop]]
            ways *= start[passed + 1] - start[passed]
        if pair[opened] != at:
            opened = path
        earlier = path - 1 if sure > 0 else -1
        while earlier >= opened and body[earlier] != body[path]:
            earlier -= 1
        if earlier < opened:
            best = summary[hop, 0, at]
            summary[hop, 0, at] = max(best, sure)
            summary[hop, 1, at] = max(summary[hop, 1, at], min(best, sure))
            summary[hop, 2, at] += sure
        summary[hop, 3, at] += sure
        summary[hop, 4, at] += sure / np.sqrt(ways)
        summary[hop, 5, at] = max(summary[hop, 5, at], theta[path])
        summary[hop, 6, at] += theta[path]
        summary[hop, 7, at] += 1
        summary[hop, 8, at] += 1 / ways
