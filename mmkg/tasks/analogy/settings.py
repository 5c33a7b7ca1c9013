"""The settings of analogy training. `docs/settings.md` explains each."""

from dataclasses import dataclass

from mmkg.settings import Settings, setting


@dataclass(frozen=True)
class AnalogySettings(Settings):
    pretraining_steps: int | None = None
    relaxation: float = 0.43
    anonymity: float = setting(0.1, below=1)
    held_out_questions: int = setting(1500, least=1)
