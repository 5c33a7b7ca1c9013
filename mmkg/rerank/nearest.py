"""The entities that are nearest to some others, by their facts or by vectors."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mmkg.paths.index import PathIndex
from mmkg.runtime.compiled import compiled, in_parts

MOST_TRAITS = 512
MOST_PEERS = 1024
Found = tuple[Tensor, Tensor]
"""[B, 1 + k] entities, each before its k nearest, and their cosines [B, 1 + k, 1 + k]. Where there
are too few, the list is padded with entities whose cosines are all 0."""
Search = Callable[[Tensor, int], Found]


def by_vectors(x: Tensor, usable: Tensor) -> Search:
    """For vectors `x` [N, d] of length 1 or 0. Only the `usable` [N] entities are neighbours."""
    bias = torch.where(usable, 0.0, -torch.inf)

    def search(entities: Tensor, k: int) -> Found:
        entities = entities.to(x.device)[:, None]
        similar = torch.addmm(bias, x[entities[:, 0]], x.T).scatter_(1, entities, -torch.inf)
        similar, nearest = similar.topk(k, sorted=False)
        vectors = x[listed := torch.cat([entities, nearest], 1)]
        vectors[:, 1:] *= similar.isfinite().unsqueeze(2)
        return listed, vectors @ vectors.mT

    return search


def by_facts(index: PathIndex) -> Search:
    """An entity's vector marks its traits, each a relation with its other end. Rare ones weigh
    more."""
    trait = index.near_trait
    squares = np.log1p((index.degree > 0).sum() / np.diff(index.group_start), dtype=np.float32)
    is_read = np.arange(len(trait)) - index.start[index.source] < MOST_TRAITS
    lengths = np.bincount(index.source, squares[trait] * is_read, len(index.rank)) ** 0.5
    lists = index, trait, squares, (1 / lengths.clip(1e-6)).astype(np.float32)

    def part(entities: np.ndarray, k: int, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        listed = _nearest(*lists, entities[rows], k)
        return listed.clip(0), _cosines(*lists, listed)

    def search(entities: Tensor, k: int) -> Found:
        parts = in_parts(partial(part, entities.numpy(), k), len(entities))
        listed, cosines = (torch.from_numpy(np.concatenate(x)) for x in zip(*parts, strict=True))
        return listed, cosines

    return search


@compiled
def _nearest(
    index: PathIndex,
    trait: np.ndarray,
    squares: np.ndarray,
    scale: np.ndarray,
    entities: np.ndarray,
    k: int,
) -> np.ndarray:
    start, target, group_start = index.start, index.target, index.group_start
    listed = np.full((len(entities), 1 + k), -1, np.int64)
    shared, peers = np.zeros(len(scale), np.float32), np.empty(len(scale), np.int32)
    for row, entity in enumerate(entities):
        count = 0
        for own in trait[start[entity] : min(start[entity + 1], start[entity] + MOST_TRAITS)]:
            first = group_start[own]
            for peer in target[first : min(group_start[own + 1], first + MOST_PEERS)]:
                if peer != entity:
                    peers[count] = peer
                    count += shared[peer] == 0
                    shared[peer] += squares[own]
        found = peers[:count]
        nearest = found[np.argsort(-shared[found] * scale[found])[:k]]
        listed[row, 0], listed[row, 1 : 1 + len(nearest)] = entity, nearest
        shared[found] = 0
    return listed


@compiled
def _cosines(
    index: PathIndex, trait: np.ndarray, squares: np.ndarray, scale: np.ndarray, listed: np.ndarray
) -> np.ndarray:
    start, width = index.start, listed.shape[1]
    cosines = np.zeros((len(listed), width, width), np.float32)
    # A linked list for each trait, of the places that have it.
    last = np.full(len(squares), -1, np.int32)
    entries = np.empty((width * MOST_TRAITS, 3), np.int32)
    for row, entities in enumerate(listed):
        count, own = 0, cosines[row]
        for place, entity in enumerate(entities[entities >= 0]):
            for at in range(start[entity], min(start[entity + 1], start[entity] + MOST_TRAITS)):
                entry, square = count, squares[trait[at]]
                entries[count, 0], entries[count, 1] = place, last[trait[at]]
                entries[count, 2], last[trait[at]] = trait[at], count
                count += 1
                while entry >= 0:
                    own[place, entries[entry, 0]] += square
                    entry = entries[entry, 1]
            for other in range(place + 1):
                own[place, other] *= scale[entity] * scale[entities[other]]
                own[other, place] = own[place, other]
        last[entries[:count, 2]] = -1
    return cosines
