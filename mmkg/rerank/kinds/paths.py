"""Evidence from the paths between a query's entity and its candidates."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmkg.paths import PathIndex, paths_between
from mmkg.paths.bodies import body_keys
from mmkg.rerank.context import Context
from mmkg.rerank.evidence import Evidence, Reason, stacked
from mmkg.rerank.queries import Queries
from mmkg.runtime.compiled import compiled

PATHS_TRIED = 4


class FoundPaths(NamedTuple):
    """A row for each path, in the order of `pair`."""

    pair: np.ndarray
    """The place of its end in the flattened candidates."""
    edges: np.ndarray
    body: np.ndarray
    """See `body_keys`."""
    relation: np.ndarray
    """That of its query."""
    hop: np.ndarray
    """Its length, less one."""
    specificity: np.ndarray
    """One over the product of the degrees of the entities that it passes."""


class PathEvidence(Evidence):
    """The number of paths of each length, plain and discounted by the degrees that they pass.

    The kinds that judge each path subclass it, with their own `measures`, `strength` and `tally`.

    Args:
        direct: Whether paths of one fact count. The mixer has them as a kind of their own.
    """

    name = "paths"
    measures: tuple[str, ...] = ("count", "specific")
    shows_columns = False

    def __init__(self, direct: bool = True) -> None:
        super().__init__()
        self.least_hops = 1 if direct else 2

    @property
    def hops(self) -> int:
        """The length of the longest path that it reads."""
        return self.context.hops

    def attach(self, context: Context) -> None:
        super().attach(context)
        lengths = range(self.least_hops, self.hops + 1)
        self.columns = [f"{measure} {hops}" for hops in lengths for measure in self.measures]

    @property
    def input_names(self) -> list[str]:
        return [f"direct/{n[:-2]}" if n.endswith(" 1") else n for n in super().input_names]

    def strength(self, found: FoundPaths) -> np.ndarray:
        """For each of the paths that were `found`, how well it speaks for its relation."""
        return found.specificity

    def tally(self, found: FoundPaths, out: np.ndarray) -> None:
        """Sum up the paths that were `found` into `out`, zeros [measures, hops, pairs]."""
        add_up(found.hop, found.pair, np.ones_like(found.specificity), out[0])
        add_up(found.hop, found.pair, found.specificity, out[1])

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        found = find_paths(self.context, queries, candidates, self.hops)
        return stacked(self._columns(partial(self.tally, found), candidates), candidates)

    def _columns(self, tally: Callable[[np.ndarray], None], candidates: Tensor) -> list[np.ndarray]:
        out = np.zeros((len(self.measures), self.hops, candidates.numel()), np.float32)
        tally(out)
        return [
            on_log_scale(measure, out[at, hop]).reshape(candidates.shape)
            for hop in range(self.least_hops - 1, self.hops)
            for at, measure in enumerate(self.measures)
        ]

    def explain(self, query: Queries, candidate: int) -> list[Reason]:
        return self.explain_all(query, torch.tensor([[candidate]]))[0]

    def explain_all(self, queries: Queries, candidates: Tensor) -> list[list[Reason]]:
        found = find_paths(self.context, queries, candidates, self.hops)
        order, reasons = np.lexsort((-self.strength(found), found.pair)), []
        for own in np.split(order, found.pair.searchsorted(range(1, len(queries)))):
            # The best path of each body comes before any second one.
            is_repeat = np.ones(len(own), bool)
            is_repeat[np.unique(found.body[own], return_index=True)[1]] = False
            best = own[is_repeat.argsort(kind="stable")[:PATHS_TRIED]]
            reasons.append([path_reason(self.context, edges) for edges in found.edges[best]])
        return reasons


def find_paths(context: Context, queries: Queries, candidates: Tensor, hops: int) -> FoundPaths:
    """Searched once for a batch, however many kinds ask."""
    entity, relation, ends, hidden = queries.arrays(candidates)
    key = FoundPaths, hops, ends.tobytes()
    if key not in queries.cache:
        # The queries about one pair under several relations follow each other, and share a search.
        rows = np.column_stack([entity, ends, hidden])
        is_new = np.append(True, (rows[1:] != rows[:-1]).any(1) | (ends.shape[1] > 1))
        found = paths_between(context.index, entity[is_new], ends[is_new], hops, hidden[is_new])
        pair, edges = found.pair.copy(), found.edges.copy()
        if not is_new.all():
            searched = is_new.cumsum() - 1
            low, high = (pair.searchsorted(searched, side) for side in ("left", "right"))
            pair = np.repeat(np.arange(len(low), dtype=np.int32), high - low)
            edges = edges[np.arange(len(pair)) + (high - (high - low).cumsum())[pair]]
        about = body_keys(context.index, edges), relation[pair // ends.shape[1]]
        queries.cache[key] = FoundPaths(pair, edges, *about, *_measure(context.index, edges))
    return queries.cache[key]


def path_reason(context: Context, edges: np.ndarray) -> Reason:
    """`Ada -born in-> London <-capital- England`, from edges that may be padded with -1."""
    index, edges, graph = context.index, edges[edges >= 0], context.graph
    names = [graph.entities.names[at] for at in (index.source[edges[0]], *index.target[edges])]
    return Reason(path_words(names, index.relation[edges].tolist(), graph.relations.names), edges)


def path_words(entities: Sequence[str], steps: Sequence[int], relations: Sequence[str]) -> str:
    """The names of some `entities`, joined by the query relations in `steps`."""
    text = entities[0]
    for step, entity in zip(steps, entities[1:], strict=True):
        name = relations[step // 2]
        text += f" <-{name}- {entity}" if step % 2 else f" -{name}-> {entity}"
    return text


def on_log_scale(measure: str, values: np.ndarray) -> np.ndarray:
    """A logarithm that is 0 for no evidence, and tells small confidences apart."""
    return np.log1p(values if measure in ("count", "traits") else 100 * values)


@compiled
def add_up(hop: np.ndarray, pair: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for path in range(len(pair)):
        out[hop[path], pair[path]] += values[path]


@compiled
def _measure(index: PathIndex, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    start, source = index.start, index.source
    hops, specificity = np.empty(len(edges), np.int8), np.empty(len(edges), np.float32)
    for path in range(len(edges)):
        hop, ways = 0, 1.0
        while hop + 1 < edges.shape[1] and edges[path, hop + 1] >= 0:
            hop += 1
            passed = source[edges[path, hop]]
            ways *= start[passed + 1] - start[passed]
        hops[path], specificity[path] = hop, 1 / ways
    return hops, specificity
