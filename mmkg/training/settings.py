"""The trainer's settings."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from mmkg.settings import Settings

# These say only when to stop or save, and where weights live, so a resumed run may change them.
STOPPING_KEYS = (
    *("epochs", "time_limit", "max_epochs", "max_steps", "patience", "checkpoint_seconds"),
    *("evaluated_facts", "check_memory", "shard"),
)


class TrainingSettings(Settings):
    """What the trainer reads. The manual's page of settings explains each."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: PositiveInt | None = None
    time_limit: NonNegativeFloat | None = None
    max_epochs: PositiveInt = 100
    max_steps: PositiveInt | None = None
    patience: PositiveInt = 5
    batch_size: PositiveInt = 512
    negatives: NonNegativeInt = 512
    neighbours: NonNegativeInt = 0
    loss: Literal["softmax", "binary"] = "softmax"
    table_optimizer: Literal["adagrad", "adam"] = "adagrad"
    warmup_steps: NonNegativeInt = 0
    learning_rate: NonNegativeFloat = 0.3
    dense_learning_rate: NonNegativeFloat = 0.001
    n3: NonNegativeFloat = 0.05
    relation_weight: NonNegativeFloat = 0.25
    false_weight: NonNegativeFloat = 0.25
    averaging: NonNegativeFloat = 8.0
    validation_facts: PositiveInt = 5000
    validation_steps: PositiveInt = 1000
    evaluated_facts: PositiveInt | None = None
    check_memory: bool = True
    shard: bool | None = None
    checkpoint_seconds: NonNegativeFloat = 20.0

    def within(self, share: float) -> "TrainingSettings":
        """With this `share` of the time limit."""
        return self.updated({"time_limit": self.time_limit and share * self.time_limit})
