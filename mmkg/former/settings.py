"""A former's settings. `docs/settings.md` explains each."""

from dataclasses import dataclass

from mmkg.settings import Settings, setting

ADAPTERS = ("lora", "rslora", "dora", "qlora", "lora-fa", "full", "none")


@dataclass(frozen=True)
class FormerSettings(Settings):
    backbone: str = setting("mkgformer", choices=("mkgformer", "flava", "vilbert"))
    adapter: str = setting("lora", choices=ADAPTERS)
    adapter_rank: int = setting(8, least=1)
    adapter_alpha: int = setting(16, least=1)
    frobenius: float = 0.0
    cues: int = setting(1, below=9)
    prompt_words: int = setting(4, below=129)
    entity_rank: int = setting(48, least=1)
    backbone_learning_rate: float = 1e-4
