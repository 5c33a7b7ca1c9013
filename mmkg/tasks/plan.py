"""Everything that is chosen for a training, from the recipe, the graph and the user."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from torch import nn

from mmkg.encoders.attach import EncoderSettings
from mmkg.errors import InputError, did_you_mean
from mmkg.graph.knowledge_graph import MODALITIES, KnowledgeGraph, available_modalities, facts_of
from mmkg.models.architectures import ModelSettings
from mmkg.models.former_links import FormerLinks
from mmkg.models.recipes import CUSTOM, Recipe, find_recipe, sized_settings
from mmkg.rerank.settings import RerankSettings
from mmkg.settings import refuse_unknown
from mmkg.training.link_predictor import as_link_predictor
from mmkg.training.settings import TrainingSettings

_SOURCES = {
    "text": "give entities a name or a description in entities.csv",
    "image": "put readable pictures at images/<id>.jpg, or name them in entities.csv",
    "number": "add numeric columns to entities.csv",
    "vector": "add a file vectors.csv, with an id and numbers in each row",
}


@dataclass(frozen=True)
class Plan:
    name: str
    modalities: list[str]
    encoders: EncoderSettings
    model: ModelSettings | None
    """None for a user's own module."""
    training: TrainingSettings
    rerank: RerankSettings

    @classmethod
    def make(
        cls,
        graph: KnowledgeGraph,
        model: str | nn.Module,
        modalities: str | Collection[str] | None,
        changes: Mapping[str, Any],
    ) -> "Plan":
        """The user's changes outrank the recipe's settings, and those the sized ones."""
        if isinstance(model, str):
            name, recipe = model, find_recipe(model)
            refuse_unknown(
                changes, EncoderSettings, ModelSettings, TrainingSettings, RerankSettings
            )
            if recipe.build is not FormerLinks and (idle := {*changes} & {"adapter", "backbone"}):
                raise InputError(f"The model {name} has no {min(idle)}. Only mkgformer has.")
            reads_edges = ModelSettings().updated({**recipe.settings, **changes}).graph_layers > 0
        else:
            name, recipe = CUSTOM, Recipe()
            refuse_unknown(changes, EncoderSettings, TrainingSettings, RerankSettings)
            reads_edges = getattr(as_link_predictor(model), "reads_edges", True)
        used = choose_modalities(graph, modalities, recipe.modalities) or ["structure"]
        if unread := [modality for modality in used if modality not in recipe.reads]:
            raise InputError(
                f"The model {name} does not read the modality {unread[0]!r}. It takes "
                f"{', '.join(recipe.reads)}."
            )
        samples_edges = TrainingSettings().updated({**recipe.settings, **changes}).neighbours > 0
        chosen = {
            **getattr(graph, "encoded_with", {}),
            **sized_settings(
                len(graph.entities),
                len(facts_of(graph)),
                reads_edges and not samples_edges,
                used != ["structure"],
            ),
            **recipe.settings,
            **changes,
        }
        return cls(
            name,
            used,
            EncoderSettings().updated(chosen),
            None if name == CUSTOM else ModelSettings().updated(chosen),
            TrainingSettings().updated(chosen),
            RerankSettings().updated(chosen),
        )

    def settings(self) -> dict[str, Any]:
        model = asdict(self.model) if self.model else {}
        return asdict(self.encoders) | model | asdict(self.training) | asdict(self.rerank)

    @property
    def has_towers(self) -> bool:
        """Whether the model holds layers of the encoders themselves."""
        return self.model is not None and find_recipe(self.name).build is FormerLinks

    @property
    def first_stage_share(self) -> float:
        """Of the time limit. The second stage needs more if it has a scorer of its own to train."""
        if not self.rerank.rerank:
            return 0.98
        has_scorer = "features" in self.rerank.kinds and self.modalities != ["structure"]
        return 0.55 if has_scorer else 0.7

    def within(self, share: float) -> "Plan":
        return replace(self, training=self.training_within(share))

    def training_within(self, share: float) -> TrainingSettings:
        limit = self.training.time_limit
        return self.training.updated({"time_limit": None if limit is None else share * limit})


def choose_modalities(
    graph: KnowledgeGraph, asked: str | Collection[str] | None, usual: Collection[str] = MODALITIES
) -> list[str]:
    """Those asked for, which the data must have; by default, the usual ones that it has."""
    available = available_modalities(graph)
    if asked is None:
        return [modality for modality in usual if modality in available]
    words = [
        word.strip().lower() for word in (asked.split(",") if isinstance(asked, str) else asked)
    ]
    for word in words or [""]:
        if word not in MODALITIES:
            hint = did_you_mean(word, MODALITIES) or f" Choose among {', '.join(MODALITIES)}."
            raise InputError(f"There is no modality {word!r}.{hint}")
        if word not in available:
            raise InputError(
                f"No entity has the modality {word!r}. Leave it out of --modalities, or "
                f"{_SOURCES[word]}."
            )
    return [modality for modality in MODALITIES if modality in words]
