"""What the second stage learns, and the form in which a run keeps it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from mmkg.graph.knowledge_graph import KnowledgeGraph, count_query_relations
from mmkg.models.feature_scorer import feature_scorer
from mmkg.nn import WindowLSTM
from mmkg.paths import Rules
from mmkg.rerank.mixer import Mixer
from mmkg.rerank.settings import RerankSettings
from mmkg.runtime.tensors import prefixed, under

RULE_ARRAYS = ("keys", "support", "predicted")


@dataclass
class SecondStage:
    settings: RerankSettings
    hops: int
    rules: Rules
    lstm: WindowLSTM | None
    features: nn.Module | None
    mixers: dict[str, Mixer] = field(default_factory=dict)
    """For questions that ask for "entities" and for "relations", unless mixing did not help."""
    choices: dict[str, Any] = field(default_factory=dict)
    """For the same two, what cross-validation found."""
    feature_epochs: int | None = None

    @classmethod
    def untrained(
        cls,
        graph: KnowledgeGraph,
        modalities: Collection[str],
        settings: RerankSettings,
        hops: int,
        rules: Rules,
    ) -> "SecondStage":
        lstm = features = None
        if "lstm" in settings.kinds:
            lstm = WindowLSTM(rules.num_relations, settings.lstm_width, settings.window)
        if "features" in settings.kinds and {*modalities} != {"structure"}:
            features = feature_scorer(
                graph, modalities, settings.feature_width, rules.num_relations
            )
        return cls(settings, hops, rules, lstm, features)

    def pack(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        inputs = {asked: mixer.names for asked, mixer in self.mixers.items()}
        rules = {name: torch.from_numpy(getattr(self.rules, name)) for name in RULE_ARRAYS}
        tensors = prefixed("rules", rules)
        for name, module in self._modules().items():
            tensors |= prefixed(name, module.state_dict())
        about = {"hops": self.hops, "choices": self.choices, "feature_epochs": self.feature_epochs}
        return about | {"inputs": inputs}, tensors

    @classmethod
    def unpack(
        cls,
        graph: KnowledgeGraph,
        modalities: Collection[str],
        settings: RerankSettings,
        about: Mapping[str, Any],
        tensors: Mapping[str, Tensor],
    ) -> "SecondStage":
        keys, support, predicted = (tensors[f"rules/{name}"].numpy() for name in RULE_ARRAYS)
        rules = Rules(keys, support, predicted, count_query_relations(graph))
        stage = cls.untrained(graph, modalities, settings, about["hops"], rules)
        stage.choices, stage.feature_epochs = about["choices"], about.get("feature_epochs")
        for asked, names in about["inputs"].items():
            network = stage.choices[asked]["mixer"] == "network"
            stage.mixers[asked] = Mixer(names, stage.mixing_groups(asked), network)
        for name, module in stage._modules().items():
            module.load_state_dict(under(name, tensors))
        return stage

    def mixing_groups(self, asked: str) -> int:
        return self.rules.num_relations if asked == "entities" else 1

    def _modules(self) -> dict[str, nn.Module]:
        modules = {"lstm": self.lstm, "features": self.features, **self.mixers}
        return {name: module for name, module in modules.items() if module is not None}
