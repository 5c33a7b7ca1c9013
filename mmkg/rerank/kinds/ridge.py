"""Evidence from the facts of like entities, weighted by ridge regression."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmkg.graph.edges import is_within
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.paths.index import PathIndex, edges_of, is_hidden
from mmkg.rerank.evidence import Evidence, Reason, stacked
from mmkg.rerank.neighbourhoods import FeatureNeighbourhoods, Neighbourhoods
from mmkg.rerank.queries import Queries
from mmkg.runtime.budget import Budget
from mmkg.runtime.compiled import compiled, in_parts
from mmkg.runtime.console import note, progress

FACTS = "facts"
VIEWS = {
    FACTS: ("structure", "its facts"),
    "x_text": ("text", "its text"),
    "x_image": ("image", "what its picture shows"),
    "x_image_regions": ("image", "the shapes in its picture"),
    "x_vector": ("vector", "its vector"),
}
"""Each with its modality, and the words for it."""
MEASURES = ("query", "candidate", "both", "sum")
MOST_ANSWERS = 1024
TIME_SHARE = 0.25
# A sum of this size is where the scale turns from linear to logarithmic.
SMALL_SUM = 0.02
LEAST_SUM_SHOWN = 0.1
NEIGHBOURS_SHOWN = 3


class RidgeEvidence(Evidence):
    """An entity is a weighted sum of its nearest others, so it should have the same sum of their
    facts. That is asked of both ends of a fact, and in each *view*: by the entities' facts, and by
    each of their features.

    A view for which the time is too short stays empty. A second `fit` fills the views that the
    first did, whatever the time, as a mixer may rely on them.

    Args:
        neighbours: On how many others an entity is regressed.
    """

    name = "ridge"
    scores_relations = shows_columns = False
    views: Any

    def __init__(self, neighbours: int = 64) -> None:
        super().__init__()
        self.neighbours, self.views = neighbours, nn.ModuleDict()

    def fit(self, graph: KnowledgeGraph) -> None:
        earlier = {name: bool(view.is_fitted) for name, view in self.views.items()}
        self._build(graph)
        budget = self.context.budget.part(TIME_SHARE)
        with progress("Finding like entities", len(self.views), unit=" views", delay=2) as bar:
            for name, view in self.views.items():
                if name not in earlier:
                    view.fit(self.context, budget)
                    if not view.is_fitted:
                        by = name.removeprefix("x_").replace("_", " ")
                        note(f"The time limit is too short to find like entities by {by}.")
                elif earlier[name]:
                    view.fit(self.context, Budget(None))
                bar.update()

    def restore(self, graph: KnowledgeGraph, state: Mapping[str, Tensor]) -> None:
        self._build(graph)
        self.load_state_dict(state)
        if not all(is_within(own.neighbour, graph.num_nodes) for own in self.views.values()):
            raise RuntimeError("A neighbour is none of the entities.")

    def update(self, changed: Tensor) -> None:
        self.views = copy.deepcopy(self.views)
        for view in self.views.values():
            view.update(self.context, changed)

    def forward(self, queries: Queries, candidates: Tensor) -> Tensor:
        index, arrays, shown = self.context.index, queries.arrays(candidates), self._shown()

        def add_up(view: Neighbourhoods, rows: slice) -> np.ndarray:
            own = view.neighbour.numpy(), view.weight.numpy()
            return _sums(index, *own, *(x[rows] for x in arrays))

        columns: list[Any] = []
        for name, view in self.views.items():
            if name in shown:
                sums = np.concatenate(in_parts(partial(add_up, view), len(queries)), 1)
                columns += *np.arcsinh(sums / np.float32(SMALL_SUM)), sums[2]
            else:
                columns += [0] * len(MEASURES)
        return stacked(columns, candidates)

    def explain(self, query: Queries, candidate: int) -> list[Reason]:
        entity, relation = int(query.entity), int(query.relation)
        sides = (
            self._like(entity, (candidate, relation ^ 1), "others that have this answer"),
            self._like(candidate, (entity, relation), "known answers"),
        )
        return [Reason(text) for text in sides if text]

    def _like(self, entity: int, query: tuple[int, int], what: str) -> str | None:
        """The answers to the `query` that the `entity` is most like, if they count for much."""
        _, answers = self.context.trained().of(*torch.tensor([query]).T)
        neighbours = {name: view.neighbour[entity] for name, view in self._shown().items()}
        votes = {
            name: self.views[name].weight[entity] * torch.isin(own, answers)
            for name, own in neighbours.items()
        }
        view = max(votes, key=lambda name: votes[name].sum())
        if votes[view].sum() < LEAST_SUM_SHOWN:
            return None
        weights, places = votes[view].sort(descending=True)
        names, best = self.context.graph.entities.names, neighbours[view][places[weights > 0]]
        like = ", ".join(names[at] for at in best[:NEIGHBOURS_SHOWN])
        return f"by {VIEWS[view][1]}, {names[entity]} is like {what}: {like}"

    def _shown(self) -> dict[str, Neighbourhoods]:
        """An explanation hides a modality to see what the score loses."""
        read = {"structure", *self.context.modalities}
        return {name: view for name, view in self.views.items() if VIEWS[name][0] in read}

    def _build(self, graph: KnowledgeGraph) -> None:
        super().fit(graph)
        context, k = self.context, self.neighbours
        self.views = nn.ModuleDict({FACTS: Neighbourhoods(context.flat.num_nodes, k)})
        for name in filter(context.flat.__contains__, VIEWS):
            self.views[name] = FeatureNeighbourhoods(context, k, VIEWS[name][0], name)
        self.columns = [f"{measure} {name}" for name in self.views for measure in MEASURES]


@compiled
def _sums(
    index: PathIndex,
    neighbour: np.ndarray,
    weight: np.ndarray,
    entities: np.ndarray,
    relations: np.ndarray,
    candidates: np.ndarray,
    hidden: np.ndarray,
) -> np.ndarray:
    """[3, Q, K]: the weights of the query entity's neighbours that have the answer, those of the
    candidate's neighbours that are known answers, and both together."""
    target, fact, group_start = index.target, index.fact, index.group_start
    first_group, group_relation = index.first_group, index.group_relation
    sums, marks = np.zeros((3, *candidates.shape), np.float32), np.zeros(len(weight), np.float32)
    touched = np.empty(weight.shape[1] * MOST_ANSWERS, np.int32)
    for query, entity in enumerate(entities):
        count, relation = 0, relations[query]
        for at, other in enumerate(neighbour[entity]):
            low, high = edges_of(first_group, group_relation, group_start, other, relation)
            for edge in range(low, min(high, low + MOST_ANSWERS)):
                if not is_hidden(fact[edge], hidden, query):
                    marks[target[edge]] += weight[entity, at]
                    touched[count] = target[edge]
                    count += 1
        sums[0, query] = marks[candidates[query]]
        for at in range(count):
            marks[touched[at]] = 0
        low, high = edges_of(first_group, group_relation, group_start, entity, relation)
        if high == low:
            continue
        for edge in range(low, high):
            marks[target[edge]] = not is_hidden(fact[edge], hidden, query)
        for column, candidate in enumerate(candidates[query]):
            total = np.float32(0)
            for at in range(weight.shape[1]):
                total += weight[candidate, at] * marks[np.uint32(neighbour[candidate, at])]
            sums[1, query, column] = total
        marks[target[low:high]] = 0
    sums[2] = sums[0] + sums[1]
    return sums
