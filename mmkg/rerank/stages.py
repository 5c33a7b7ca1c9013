"""A run's one or two stages, ready to score both kinds of question."""

import copy
from collections.abc import Collection
from functools import cached_property

import torch
from torch import nn
from torch_geometric.data import Data

from mmkg.evaluation.ranks import ScoreAll
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import QUESTIONS
from mmkg.graph.knowledge_graph import ENTITY, attributes_of
from mmkg.paths import PathIndex, build_index
from mmkg.rerank.evidence import EntityEvidence, Evidence, RelationEvidence
from mmkg.rerank.path_evidence import PathEvidence
from mmkg.rerank.reranker import Reranker
from mmkg.rerank.second_stage import SecondStage
from mmkg.rerank.words import Words
from mmkg.training.link_predictor import prepared
from mmkg.training.rankers import Ranker, RelationRanker


class Stages:
    """`learned_relations` says whether the model's `score_relations` was trained."""

    def __init__(
        self,
        data: Dataset,
        model: nn.Module,
        modalities: Collection[str],
        device: torch.device,
        learned_relations: bool,
        second: SecondStage | None = None,
    ) -> None:
        self.data = data
        self.model = model
        self.modalities = modalities
        self.device = device
        self.learned_relations = learned_relations
        self.second = second
        self.graph: Data = data.graph.to_flat(modalities).to(device)
        self.first = Ranker(model, prepared(model, self.graph))
        self._evidence: dict[str, Evidence] = {}
        self._trained: dict[str, KnownAnswers] = {}
        self._blanked: dict[str, Stages] = {}

    def scorer(self, asked: str, cross_validated: bool = False) -> ScoreAll:
        """For questions that ask for "entities" or for "relations"."""
        if self.second is None or asked not in self.second.mixers:
            return self.first if asked == "entities" else self._relation_ranker()
        known = self.first.num_relations if asked == "entities" else self.graph.num_nodes
        return Reranker(self.evidence(asked), self.second.mixers[asked], known, cross_validated)

    def evidence(self, asked: str) -> Evidence:
        assert self.second is not None
        if asked not in self._evidence:
            second, settings = self.second, self.second.settings
            paths = PathEvidence(self.index, second.hops, second.rules, second.lstm)
            trained = self.trained(asked)
            if asked == "entities":
                scorers = self.rankers
                self._evidence[asked] = EntityEvidence(
                    scorers, paths, self.words, trained, settings.kinds, settings.shortlist
                )
            else:
                scorer = self._relation_ranker()
                self._evidence[asked] = RelationEvidence(scorer, paths, trained, settings.kinds)
        return self._evidence[asked]

    def on(self, data: Dataset, model: nn.Module, second: SecondStage | None) -> "Stages":
        """Stages like these, of other parts."""
        return Stages(data, model, self.modalities, self.device, self.learned_relations, second)

    def without(self, modality: str) -> "Stages":
        """The same weights, with this modality missing for every entity."""
        if modality not in self._blanked:
            other = copy.copy(self)
            other.graph, other._evidence, other._blanked = copy.copy(self.graph), {}, {}
            vars(other).pop("rankers", None)
            for name in attributes_of(modality):
                if name in other.graph:
                    other.graph[name] = torch.zeros_like(other.graph[name])
            other.first = Ranker(self.model, prepared(self.model, other.graph))
            if modality == "text" and self.words:
                other.words = Words([""] * self.graph.num_nodes, [""] * self.graph.num_nodes)
            self._blanked[modality] = other
        return self._blanked[modality]

    @cached_property
    def rankers(self) -> dict[str, Ranker]:
        """The first stage and, if there is one, the scorer over features alone."""
        found = {"embedding": self.first}
        if self.second and self.second.features:
            features = self.second.features.to(self.device)
            found["features"] = Ranker(features, prepared(features, self.graph))
        return found

    @cached_property
    def index(self) -> PathIndex:
        return build_index(self.data.train, self.graph.num_nodes)

    def trained(self, asked: str = "entities") -> KnownAnswers:
        """The training answers to one kind of question."""
        if asked not in self._trained:
            self._trained[asked] = KnownAnswers(self.data.train, ask=QUESTIONS[asked])
        return self._trained[asked]

    @cached_property
    def words(self) -> Words | None:
        if not (
            self.second and "words" in self.second.settings.kinds and "text" in self.modalities
        ):
            return None
        return Words(self.data.graph.entities.names, self.data.graph[ENTITY].texts)

    def _relation_ranker(self) -> RelationRanker:
        return RelationRanker(self.first, self.learned_relations)
