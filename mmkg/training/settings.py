"""The trainer's settings. `docs/settings.md` explains each."""

from dataclasses import dataclass

from mmkg.settings import Settings, setting

# These say only when to stop or save, so a resumed run may change them.
STOPPING_KEYS = (
    *("epochs", "time_limit", "max_epochs", "max_steps", "patience", "checkpoint_seconds"),
    "evaluated_facts",
    "check_memory",
)


@dataclass(frozen=True)
class TrainingSettings(Settings):
    seed: int = setting(0, below=2**32)
    epochs: int | None = setting(None, least=1)
    time_limit: float | None = None
    max_epochs: int = setting(100, least=1)
    max_steps: int | None = setting(None, least=1)
    patience: int = setting(5, least=1)
    batch_size: int = setting(512, least=1)
    negatives: int = 512
    neighbours: int = 0
    loss: str = setting("softmax", choices=("softmax", "binary"))
    table_optimizer: str = setting("adagrad", choices=("adagrad", "adam"))
    warmup_steps: int = 0
    learning_rate: float = 0.3
    dense_learning_rate: float = 0.001
    n3: float = 0.05
    relation_weight: float = 0.25
    averaging: float = 8
    validation_facts: int = setting(5000, least=1)
    validation_steps: int = setting(1000, least=1)
    evaluated_facts: int | None = setting(None, least=1)
    check_memory: bool = True
    checkpoint_seconds: float = 20
