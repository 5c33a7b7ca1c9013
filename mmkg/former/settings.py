"""A former's settings."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from mmkg.settings import Settings, unmet


class FormerSettings(Settings):
    """What a `Former` reads. The manual's page of settings explains each."""

    backbone: Literal["mkgformer", "flava", "vilbert"] = "mkgformer"
    adapter: Literal["lora", "rslora", "dora", "qlora", "lora-fa", "full", "none"] = "lora"
    adapter_rank: PositiveInt = 8
    adapter_alpha: PositiveInt = 16
    frobenius: NonNegativeFloat = 0.0
    cues: int = Field(default=1, ge=0, le=8)
    pair_cue: bool = True
    prompt_words: int = Field(default=4, ge=0, le=128)
    entity_rank: PositiveInt = 128
    picture_rank: PositiveInt = 256
    name_weight: NonNegativeFloat = 2.0
    token_epochs: NonNegativeInt = 20
    shortcut: bool = True
    gate_scope: Literal["all", "text"] = "all"
    backbone_learning_rate: NonNegativeFloat = 1e-4

    def unread(self) -> dict[str, str]:
        is_low_rank = self.adapter not in ("full", "none")
        return unmet(
            ("adapter_rank adapter_alpha frobenius", is_low_rank, "an adapter such as lora"),
            ("pair_cue", self.cues, "cues above 0"),
            ("backbone_learning_rate", self.adapter == "full", "adapter=full"),
        )
