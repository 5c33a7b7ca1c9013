"""Rules that name an entity: "those who play for this club tend to be born in that city".

They are too many to store, so they are counted when a query needs them. A *trait* is a relation
with its other end, and an entity's *peers* share a trait with it.
"""

import numpy as np

from mmkg.paths.index import PathIndex, edges_of, is_hidden
from mmkg.paths.rules import DOUBT
from mmkg.runtime.compiled import compiled, inlined

MOST_TRAITS = 96
MOST_PEERS = 96
MOST_ANSWERS = 128
MOST_CANDIDATE_TRAITS = 256
TALLY = ("best", "second", "third", "sum", "traits", "rarity")


@inlined
def _tally(tallies: np.ndarray, query: int, column: int, confidence: float, rarity: float) -> bool:
    """Enter one rule's confidence under the names of `TALLY`. True if it is the best so far."""
    best, second = tallies[query, column, 0], tallies[query, column, 1]
    tallies[query, column, 0] = max(best, confidence)
    tallies[query, column, 1] = max(second, min(best, confidence))
    tallies[query, column, 2] = max(tallies[query, column, 2], min(second, confidence))
    tallies[query, column, 3] += confidence
    tallies[query, column, 4] += 1
    tallies[query, column, 5] += confidence * rarity
    return confidence > best


@compiled
def peers_of_query(
    index: PathIndex,
    entities: np.ndarray,
    relations: np.ndarray,
    candidates: np.ndarray,
    hidden: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each trait of the query entity: what share of the answered peers has the candidate?

    Gives the tallies `[Q, K, 6]`, and the edges `[Q, K, 3]` of a path that bears the best rule out.
    """
    target, fact, group_start = index.target, index.fact, index.group_start
    first_group, group_relation = index.first_group, index.group_relation
    queries, width = candidates.shape
    tallies = np.zeros((queries, width, len(TALLY)), np.float32)
    best_path = np.full((queries, width, 3), -1, np.int32)
    column_of = np.full(len(index.rank), -1, np.int32)
    votes, voted = np.zeros(width, np.int32), np.empty((width, 3), np.int32)
    # Each peer's answers, and one more than their relation. Peers recur, also in the next query.
    spans = np.zeros((len(index.rank), 3), np.int32)
    for query in range(queries):
        entity, relation, hides = entities[query], relations[query], hidden[query].max() >= 0
        for column in range(width):
            column_of[candidates[query, column]] = column
        low = index.start[entity]
        for at in range(low, min(index.start[entity + 1], low + MOST_TRAITS)):
            trait = index.near_edge[at]
            if is_hidden(fact[trait], hidden, query):
                continue
            group, shared = index.near_trait[at], target[trait]
            begin, end = group_start[group], group_start[group + 1]
            answering, touched = 0, 0
            for to_peer in range(begin, min(end, begin + MOST_PEERS)):
                peer = target[to_peer]
                if peer == entity or (hides and is_hidden(fact[to_peer], hidden, query)):
                    continue
                if spans[peer, 2] != relation + 1:
                    span = edges_of(first_group, group_relation, group_start, peer, relation)
                    spans[peer, 0], spans[peer, 1], spans[peer, 2] = span[0], span[1], relation + 1
                first, last = spans[peer, 0], spans[peer, 1]
                answering += last > first
                for answer in range(first, min(last, first + MOST_ANSWERS)):
                    column = column_of[target[answer]]
                    # Sharing the candidate itself is a direct link, which path rules cover.
                    if column < 0 or target[answer] == shared:
                        continue
                    if not (hides and is_hidden(fact[answer], hidden, query)):
                        if not votes[column]:
                            voted[touched, 0], voted[touched, 1] = to_peer, answer
                            voted[touched, 2] = column
                            touched += 1
                        votes[column] += 1
            rarity = 1 / np.sqrt(end - begin)
            for entry in range(touched):
                column = voted[entry, 2]
                if _tally(tallies, query, column, votes[column] / (answering + DOUBT), rarity):
                    best_path[query, column, 0] = trait
                    best_path[query, column, 1] = voted[entry, 0]
                    best_path[query, column, 2] = voted[entry, 1]
                votes[column] = 0
        for column in range(width):
            column_of[candidates[query, column]] = -1
    return tallies, best_path


def peers_of_candidate(
    index: PathIndex,
    entities: np.ndarray,
    relations: np.ndarray,
    candidates: np.ndarray,
    hidden: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each trait of the candidate: what share of those peers are known answers already?

    Gives the same as `peers_of_query`.
    """
    # For each trait, by its group: the votes, and the first two edges of a path to it. numpy's
    # zeros cost only the pages that are touched; numba's would write them all, for each query.
    votes = np.zeros((len(index.group_start), 3), np.int32)
    return _peers_of_candidate(index, entities, relations, candidates, hidden, votes)


@compiled
def _peers_of_candidate(
    index: PathIndex,
    entities: np.ndarray,
    relations: np.ndarray,
    candidates: np.ndarray,
    hidden: np.ndarray,
    votes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    target, fact, group_start, begin = index.target, index.fact, index.group_start, index.start
    near_edge, inverse, near_trait = index.near_edge, index.inverse, index.near_trait
    queries, width = candidates.shape
    tallies = np.zeros((queries, width, len(TALLY)), np.float32)
    best_path = np.full((queries, width, 3), -1, np.int32)
    voted = np.empty(MOST_ANSWERS * MOST_CANDIDATE_TRAITS, np.int32)
    for query in range(queries):
        entity, touched, hides = entities[query], 0, hidden[query].max() >= 0
        first, last = edges_of(
            index.first_group, index.group_relation, group_start, entity, relations[query]
        )
        for answer in range(first, min(last, first + MOST_ANSWERS)):
            if is_hidden(fact[answer], hidden, query):
                continue
            low = begin[target[answer]]
            for at in range(low, min(begin[target[answer] + 1], low + MOST_CANDIDATE_TRAITS)):
                trait = near_edge[at]
                if target[trait] != entity and not (
                    hides and is_hidden(fact[trait], hidden, query)
                ):
                    group = near_trait[at]
                    if not votes[group, 0]:
                        votes[group, 1], votes[group, 2], voted[touched] = answer, trait, group
                        touched += 1
                    votes[group, 0] += 1
        sampled = max(1, (last - first) / MOST_ANSWERS)
        for column in range(width if touched else 0):
            candidate = candidates[query, column]
            low = begin[candidate]
            for at in range(low, min(begin[candidate + 1], low + MOST_CANDIDATE_TRAITS)):
                group = near_trait[at]
                if votes[group, 0] and not (
                    hides and is_hidden(fact[near_edge[at]], hidden, query)
                ):
                    peers = group_start[group + 1] - group_start[group] - 1
                    confidence = min(votes[group, 0] * sampled, peers) / (peers + DOUBT)
                    if _tally(tallies, query, column, confidence, 1 / np.sqrt(peers + 1)):
                        best_path[query, column, 0] = votes[group, 1]
                        best_path[query, column, 1] = votes[group, 2]
                        best_path[query, column, 2] = inverse[near_edge[at]]
        for entry in range(touched):
            votes[voted[entry], 0] = 0
    return tallies, best_path
