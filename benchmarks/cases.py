"""Every training whose accuracy the manual reports."""

from dataclasses import dataclass, field, replace
from typing import Any

SEEDS = (0, 1, 2)
STRUCTURE_BASELINES = ("transe", "distmult", "complex", "rotate", "rgcn")
PICTURE_BASELINES = ("ikrl", "transae", "rsme")
WINDOWS = (1, 2, 3)


@dataclass(frozen=True)
class Case:
    data: str
    options: dict[str, Any] = field(default_factory=dict)
    shuffle_pictures: bool = False
    valid_from_train: bool = False
    """Leave the published validation file unread."""
    split: str | None = None
    """A folder within the data set whose train, valid and test files replace the usual ones."""
    first_stage_of: str | None = None
    """A case that differs in the second stage only. Its checkpoint is used, if it is there."""

    def changed(self, first_stage_of: str | None = None, **options: Any) -> "Case":
        return replace(self, options=self.options | options, first_stage_of=first_stage_of)


CASES = {
    "fb15k-237": Case("FB15k-237", {"modalities": "structure,text", "time_limit": 900}),
    "fb15k-237-numbers": Case("FB15k-237", {"time_limit": 900}),
    "fb15k-237-structure": Case("FB15k-237", {"modalities": "structure", "time_limit": 600}),
    "fb15k-237-mlsff": Case("FB15k-237", {"model": "mlsff", "epochs": 5}),
    "wn18": Case("WN18", {"time_limit": 300}),
    "wn18-mlsff": Case("WN18", {"model": "mlsff", "epochs": 4}),
    "wn18rr": Case("WN18RR", {"time_limit": 600}),
    "db15k": Case("DB15K", {"time_limit": 400}, valid_from_train=True),
    "umls": Case("UMLS"),
    "kanji": Case("kanji"),
    "kanji-five-minutes": Case("kanji", {"time_limit": 300}),
    "kanji-structure": Case("kanji", {"modalities": "structure"}),
    "kanji-shuffled-pictures": Case("kanji", shuffle_pictures=True),
    "kanji-unseen": Case("kanji", {"time_limit": 420}, split="unseen"),
    "kanji-unseen-shuffled-pictures": Case("kanji", {"time_limit": 420}, True, split="unseen"),
}
CASES["fb15k-237-no-direct"] = CASES["fb15k-237"].changed("fb15k-237", without="direct")

for model in STRUCTURE_BASELINES:
    limit = 400 if model == "rotate" else 200
    CASES[f"fb15k-237-{model}"] = Case("FB15k-237", {"model": model, "time_limit": limit})
    CASES[f"wn18-{model}"] = Case("WN18", {"model": model, "time_limit": 60})

for base in ("fb15k-237-mlsff", "wn18-mlsff"):
    CASES[f"{base}-no-windows"] = CASES[base].changed(base, rerank=False)

for seed in SEEDS:
    for model in ("complex", *PICTURE_BASELINES, "mlsff"):
        CASES[f"kanji-{model}-{seed}"] = Case("kanji", {"model": model, "seed": seed, "epochs": 3})
    base = f"kanji-mlsff-{seed}"
    whole = CASES[base]
    CASES[f"kanji-mlsff-no-windows-{seed}"] = whole.changed(base, rerank=False)
    CASES[f"kanji-mlsff-no-filter-{seed}"] = whole.changed(fusion="sum")
    CASES[f"kanji-mlsff-no-encoders-{seed}"] = whole.changed(
        pretrained_layers=False, fusion="product"
    )

# Three hops, since on two a window of 3 is one of 2.
for width in WINDOWS:
    base = "kanji-mlsff-0"
    CASES[f"kanji-mlsff-window-{width}"] = CASES[base].changed(base, window=width, hops=3)
