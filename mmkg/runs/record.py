"""The typed content of `run.json`."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from mmkg import __version__
from mmkg.evaluation.breakdowns import Rows
from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.classification import FactCalibration
from mmkg.evaluation.figures import Figures
from mmkg.evaluation.reliability import Reliability
from mmkg.evaluation.significance import over_seeds
from mmkg.evaluation.truth import Truth
from mmkg.rerank.second_stage import SecondStageRecord
from mmkg.runs.settings import RunSettings
from mmkg.training.progress import HistoryEntry


@dataclass(frozen=True)
class Analysis:
    """What test facts tell beyond a run's figures."""

    ranked_facts: int
    test_facts: int
    figures: dict[str, Figures]
    by_relation: Rows
    by_degree: Rows
    by_modality: Rows
    reliability: Reliability
    has_directions: bool = False
    """Whether `figures` and `by_relation` give tails and heads apart. Earlier runs' do not."""


@dataclass(frozen=True)
class Seeds:
    """Several trainings that differ in their seed alone. `mean` and `std` are by split, as a
    record's `metrics` are. The standard deviation is the sample's."""

    seeds: list[int]
    mean: dict[str, Figures]
    std: dict[str, Figures]

    @classmethod
    def of(cls, seeds: Iterable[int], metrics: Sequence[Mapping[str, Any]]) -> "Seeds":
        splits = {
            split: [own[split] for own in metrics] for split, any_ in metrics[0].items() if any_
        }
        mean, std = (
            {split: Figures(over_seeds(own, how)) for split, own in splits.items()}
            for how in (statistics.fmean, statistics.stdev)
        )
        return cls(list(seeds), mean, std)


class RunRecord(BaseModel, defer_build=True):
    """What a run was made with, and what it measured.

    Attributes:
        model: A recipe's name, or "custom" for a user's module, whose class is `model_class`.
        loss_function: The name of a user's loss, which replaced the setting.
        history: An entry for each validation of the first stage, or of the former.
        calibration: By what a query asks for: "entities" and "relations", or "analogies".
        fact_calibration: For `Run.score`, if some validation facts were false.
        metrics: What `Run.evaluate` gave for "valid" and "test" at the end of the training.
        seeds: With `--seeds`, the figures over all of them. The run itself is the first's.
        final: Whether it is a last fit on all facts. `first_fit` is then what its report shows.
        truth: In such a run, what the first fit's held-out facts said about missing ones.
        first_added: The number of the first entity from `mmkg.add`.
        query_relations: How many the weights are for, after `mmkg.add`, which may empty some.
        blueprint: The shapes of a former's towers.
        links: In an analogy run, the record of its link predictor.
        mixer_inputs: In an analogy run, the columns of its mixers.
    """

    mmkg: str = __version__
    task: Literal["links", "analogies"] = "links"
    model: str
    model_class: str | None = None
    loss_function: str | None = None
    modalities: list[str]
    settings: RunSettings
    history: list[HistoryEntry]
    training_seconds: float
    second_stage: SecondStageRecord | None = None
    calibration: dict[str, Calibration] = {}
    fact_calibration: FactCalibration | None = None
    metrics: dict[str, Figures | None] = {}
    seeds: Seeds | None = None
    started_from: bool = False
    final: bool = False
    first_fit: Analysis | None = None
    truth: Truth | None = None
    first_added: int | None = None
    query_relations: int = 0
    blueprint: dict[str, Any] | None = None
    parameters: dict[str, int] | None = None
    links: "RunRecord | None" = None
    mixer_inputs: dict[str, list[str]] = {}
