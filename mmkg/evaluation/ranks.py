"""Filtered ranks among all entities."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.graph.answers import KnownAnswers, query_keys
from mmkg.runtime import processes
from mmkg.runtime.compiled import compiled, in_parts, side_by_side
from mmkg.runtime.console import progress

ScoreAll = Callable[[Tensor, Tensor], Tensor]
"""Entities [Q] and query relations [Q] to a score for every entity [Q, N]."""

SCORES_PER_CHUNK = 4_000_000
LEAST_CHUNK = 64
Result = TypeVar("Result")


def chunk_size(num_entities: int) -> int:
    return max(16, min(512, SCORES_PER_CHUNK // num_entities))


class Chunk(NamedTuple):
    """Distinct queries that are scored at once."""

    given: tuple[Tensor, Tensor]
    rows: Tensor
    """Those of all the queries that it answers."""
    row: Tensor
    """For each of those, its place among the distinct ones."""


def distinct_chunks(queries: Tensor, num_entities: int) -> list[Chunk]:
    """Of [n, 2] `queries`. Each distinct one is scored once, for all of its answers."""
    keys, order = query_keys(*queries.T).sort(stable=True)
    _, own, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
    first, chunks = F.pad(counts.cumsum(0), (1, 0)), []
    step, of_a_thread = chunk_size(num_entities), len(counts) // (2 * torch.get_num_threads())
    # Few queries are cut up for the threads, unless several processes must cut them alike.
    if processes.count() == 1 and of_a_thread >= LEAST_CHUNK:
        step = min(step, of_a_thread)
    bounds = first.tolist()
    for start in range(0, len(counts), step):
        end = min(start + step, len(counts))
        one, other = queries[order[first[start:end]]].T.contiguous()
        rows = slice(bounds[start], bounds[end])
        chunks.append(Chunk((one, other), order[rows], own[rows] - start))
    return chunks


def for_each(
    work: Callable[[Chunk], Result], chunks: Sequence[Chunk], score_all: ScoreAll, label: str
) -> list[Result]:
    """The `work` on each chunk, under a bar with this `label`; on several threads at once, if
    `score_all` allows that."""
    total = sum(len(chunk.rows) for chunk in chunks)
    with progress(label, total, unit=" queries", delay=2, leave=False) as bar:

        def counted(chunk: Chunk) -> Result:
            found = work(chunk)
            bar.update(len(chunk.rows))
            return found

        if len(chunks) > 1 and getattr(score_all, "is_thread_safe", False):
            # What a scorer builds at its first use, each thread would otherwise build for itself.
            score_all(*(part[:1] for part in chunks[0].given))
            return side_by_side(counted, chunks)
        return list(map(counted, chunks))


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
    ranks = torch.zeros(len(queries), dtype=torch.float64, device=queries.device)
    chunks = distinct_chunks(queries[:, :2], num_entities)
    if getattr(score_all, "shards", None):

        def on_shards(chunk: Chunk) -> None:
            ranks[chunk.rows] = _ranks_on_shards(score_all, chunk, queries[chunk.rows, 2], known)

        for_each(on_shards, chunks, score_all, "Ranking")
        return ranks.cpu()

    def rank(chunk: Chunk) -> None:
        scores, answer = checked(score_all(*chunk.given)), queries[chunk.rows, 2]
        ranks[chunk.rows] = ranks_among(scores, answer, known.of(*chunk.given), chunk.row)

    for_each(rank, own := processes.own_share(chunks), score_all, "Ranking")
    # A scorer may ask shards, and then every process has to call it equally often.
    if len(own) * processes.count() < len(chunks):
        score_all(*(part[:1] for part in chunks[0].given))
    return processes.summed(ranks.cpu())


def _ranks_on_shards(ranker: Any, chunk: Chunk, answer: Tensor, known: KnownAnswers) -> Tensor:
    """Each process counts the rivals among its own entities. Only two numbers for each query are
    summed: the answer's score, and that count."""
    shards, scores = ranker.shards, _comparable(ranker.own_scores(*chunk.given))
    is_own = shards.owns(answer)
    column = (answer - shards.own.start) * is_own
    target = scores[chunk.row, column].where(is_own, 0)
    # A NaN in any shard reaches all, so that they raise together.
    target = checked(processes.summed(target.masked_fill(scores.amax().isnan(), torch.nan)))
    set_aside = shards.own_cells(known.of(*chunk.given))
    places, is_counted = _rivals(scores, chunk.row, column, target, set_aside)
    return 1 + processes.summed(places - (is_counted & is_own).long()).double() / 2


def ranks_among(
    scores: Tensor, answer: Tensor, set_aside: tuple[Tensor, Tensor], row: Tensor | None = None
) -> Tensor:
    """The mean rank of each `answer` in its `row` of the scores, less the cells set aside."""
    row = torch.arange(len(answer), device=answer.device) if row is None else row
    scores = _comparable(scores)
    places, is_counted = _rivals(scores, row, answer, scores[row, answer], set_aside)
    return 1 + (places - is_counted.long()).double() / 2


def _comparable(scores: Tensor) -> Tensor:
    return scores.to(torch.promote_types(scores.dtype, torch.float32)).contiguous()


def _rivals(
    scores: Tensor, row: Tensor, answer: Tensor, target: Tensor, set_aside: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """The `_places` of each `target` in its `row`, and whether those count its `answer` itself."""
    held = scores[set_aside]
    # A NaN is neither above nor level with anything: it takes a candidate out of the race.
    scores[set_aside] = torch.nan
    if scores.is_cpu:
        arrays = scores.numpy(), row.numpy(), target.numpy()
        parts = in_parts(lambda own: _places(arrays[0], arrays[1][own], arrays[2][own]), len(row))
        places = torch.from_numpy(np.concatenate(parts))
    else:
        rivals, level = scores[row], target.unsqueeze(1)
        places = (rivals > level).sum(1) + (rivals >= level).sum(1)
    is_counted = scores[row, answer] == target
    scores[set_aside] = held
    return places, is_counted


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
