"""Filtered ranks among all entities."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mmkg.graph.answers import KnownAnswers, query_keys
from mmkg.runtime import processes
from mmkg.runtime.compiled import compiled, in_parts, side_by_side

ScoreAll = Callable[[Tensor, Tensor], Tensor]
"""Entities [Q] and query relations [Q] to a score for every entity [Q, N]."""

SCORES_PER_CHUNK = 4_000_000


def chunk_size(num_entities: int) -> int:
    return max(16, min(512, SCORES_PER_CHUNK // num_entities))


def checked(scores: Tensor) -> Tensor:
    """NaN loses every comparison, so it would otherwise rank first."""
    if scores.amax().isnan():
        raise FloatingPointError("The model gave a NaN score.")
    return scores


@torch.no_grad()
def filtered_ranks(
    score_all: ScoreAll, queries: Tensor, known: KnownAnswers, num_entities: int
) -> Tensor:
    """The rank `[Q]` of each query's answer once its other `known` answers are set aside.

    `queries` `[Q, 3]` holds rows of (entity, query relation, answer). `score_all` maps entities and
    query relations to scores `[Q, num_entities]`, as a `Ranker` does. A tie gets its mean rank.
    """
    order = query_keys(queries[:, 0], queries[:, 1]).argsort(stable=True)
    entity, relation, answer = queries[order].T.contiguous()
    # Each distinct question is scored once, for all of its answers.
    _, question, counts = torch.unique_consecutive(
        query_keys(entity, relation), return_inverse=True, return_counts=True
    )
    first = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    ranks = torch.zeros(len(queries), dtype=torch.float64, device=queries.device)
    step, bounds = chunk_size(num_entities), first.tolist()

    def rank_chunk(start: int) -> None:
        end = min(start + step, len(counts))
        asked, rows = first[start:end], slice(bounds[start], bounds[end])
        scores = checked(score_all(entity[asked], relation[asked]))
        ranks[order[rows]] = ranks_among(
            scores, answer[rows], known.of(entity[asked], relation[asked]), question[rows] - start
        )

    starts = processes.own_share(range(0, len(counts), step))
    if queries.is_cpu and getattr(score_all, "is_thread_safe", False):
        side_by_side(rank_chunk, starts)
    else:
        for start in starts:
            rank_chunk(start)
    return processes.summed(ranks.cpu())


def ranks_among(
    scores: Tensor, answer: Tensor, set_aside: tuple[Tensor, Tensor], row: Tensor | None = None
) -> Tensor:
    """The mean rank of each `answer` in its `row` of the scores, less the cells set aside."""
    row = torch.arange(len(answer), device=answer.device) if row is None else row
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32)).contiguous()
    target, held = scores[row, answer], scores[set_aside]
    # A NaN is neither above nor level with anything: it takes a candidate out of the race.
    scores[set_aside] = torch.nan
    if scores.is_cpu:
        arrays = scores.numpy(), row.numpy(), target.numpy()
        parts = in_parts(lambda own: _places(arrays[0], arrays[1][own], arrays[2][own]), len(row))
        places = torch.from_numpy(np.concatenate(parts))
    else:
        rivals, level = scores[row], target.unsqueeze(1)
        places = (rivals > level).sum(1) + (rivals >= level).sum(1)
    ranks = 1 + (places - (scores[row, answer] == target).long()).double() / 2
    scores[set_aside] = held
    return ranks


@compiled
def _places(scores: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Two for each score above the target, and one for each that is level with it."""
    places = np.empty(len(rows), np.int64)
    for query in range(len(rows)):
        own, target, count = scores[rows[query]], targets[query], 0
        for column in range(len(own)):
            count += (own[column] > target) + (own[column] >= target)
        places[query] = count
    return places
