"""A run's one or two stages, ready to score both kinds of query."""

import copy
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn

from mmkg.evaluation.ranks import ScoreAll, chunk_size
from mmkg.graph.dataset import Dataset
from mmkg.rerank.context import Context
from mmkg.rerank.kinds.scorer import FirstStage, ScorerEvidence
from mmkg.rerank.reranker import RELATIONS_SHORTLISTED, RelationReranker, Reranker
from mmkg.rerank.second_stage import SecondStage
from mmkg.runtime import processes
from mmkg.runtime.budget import Budget
from mmkg.runtime.tensors import prefixed
from mmkg.training import as_link_predictor
from mmkg.training.rankers import Ranker, RelationRanker

Value = TypeVar("Value")


class Stages:
    """`learned_relations` says whether the model's `score_relations` was trained."""

    def __init__(
        self,
        data: Dataset,
        model: nn.Module,
        modalities: Collection[str],
        device: torch.device,
        learned_relations: bool,
        second_stage: SecondStage | None = None,
    ) -> None:
        self.data, self.modalities, self.device = data, modalities, device
        self.model = as_link_predictor(model)
        self.learned_relations = learned_relations
        self.context = Context(data.graph, modalities, device)
        self.context.models[FirstStage.name], self.context.removed = self.model, data.removed
        self.context.false = data.false_in("train").triples
        self.first_stage: Ranker = self.context.ranker(FirstStage.name)
        self.second_stage = second_stage and second_stage.attached(self.context)
        self._blanked: dict[str, Stages] = {}

    def scorer(self, asked: str, cross_validated: bool = False) -> ScoreAll:
        """For queries that ask for "entities" or for "relations"."""
        if self.second_stage and asked in self.second_stage.mixers:
            return self.reranker(asked, cross_validated)
        return self.first_stage if asked == "entities" else self._relation_ranker()

    def reranker(self, asked: str, cross_validated: bool = False) -> Reranker:
        stage = self.second_stage
        assert stage
        is_safe = self.first_stage.is_thread_safe and not stage.record.own_evidence
        mixing = stage.mixers.get(asked), cross_validated, is_safe
        kinds = stage.evidence.values()
        scorers = [kind for kind in kinds if isinstance(kind, ScorerEvidence)]
        others = [kind for kind in kinds if kind not in scorers]
        if asked == "entities":
            size, growth = stage.settings.shortlist, stage.settings.shortlist_growth
            return Reranker(self.context, [*scorers, *others], size, *mixing, growth)
        evidence = [scorers[0], *(kind for kind in others if kind.scores_relations)]
        ranker = self._relation_ranker()
        return RelationReranker(
            self.context, evidence, RELATIONS_SHORTLISTED, *mixing, ranker=ranker
        )

    @property
    def takes_part(self) -> bool:
        """In what the first process fits: it needs the others only to score their shards."""
        return bool(self.model.shards) or not processes.rank()

    def from_first(self, fit: Callable[[], Value]) -> Value:
        """What the first process makes of `fit`, which all call that take part."""
        own = [fit()] if self.takes_part else []
        return processes.from_first(own.pop)

    def in_chunks(self, queries: Tensor, budget: Budget) -> Iterator[Tensor]:
        """The first process's `queries` [n, 2], while there is time. The others that take part get
        one of each chunk, so that they ask their shards as often."""
        for chunk in queries.split(chunk_size(len(self.data.graph.entities))):
            yield chunk[:1] if processes.rank() else chunk
            is_late = not budget.in_time()
            if processes.anyone(is_late) if self.model.shards else is_late:
                break

    def on(self, data: Dataset, model: nn.Module, second_stage: SecondStage | None) -> "Stages":
        """Stages like these, of other parts."""
        like = self.modalities, self.device, self.learned_relations
        return Stages(data, model, *like, second_stage)

    def without(self, modality: str) -> "Stages":
        """The same weights, with this modality missing for every entity."""
        if modality not in self._blanked:
            other = self._blanked[modality] = copy.copy(self)
            other.context, other._blanked = self.context.without(modality), {}
            other.first_stage = other.context.ranker(FirstStage.name)
            other.second_stage = self.second_stage and self.second_stage.attached(other.context)
        return self._blanked[modality]

    def tensors(self) -> dict[str, Tensor]:
        later = self.second_stage.tensors() if self.second_stage else {}
        return prefixed("first_stage", self.model.state_dict()) | prefixed("second_stage", later)

    def _relation_ranker(self) -> RelationRanker:
        return RelationRanker(self.first_stage, self.learned_relations)
