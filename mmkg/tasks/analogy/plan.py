"""Everything that is chosen for an analogy training."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from mmkg.encoders.attach import EncoderSettings
from mmkg.errors import InputError, did_you_mean
from mmkg.former import FormerSettings
from mmkg.graph.knowledge_graph import KnowledgeGraph
from mmkg.models.recipes import FORMER
from mmkg.settings import refuse_unknown
from mmkg.tasks.analogy.settings import AnalogySettings
from mmkg.tasks.plan import Plan, choose_modalities
from mmkg.training.settings import TrainingSettings

MODELS = ("default", "r-mkg")
LINK_PREFIX = "link_"
TRAINING = FORMER | {"batch_size": 32, "max_steps": 500}
# Of the time limit: pre-training, analogies, the link predictor. The mixer has the rest.
SHARES = {"default": (0.05, 0.3, 0.5), "r-mkg": (0.15, 0.85, 0.0)}
# Without validation facts nothing would stop the link predictor's training early.
UNVALIDATED_LINKS = {"max_epochs": 12, "feature_steps": 400}


@dataclass(frozen=True)
class AnalogyPlan:
    name: str
    modalities: list[str]
    encoders: EncoderSettings
    former: FormerSettings
    training: TrainingSettings
    analogy: AnalogySettings
    link_changes: dict[str, Any]
    has_towers = True

    @classmethod
    def make(
        cls,
        graph: KnowledgeGraph,
        model: str,
        modalities: str | Collection[str] | None,
        changes: Mapping[str, Any],
    ) -> "AnalogyPlan":
        if model not in MODELS:
            hint = did_you_mean(str(model), MODELS) or f" The models are: {', '.join(MODELS)}."
            raise InputError(f"There is no analogy model {model!r}.{hint}")
        own = {key: value for key, value in changes.items() if not key.startswith(LINK_PREFIX)}
        for_links = {k.removeprefix(LINK_PREFIX): v for k, v in changes.items() if k not in own}
        refuse_unknown(own, EncoderSettings, FormerSettings, TrainingSettings, AnalogySettings)
        if fixed := [key for key in for_links if key in EncoderSettings.keys()]:  # noqa: SIM118
            raise InputError(f"All parts share one set of encoders. Set {fixed[0]} itself.")
        chosen = {**getattr(graph, "encoded_with", {}), **TRAINING, **own}
        plan = cls(
            model,
            choose_modalities(graph, modalities),
            EncoderSettings().updated(chosen),
            FormerSettings().updated(chosen),
            TrainingSettings().updated(chosen),
            AnalogySettings().updated(chosen),
            for_links,
        )
        plan.links(graph, has_validation=True)  # So that a wrong setting shows now.
        return plan

    def links(self, graph: KnowledgeGraph, has_validation: bool) -> Plan:
        training = self.stage(2)
        shared = {"seed": training.seed, "time_limit": training.time_limit, **asdict(self.encoders)}
        if training.epochs:
            shared["max_epochs"] = 4 * training.epochs
        changes = ({} if has_validation else UNVALIDATED_LINKS) | shared | self.link_changes
        return Plan.make(graph, "default", self.modalities, changes)

    def stage(self, number: int) -> TrainingSettings:
        limit, share = self.training.time_limit, SHARES[self.name][number]
        return replace(self.training, time_limit=None if limit is None else share * limit)

    def settings(self) -> dict[str, Any]:
        parts = self.encoders, self.former, self.training, self.analogy
        return {key: value for part in parts for key, value in asdict(part).items()}
