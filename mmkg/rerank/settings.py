"""The second stage's settings. `docs/settings.md` explains each."""

from dataclasses import dataclass

from mmkg.errors import InputError, did_you_mean
from mmkg.settings import Settings, setting

KINDS = ("features", "rules", "lstm", "paths", "direct", "peers", "likeness", "words", "counts")


@dataclass(frozen=True)
class RerankSettings(Settings):
    rerank: bool = False
    shortlist: int = setting(128, least=1, below=4097)
    hops: int | None = setting(None, least=1, below=4)
    window: int = setting(2, least=1, below=4)
    evidence: str = ",".join(KINDS)
    without: str = ""
    mixer: str = setting("auto", choices=("auto", "network", "linear", "prior", "none"))
    mixer_facts: int = setting(20_000, least=1)
    lstm_width: int = setting(64, least=1)
    feature_width: int = setting(384, least=1)
    feature_steps: int = setting(1200, least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind in _listed(self.evidence) + _listed(self.without):
            if kind not in KINDS:
                hint = did_you_mean(kind, KINDS) or f" The kinds are: {', '.join(KINDS)}."
                raise InputError(f"There is no kind of evidence {kind!r}.{hint}")

    @property
    def kinds(self) -> tuple[str, ...]:
        wanted = set(_listed(self.evidence)) - set(_listed(self.without))
        return tuple(kind for kind in KINDS if kind in wanted)


def _listed(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()
