"""Evidence from MLSFF's window LSTM, which learns from random walks."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.nn import WindowLSTM
from mmkg.paths import PathIndex, random_walks
from mmkg.paths.bodies import bodies_of, sequences_of
from mmkg.paths.outward import ends_of
from mmkg.paths.rules import links_between
from mmkg.rerank.kinds.paths import FoundPaths, PathEvidence, add_up
from mmkg.runtime.compiled import compiled
from mmkg.runtime.fitting import minimise

WALKS_PER_EDGE = 10
MOST_WALKS = 1_000_000
BODIES_PER_STEP = 512
STEPS = (30, 600)
LEARNING_RATE = 0.01
BODIES_PER_PASS = 4096


class LSTMEvidence(PathEvidence):
    """The chance, by a `WindowLSTM`, that the query's relation joins the ends of each path.

    Args:
        channels: The LSTM's width.
        window: How many relations it reads at once.
        direct: Whether paths of one fact count.
    """

    name = "lstm"
    measures = ("best", "sum")
    prior = {"sum 1": 0.1, "sum 2": 0.1, "sum 3": 0.05}

    def __init__(self, channels: int = 64, window: int = 2, direct: bool = True) -> None:
        super().__init__(direct)
        self.channels, self.window = channels, window

    def fit(self, graph: KnowledgeGraph) -> None:
        self._build(graph)
        context = self.context
        share_left = context.budget.part(0.15).share_left
        fit_path_model(self.model, context.index, context.hops, context.settings.seed, share_left)

    def restore(self, graph: KnowledgeGraph, state: Mapping[str, Tensor]) -> None:
        self._build(graph)
        self.load_state_dict(state)

    def _build(self, graph: KnowledgeGraph) -> None:
        super().fit(graph)
        self.model = WindowLSTM(self.context.flat.num_query_relations, self.channels, self.window)

    @torch.no_grad()
    def strength(self, found: FoundPaths) -> np.ndarray:
        body_id, distinct = pd.factorize(found.body)
        sequences = torch.from_numpy(sequences_of(distinct, len(self.model.relations)))
        theta = np.empty(len(body_id), np.float32)
        # A short type, since numpy then sorts in linear time.
        passes = (body_id // BODIES_PER_PASS).astype(np.uint16)
        groups = np.split(passes.argsort(kind="stable"), np.bincount(passes).cumsum()[:-1])
        for rows, some in zip(groups, sequences.split(BODIES_PER_PASS), strict=True):
            cells = body_id[rows] % BODIES_PER_PASS, found.relation[rows]
            theta[rows] = self.model(some).numpy()[cells]
        return np.exp(theta.clip(min=-30))

    def tally(self, found: FoundPaths, out: np.ndarray) -> None:
        theta = self.strength(found)
        _keep_best(found.hop, found.pair, theta, out[0])
        add_up(found.hop, found.pair, theta, out[1])


def fit_path_model(
    model: WindowLSTM, index: PathIndex, hops: int, seed: int, share_left: Callable[[], float]
) -> None:
    """The target for a body is how its walks were closed: by which relation, or by none."""
    if share_left() <= 0:
        return
    bodies, counts, first, closers, shares = _closed_walks(index, hops, seed)
    if not len(bodies):
        return
    sequences = torch.from_numpy(sequences_of(bodies, index.num_relations))
    # Frequent bodies count for more, as their targets are surer, but not in proportion.
    cumulative = np.sqrt(counts).cumsum()
    batch = min(len(bodies) * 4, BODIES_PER_STEP)
    random = np.random.default_rng(seed)

    def loss() -> Tensor:
        drawn = cumulative.searchsorted(random.random(batch) * cumulative[-1])
        drawn, repeats = np.unique(drawn, return_counts=True)
        sizes = first[drawn + 1] - first[drawn]
        row = np.repeat(np.arange(len(drawn)), sizes)
        entry = np.arange(len(row)) + (first[drawn] - sizes.cumsum() + sizes)[row]
        target = torch.zeros(len(drawn), index.num_relations + 1)
        target[row, closers[entry]] = torch.from_numpy(shares[entry] * repeats[row]).float()
        return -(model(sequences[drawn]) * target).sum() / batch

    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    minimise(loss, optimizer, int(np.clip(len(bodies) // 8, *STEPS)), 0.5, share_left)


def _closed_walks(index: PathIndex, hops: int, seed: int) -> tuple[np.ndarray, ...]:
    """Distinct bodies, their walks' number, and as compressed rows their closers with shares."""
    none = index.num_relations
    walks = random_walks(index, min(WALKS_PER_EDGE * len(index.source), MOST_WALKS), hops, seed)
    prefixes = [
        np.where(np.arange(walks.shape[1]) <= hop, walks[walks[:, hop] >= 0], np.int32(-1))
        for hop in range(hops)
    ]
    edges = np.concatenate(prefixes)
    body = bodies_of(index, edges)
    walk, closer = links_between(index, *ends_of(index, edges))
    # A single edge does not close itself.
    other = body[walk] != closer + 1
    walk, closer = walk[other], closer[other]
    still_open = np.bincount(walk, minlength=len(body)) == 0
    outcomes = np.concatenate(
        [body[walk] * (none + 1) + closer, body[still_open] * (none + 1) + none]
    )
    outcomes, times = np.unique(outcomes, return_counts=True)
    bodies, first, row = np.unique(outcomes // (none + 1), return_index=True, return_inverse=True)
    counts = np.bincount(row, times)
    return bodies, counts, np.append(first, len(row)), outcomes % (none + 1), times / counts[row]


@compiled
def _keep_best(hop: np.ndarray, pair: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for path in range(len(pair)):
        out[hop[path], pair[path]] = max(out[hop[path], pair[path]], values[path])
