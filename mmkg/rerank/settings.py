"""The second stage's settings."""

from typing import Literal

from pydantic import Field, PositiveInt, field_validator

from mmkg.errors import InputError, did_you_mean
from mmkg.paths.index import MOST_HOPS
from mmkg.settings import Settings, unmet

QUICK_EVIDENCE = "features,rules,lstm,paths,direct,peers,likeness,words,counts,ridge,types,false"
KINDS = (*QUICK_EVIDENCE.split(","), "profile", "numbers", "walks")
TRAINING_FOLDS = 10
WITHOUT_FOLDS = {"mixer_folds": 0, "mixer_validation": True}


class RerankSettings(Settings):
    """What the second stage reads. The manual's page of settings explains each."""

    rerank: bool = False
    shortlist: int = Field(default=128, ge=1, le=4096)
    shortlist_growth: int = Field(default=1, ge=1, le=32)
    hops: int | None = Field(default=None, ge=1, le=MOST_HOPS)
    window: int = Field(default=2, ge=1, le=3)
    evidence: str = ",".join(KINDS)
    without: str = ""
    mixer: Literal["auto", "network", "linear", "prior", "none"] = "auto"
    mixer_facts: PositiveInt = 20_000
    mixer_folds: int = Field(default=0, ge=0, le=TRAINING_FOLDS)
    mixer_validation: bool = True
    lstm_width: PositiveInt = 64
    lstm_steps: PositiveInt = 600
    path_vector: bool = False
    ridge_neighbours: int = Field(default=64, ge=0, le=512)
    feature_width: PositiveInt = 384
    feature_steps: PositiveInt = 1200

    @field_validator("evidence", "without")
    @classmethod
    def _known_kinds(cls, text: str) -> str:
        for kind in _listed(text):
            if kind not in KINDS:
                hint = did_you_mean(kind, KINDS) or f" The kinds are: {', '.join(KINDS)}."
                raise InputError(f"There is no kind of evidence {kind!r}.{hint}")
        return text

    @property
    def kinds(self) -> set[str]:
        """mmkg's kinds of evidence that the mixer gets."""
        return _listed(self.evidence) - _listed(self.without)

    @property
    def required_folds(self) -> int:
        """Those that no time limit may cut, as the mixer has nothing else to learn from."""
        return 0 if self.mixer_validation else self.folds

    @property
    def folds(self) -> int:
        """The most folds of the training facts that the mixer learns from."""
        return self.mixer_folds * (self.rerank and self.mixer not in ("prior", "none"))

    def unread(self) -> dict[str, str]:
        # The calibration takes its number of queries from mixer_facts too.
        others = " ".join(type(self).model_fields.keys() - {"rerank", "mixer_facts"})
        return unmet(
            ("window lstm_width lstm_steps path_vector", "lstm" in self.kinds, "the evidence lstm"),
            ("feature_width feature_steps", "features" in self.kinds, "the evidence features"),
            ("ridge_neighbours", "ridge" in self.kinds, "the evidence ridge"),
            ("mixer_folds", self.mixer not in ("prior", "none"), "a mixer that is fitted"),
            ("mixer_validation", self.folds, "mixer_folds above 0"),
            (others, self.rerank, "a second stage (rerank=true)"),
        )


def _listed(text: str) -> set[str]:
    return set(text.lower().replace(",", " ").split())
