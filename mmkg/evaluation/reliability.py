"""Whether probabilities come true as often as they say."""

from typing import Any

import torch
from torch import Tensor

from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.ranks import ScoreAll, checked, chunk_size
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import as_queries

TOP = 10
BINS = 10


def reliability(
    score_all: ScoreAll,
    calibration: Calibration,
    data: Dataset,
    most_questions: int | None = None,
    device: torch.device | str = "cpu",
) -> dict[str, Any]:
    """For the top ten suggestions to each test question, as a user who has the training and
    validation facts sees them. A suggestion comes true if it is a test fact."""
    test = data.of_trained_relations(data.held_out("test"))
    questions = as_queries(test)[:, :2].unique(dim=0)
    order = torch.randperm(len(questions), generator=torch.Generator().manual_seed(0))
    trained, right = KnownAnswers(data.train), KnownAnswers(test)
    hidden = KnownAnswers(torch.cat([data.train, data.valid, data.refuted]))
    parts = [(torch.zeros(0, dtype=torch.float64),) * 2]
    step = chunk_size(len(data.graph.entities))
    for chunk in questions[order[:most_questions]].split(step) if len(test) else ():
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
    return {
        "suggestions": len(said),
        "error": calibration_error(said, came),
        "suggestions_above_half": int(sure.sum()),
        "error_above_half": calibration_error(said[sure], came[sure]),
        "bins": _bins(said, came),
    }


def calibration_error(said: Tensor, came: Tensor) -> float | None:
    """The expected calibration error, over ten bins of equal width."""
    gaps = [own["count"] * abs(own["said"] - own["came"]) for own in _bins(said, came)]
    return sum(gaps) / len(said) if gaps else None


def _bins(said: Tensor, came: Tensor) -> list[dict[str, float]]:
    place = (said * BINS).long().clamp(max=BINS - 1)
    return [
        {"said": said[own].mean().item(), "came": came[own].mean().item(), "count": int(own.sum())}
        for own in (place == at for at in place.unique())
    ]
