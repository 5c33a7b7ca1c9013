"""What all kinds of evidence about one graph share."""

import copy
from collections.abc import Collection
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mmkg.graph.answers import KnownAnswers
from mmkg.graph.facts import QUESTIONS, no_facts
from mmkg.graph.knowledge_graph import KnowledgeGraph, facts_of
from mmkg.graph.modalities import MODALITIES, attributes_of
from mmkg.paths import PathIndex, Rules, build_index, count_rules
from mmkg.paths.index import is_index
from mmkg.rerank.derived import Arrays, Derived
from mmkg.runtime.budget import Budget
from mmkg.training.rankers import Ranker
from mmkg.training.settings import TrainingSettings
from mmkg.training.validation import Validation

# Past this mean degree, three hops lead almost anywhere and say little.
SPARSE_DEGREE = 20


class Context:
    """A graph's training facts in the forms that evidence reads, each built at its first use.

    Args:
        graph: The training facts, and the entities' features.
        modalities: Those that may be read.
        device: Where models compute.

    Attributes:
        models: Link predictors by name. Under "embedding" is a run's first stage.
        settings: The training's settings, for `Evidence.fit`.
        budget: What is left of its time limit. Take a share with `budget.part(share)`.
        validation: For stopping a model's training in time, if there are validation facts.
        removed: [n, 3] facts that were taken out as wrong, which the `models` may have learned.
        false: [n, 3] training facts that are known to be false.
        cache: Anything else that depends on this graph alone.
    """

    def __init__(
        self,
        graph: KnowledgeGraph,
        modalities: Collection[str] = MODALITIES,
        device: torch.device | str = "cpu",
    ) -> None:
        self.graph, self.modalities, self.device = graph, modalities, torch.device(device)
        self.models: dict[str, nn.Module] = {}
        self.settings, self.budget = TrainingSettings(), Budget(None)
        self.validation: Validation | None = None
        self.removed: Tensor | None = None
        self.false = no_facts()
        self.cache: dict[Any, Any] = {}
        self.derived = Derived()
        self._rankers: dict[nn.Module, Ranker] = {}

    @cached_property
    def flat(self) -> Data:
        """The graph as link predictors read it, on the device."""
        return self.graph.to_flat(self.modalities).to(self.device)

    @cached_property
    def index(self) -> PathIndex:
        """The facts, laid out for walking."""
        graph, relations = self.graph, self.graph.num_query_relations

        def build() -> Arrays:
            *arrays, _ = build_index(facts_of(graph), len(graph.entities), num_relations=relations)
            return dict(zip(PathIndex._fields, arrays, strict=False))

        def is_usable(stored: Arrays) -> bool:
            return is_index(stored, len(graph.entities), self.flat.num_edges // 2, relations)

        return PathIndex(**self.derived.get("index", build, is_usable), num_relations=relations)

    @property
    def is_sparse(self) -> bool:
        """Whether the entities that have facts average fewer than 20."""
        degree = self.index.degree
        return bool(degree[degree > 0].mean() < SPARSE_DEGREE)

    @cached_property
    def hops(self) -> int:
        """The length of the longest path."""
        return min(3 if self.is_sparse else 2, self.index.longest_body)

    @cached_property
    def rules(self) -> Rules:
        """The rules of up to `hops` relations, and at most three."""
        in_time = self.budget.part(0.04).in_time
        return count_rules(self.index, self.hops, self.settings.seed, in_time)

    def ranker(self, name: str) -> Ranker:
        """The model of this `name`, having embedded the graph."""
        if (model := self.models[name]) not in self._rankers:
            has_facts = self.flat.edge_type.bincount(minlength=self.flat.num_query_relations) > 0
            self._rankers[model] = Ranker(model.to(self.device), self.flat, has_facts, self.removed)
        return self._rankers[model]

    def trained(self, asked: str = "entities") -> KnownAnswers:
        """The training answers to queries that have `asked` for "entities" or for "relations"."""
        if asked not in self.cache:
            arrays = self.derived.get(
                f"answers for {asked}",
                lambda: KnownAnswers(facts_of(self.graph), ask=QUESTIONS[asked]).arrays(),
                lambda stored: stored.keys() == {"keys", "answers"},
            )
            self.cache[asked] = KnownAnswers.from_arrays(**arrays)
        return self.cache[asked]

    def without(self, modality: str) -> "Context":
        """A copy in which no entity has this `modality`."""
        other = copy.copy(self)
        other.modalities = [name for name in self.modalities if name != modality]
        other.flat, other._rankers = copy.copy(self.flat), {}
        for name in {*attributes_of(modality)} & {*self.flat.keys()}:
            other.flat[name] = torch.zeros_like(self.flat[name])
        return other
