"""All the settings of a run, grouped by the part that reads them."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_serializer,
    model_validator,
)

from mmkg.encoders.attach import EncoderSettings
from mmkg.former.settings import FormerSettings
from mmkg.models.settings import ModelSettings
from mmkg.rerank.settings import RerankSettings
from mmkg.settings import Settings
from mmkg.training.settings import TrainingSettings


class AnalogySettings(Settings):
    """What the training of analogies reads. The manual's page of settings explains each."""

    pretraining_steps: NonNegativeInt | None = None
    relaxation: NonNegativeFloat = 0.43
    relation_naming: NonNegativeFloat = 1.0
    anonymity: float = Field(default=0.1, ge=0, lt=1)
    background_share: float = Field(default=0.5, ge=0, lt=1)
    held_out_questions: PositiveInt = 1500
    name_encoder: str | None = None


GROUPS: dict[str, type[Settings]] = {
    "encoders": EncoderSettings,
    "model": ModelSettings,
    "former": FormerSettings,
    "training": TrainingSettings,
    "rerank": RerankSettings,
    "analogy": AnalogySettings,
}


class RunSettings(BaseModel, frozen=True, defer_build=True):
    """A group is None where the run has no such part. Each name is in one group only, so `--set`
    and `run.json` have them flat."""

    encoders: EncoderSettings
    model: ModelSettings | None = None
    former: FormerSettings | None = None
    training: TrainingSettings
    rerank: RerankSettings = Field(default_factory=RerankSettings)
    analogy: AnalogySettings | None = None

    @model_serializer
    def flat(self) -> dict[str, Any]:
        """Every value by its name."""
        groups = (g for name, g in self if g and not (self.analogy and name == "rerank"))
        return {key: value for group in groups for key, value in group}

    @model_validator(mode="before")
    @classmethod
    def _grouped(cls, values: Mapping[str, Any]) -> Mapping[str, Any]:
        if "training" in values:
            return values
        given = (name for name, kind in GROUPS.items() if kind.model_fields.keys() & values)
        return {name: GROUPS[name]().updated(values) for name in given}

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """A copy with these `changes`, by name."""
        return type(self)(**{name: group and group.updated(changes) for name, group in self})
