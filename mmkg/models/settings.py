"""The settings of mmkg's own link predictors."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from mmkg.settings import Settings, unmet

Chance = Annotated[float, Field(ge=0, lt=1)]
DISTANCES = ("transe", "rotate")


class ModelSettings(Settings):
    """What the recipes' models read. The manual's page of settings explains each."""

    scorer: Literal["complex", "distmult", "transe", "rotate", "conv"] = "complex"
    rank: PositiveInt = 128
    graph_layers: NonNegativeInt = 0
    graph_layer: Literal["rgcn", "wgcn", "sacn"] = "wgcn"
    bases: PositiveInt = 4
    filters: PositiveInt = 32
    dropout: Chance = 0.1
    feature_rank: PositiveInt = 512
    feature_dropout: Chance = 0.0
    structure_dropout: Chance = 0.9
    multimodal_layers: NonNegativeInt = 3
    multimodal_steps: NonNegativeInt = 400
    fusion: Literal["gate", "sum", "product"] = "gate"
    relation_text: bool = False
    picture_weight: NonNegativeFloat = 0.5

    @property
    def channels(self) -> int:
        """The width of an entity's vector. A complex number takes two channels."""
        return self.rank * (2 if self.scorer in ("complex", "rotate") else 1)

    def unread(self) -> dict[str, str]:
        layers = self.graph_layers
        return unmet(
            ("graph_layer neighbours", layers, "graph_layers above 0"),
            ("bases", layers and self.graph_layer == "rgcn", "graph layers of the kind rgcn"),
            ("filters relation_text", self.scorer == "conv", "scorer=conv"),
            ("relation_weight", self.scorer not in DISTANCES, "another scorer"),
        )
