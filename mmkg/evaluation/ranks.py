"""Filtered ranks among all entities."""

from collections.abc import Callable

import torch
from torch import Tensor

from mmkg.graph.answers import KnownAnswers, query_keys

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
    """The rank of each query's answer once its other known answers are set aside.

    `queries` holds rows of (entity, query relation, answer). A tie gets its mean rank.
    """
    order = query_keys(queries[:, 0], queries[:, 1]).argsort(stable=True)
    ranks = torch.empty(len(queries), dtype=torch.float64, device=queries.device)
    for chunk in order.split(chunk_size(num_entities)) if len(order) else ():
        entity, relation, answer = queries[chunk].unbind(1)
        _, copies, counts = torch.unique_consecutive(
            query_keys(entity, relation), return_inverse=True, return_counts=True
        )
        first = counts.cumsum(0) - counts
        scores = checked(score_all(entity[first], relation[first]))[copies]
        ranks[chunk] = ranks_among(scores, answer, known.of(entity, relation))
    return ranks.cpu()


def ranks_among(scores: Tensor, answer: Tensor, set_aside: tuple[Tensor, Tensor]) -> Tensor:
    """The mean rank of each row's `answer` column, without the cells set aside. Spoils `scores`."""
    # A NaN is neither above nor level with anything: it takes a candidate out of the race.
    scores = scores if scores.dtype == torch.float64 else scores.float()
    target = scores.gather(1, answer.unsqueeze(1))
    scores[set_aside] = torch.nan
    scores.scatter_(1, answer.unsqueeze(1), torch.nan)
    # Comparing into floats and summing those is several times faster than summing booleans.
    flags = torch.empty_like(scores)
    above = torch.gt(scores, target, out=flags).sum(1).double()
    level = torch.eq(scores, target, out=flags).sum(1).double()
    return 1 + above + level / 2
