"""Rules counted on the training facts: this sequence of relations suggests that relation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mmkg.paths.bodies import bodies_of, sequences_of
from mmkg.paths.index import PathIndex, edges_of, first_at_least
from mmkg.paths.outward import ends_of, paths_from
from mmkg.runtime.compiled import compiled, in_parts

# Added to a rule's number of predictions, so that two out of two is not certainty.
DOUBT = 5
LEAST_SUPPORT = 2
PATHS_PER_START = 1024
STARTS_PER_CHUNK = 256
MOST_STARTS = 50_000
RULES_FOLLOWED = 48
ENDS_PER_RULE = 128


@dataclass(frozen=True)
class Rules:
    """Rules of the form "this sequence of relations (the body) suggests that relation".

    A rule *predicts* a pair of entities that its body joins, if the first has the suggested
    relation at all: of the others nothing is known.
    """

    keys: np.ndarray
    """`[rules]` body * num_relations + the suggested query relation, ascending."""
    support: np.ndarray
    """`[rules]` how many of the predicted pairs are facts."""
    predicted: np.ndarray
    """`[rules]` how many pairs the rule predicts."""
    num_relations: int
    """Query relations, so twice the graph's."""

    @cached_property
    def confidence(self) -> np.ndarray:
        """`[rules]` `support / (predicted + 5)`, so that two out of two is not certainty."""
        return (self.support / (self.predicted + DOUBT)).astype(np.float32)

    @cached_property
    def sequences(self) -> np.ndarray:
        """`[rules, 3]` the query relations of each body, padded with -1."""
        return sequences_of(self.keys // self.num_relations, self.num_relations)

    @property
    def suggested(self) -> np.ndarray:
        """`[rules]` the query relation that each rule suggests."""
        return self.keys % self.num_relations

    def confidence_of(self, bodies: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """`[N]` the confidence that each body suggests its relation; 0 where there is no such rule.

        Args:
            bodies: `[N]` integers from `bodies_of`.
            relations: `[N]` query relations.
        """
        at = self._positions.get_indexer(bodies * self.num_relations + relations)
        return self._confidence_or_zero[at]

    def propose(
        self, index: PathIndex, entity: np.ndarray, relation: np.ndarray, priority: np.ndarray
    ) -> None:
        """Follow each query's best rules, and raise the priority of the candidates they reach.

        Args:
            index: The graph to walk.
            entity: `[Q]` query entities.
            relation: `[Q]` query relations.
            priority: `[Q, entities]`, raised in place to the log-confidence of the best such rule.
        """
        follow(index, self._best, entity, relation, priority)

    @cached_property
    def _positions(self) -> pd.Index:
        positions = pd.Index(self.keys)
        # pandas builds its table at the first look-up, which two threads must not do at once.
        positions.get_indexer(self.keys[:1])
        return positions

    @cached_property
    def _confidence_or_zero(self) -> np.ndarray:
        return np.append(self.confidence, np.float32(0))

    @cached_property
    def _best(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each relation's rules start, their sequences and log-confidences, best first."""
        order = np.lexsort((-self.confidence, self.suggested))
        first = self.suggested[order].searchsorted(np.arange(self.num_relations + 1))
        return first, self.sequences[order], np.log(self.confidence[order])


def follow(
    index: PathIndex,
    best: tuple[np.ndarray, np.ndarray, np.ndarray],
    entity: np.ndarray,
    relation: np.ndarray,
    priority: np.ndarray,
) -> None:
    """`Rules.propose` for any rules: where each relation's start, their sequences and their
    log-confidences, `best` first."""
    in_parts(
        lambda rows: _follow(index, *best, entity[rows], relation[rows], priority[rows]),
        len(entity),
    )


def count_rules(
    index: PathIndex, hops: int, seed: int = 0, in_time: Callable[[], bool] = lambda: True
) -> Rules:
    """Count rules: exactly on small, sparse graphs, and on others over a sample of the paths.

    Args:
        index: The graph to count on.
        hops: The most relations of a body, but no more than `index.longest_body`.
        seed: Orders the entities that paths start from.
        in_time: Asked between chunks of those entities. Once it is false, the rest are left out.
    """
    entities = np.random.default_rng(seed).permutation(index.degree.nonzero()[0])[:MOST_STARTS]
    width, hops = index.num_relations, min(hops, index.longest_body)
    chunks: list[np.ndarray] = []
    hits = []
    for chunk in np.array_split(entities, -(-len(entities) // STARTS_PER_CHUNK)):
        if chunks and not in_time():
            break
        chunks.append(chunk)
        for start, body, end in _joined_pairs(index, chunk, hops):
            pair, relation = links_between(index, start, end)
            # A fact is no evidence for itself.
            hits.append((body[pair] * width + relation)[body[pair] != relation + 1])
    keys, support = np.unique(np.concatenate(hits), return_counts=True)
    keys, support = keys[support >= LEAST_SUPPORT], support[support >= LEAST_SUPPORT]

    predicted = np.zeros(len(keys), np.int64)
    for chunk in chunks:
        for start, body, _ in _joined_pairs(index, chunk, hops):
            _count_predictions(index, keys, start, body, predicted)
    return Rules(keys, support, predicted, width)


def _joined_pairs(
    index: PathIndex, starts: np.ndarray, hops: int
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Distinct (start, body, end), in that order."""

    def distinct(rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        edges = paths_from(index, starts[rows], hops, PATHS_PER_START)
        start, end = ends_of(index, edges)
        start_id, start = pd.factorize(start)
        body_id, body = pd.factorize(bodies_of(index, edges))
        entities, bodies = len(index.rank), max(len(body), 1)
        keys = np.sort((start_id * bodies + body_id) * entities + end)
        rest, end = np.divmod(keys[np.diff(keys, prepend=-1) > 0], entities)
        return start[rest // bodies], body[rest % bodies], end

    return in_parts(distinct, len(starts))


@compiled
def links_between(
    index: PathIndex, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Two aligned arrays: the position of a pair, and a query relation that leads across it."""
    begin, rank, near_rank = index.start, index.rank, index.near_rank
    pairs, relations = [], []
    for pair in range(len(starts)):
        high, wanted = begin[starts[pair] + 1], rank[ends[pair]]
        at = first_at_least(near_rank, begin[starts[pair]], high, wanted)
        while at < high and near_rank[at] == wanted:
            pairs.append(pair)
            relations.append(np.int64(index.relation[index.near_edge[at]]))
            at += 1
    return np.array(pairs), np.array(relations)


@compiled
def _count_predictions(
    index: PathIndex, keys: np.ndarray, starts: np.ndarray, bodies: np.ndarray, counts: np.ndarray
) -> None:
    width = index.num_relations
    last_start = np.full(width, -1, np.int64)
    row = 0
    while row < len(starts):
        start, body, first = starts[row], bodies[row], row
        if not row or starts[row - 1] != start:
            for group in range(index.first_group[start], index.first_group[start + 1]):
                last_start[index.group_relation[group]] = start
        while row < len(starts) and starts[row] == start and bodies[row] == body:
            row += 1
        rule = first_at_least(keys, 0, len(keys), body * width)
        while rule < len(keys) and keys[rule] < (body + 1) * width:
            if last_start[keys[rule] - body * width] == start:
                counts[rule] += row - first
            rule += 1


@compiled
def _follow(
    index: PathIndex,
    first_rule: np.ndarray,
    sequences: np.ndarray,
    log_confidence: np.ndarray,
    entities: np.ndarray,
    relations: np.ndarray,
    priority: np.ndarray,
) -> None:
    groups, target = (index.first_group, index.group_relation, index.group_start), index.target
    reached = np.empty((sequences.shape[1] + 1, ENDS_PER_RULE), np.int64)
    for query in range(len(entities)):
        reached[0, 0], followed = entities[query], 0
        for rule in range(first_rule[relations[query]], first_rule[relations[query] + 1]):
            size, hop = 1, 0
            while size and hop < sequences.shape[1] and sequences[rule, hop] >= 0:
                parents, size = size, 0
                for parent in range(parents):
                    low, high = edges_of(
                        groups[0], groups[1], groups[2], reached[hop, parent], sequences[rule, hop]
                    )
                    for edge in range(low, min(high, low + ENDS_PER_RULE - size)):
                        reached[hop + 1, size] = target[edge]
                        size += target[edge] != entities[query]
                hop += 1
            for end in range(size):
                answer = reached[hop, end]
                priority[query, answer] = max(priority[query, answer], log_confidence[rule])
            followed += hop > 1 or size > 0
            if followed == RULES_FOLLOWED:
                break
