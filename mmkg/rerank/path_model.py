"""Training the window LSTM on random walks, and asking it about rules."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from mmkg.nn import WindowLSTM
from mmkg.paths import PathIndex, random_walks
from mmkg.paths.bodies import bodies_of, sequences_of
from mmkg.paths.outward import ends_of
from mmkg.paths.rules import links_between

WALKS_PER_EDGE = 10
MOST_WALKS = 1_000_000
BODIES_PER_STEP = 512
STEPS = (30, 600)
LEARNING_RATE = 0.01
BODIES_PER_PASS = 4096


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
    steps = int(np.clip(len(bodies) // 8, *STEPS))
    random = np.random.default_rng(seed)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    for step in range(steps):
        left = min(1 - step / steps, share_left())
        if left <= 0:
            break
        drawn = cumulative.searchsorted(random.random(batch) * cumulative[-1])
        drawn, repeats = np.unique(drawn, return_counts=True)
        sizes = first[drawn + 1] - first[drawn]
        row = np.repeat(np.arange(len(drawn)), sizes)
        entry = np.arange(len(row)) + (first[drawn] - sizes.cumsum() + sizes)[row]
        target = torch.zeros(len(drawn), index.num_relations + 1)
        target[row, closers[entry]] = torch.from_numpy(shares[entry] * repeats[row]).float()
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * left)
        (-(model(sequences[drawn]) * target).sum() / batch).backward()
        optimizer.step()
        optimizer.zero_grad()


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


@torch.no_grad()
def judge(model: WindowLSTM, bodies: np.ndarray, relations: np.ndarray) -> np.ndarray:
    """theta[relation] for each body. Each distinct body is encoded once."""
    width = len(model.relations)
    body_id, distinct = pd.factorize(bodies)
    sequences = torch.from_numpy(sequences_of(distinct, width))
    theta = np.empty(len(bodies), np.float32)
    # A short type, since numpy then sorts in linear time.
    passes = (body_id // BODIES_PER_PASS).astype(np.uint16)
    groups = np.split(passes.argsort(kind="stable"), np.bincount(passes).cumsum()[:-1])
    for rows, some in zip(groups, sequences.split(BODIES_PER_PASS), strict=True):
        theta[rows] = model(some).numpy()[body_id[rows] % BODIES_PER_PASS, relations[rows]]
    return np.exp(theta.clip(min=-30))
