"""Whether probabilities come true as often as they say."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.ranks import ScoreAll, checked, chunk_size
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import as_queries
from mmkg.runtime.tensors import sampled

TOP = 10
BINS = 10


@dataclass(frozen=True)
class Bin:
    """Of `count` suggestions, the mean probability `said` and the share that `came` true."""

    said: float
    came: float
    count: int


@dataclass(frozen=True)
class Reliability:
    """Expected calibration errors, over ten `bins` of equal width."""

    suggestions: int
    error: float | None
    suggestions_above_half: int
    error_above_half: float | None
    bins: list[Bin]


def reliability(
    score_all: ScoreAll,
    calibration: Calibration,
    data: Dataset,
    most_questions: int | None = None,
    device: torch.device | str = "cpu",
) -> Reliability:
    """For the top ten suggestions to each test question, as a user who has the training and
    validation facts sees them. A suggestion comes true if it is a test fact."""
    test = data.of_trained_relations(data.held_out("test"))
    queries = sampled(as_queries(test)[:, :2].unique(dim=0), most_questions)
    trained, right = KnownAnswers(data.train), KnownAnswers(test)
    hidden = KnownAnswers(torch.cat([data.train, data.valid, data.refuted]))
    parts = [(torch.zeros(0, dtype=torch.float64),) * 2]
    step = chunk_size(len(data.graph.entities))
    for chunk in queries.split(step) if len(test) else ():
        asked = chunk.T.contiguous().unbind()
        scores = checked(score_all(*(part.to(device) for part in asked))).cpu()
        shown = scores.index_put(hidden.of(*asked), scores.new_tensor(-torch.inf))
        shown[:, data.graph.entities.is_blank] = -torch.inf
        top, columns = shown.topk(min(TOP, shown.size(1)))
        said = calibration.probabilities(scores, trained.of(*asked), columns)
        came = torch.zeros_like(scores).index_put_(right.of(*asked), scores.new_ones(()))
        parts.append((said[top.isfinite()], came.gather(1, columns)[top.isfinite()].double()))
    said, came = map(torch.cat, zip(*parts, strict=True))
    sure = said > 0.5
    above_half = int(sure.sum()), calibration_error(said[sure], came[sure])
    return Reliability(len(said), calibration_error(said, came), *above_half, _bins(said, came))


def calibration_error(said: Tensor, came: Tensor) -> float | None:
    gaps = [own.count * abs(own.said - own.came) for own in _bins(said, came)]
    return sum(gaps) / len(said) if gaps else None


def _bins(said: Tensor, came: Tensor) -> list[Bin]:
    place = (said * BINS).long().clamp(max=BINS - 1)
    masks = (place == at for at in place.unique())
    return [Bin(said[own].mean().item(), came[own].mean().item(), int(own.sum())) for own in masks]
