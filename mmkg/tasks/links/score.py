"""The score and the probability of given facts."""

import pandas as pd
import torch
from torch import Tensor

from mmkg.evaluation.calibration import Calibration
from mmkg.evaluation.classification import (
    LEAST_OF_EACH_LABEL,
    FactCalibration,
    FactScores,
    classification,
)
from mmkg.evaluation.ranks import Chunk, checked
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import Facts, among, as_queries
from mmkg.graph.weights import importance
from mmkg.rerank.kinds.scorer import log_probabilities
from mmkg.rerank.stages import Stages
from mmkg.runs.record import RunRecord
from mmkg.runtime.tensors import sampled
from mmkg.tasks.links.predict import ask_in_chunks, require_trained
from mmkg.tasks.links.wording import fact_table


def fact_scores(
    stages: Stages, calibration: Calibration, facts: Tensor, cross_validated: bool = False
) -> FactScores:
    """Each distinct query is scored once, for all of its answers."""
    queries, score = as_queries(facts), stages.scorer("entities", cross_validated)
    found = torch.zeros(2, len(queries), dtype=torch.float64)

    def fill_in(chunk: Chunk) -> None:
        given, rows, row = chunk
        scores = checked(score(*(part.to(stages.device) for part in given))).float().cpu()
        trained, answer = stages.context.trained().of(*given), queries[rows, 2]
        found[0, rows] = log_p = log_probabilities(scores, trained)[row, answer].double()
        answers = stages.context.trained().counts(*given)[row]
        found[1, rows] = calibration.of_log_probabilities(log_p, answers)

    ask_in_chunks(fill_in, queries[:, :2], stages, "entities")
    return FactScores(*found.view(2, 2, -1).mT)


def scored(stages: Stages, record: RunRecord, facts: Tensor) -> pd.DataFrame:
    """What training states is certain. No held-out fact or label is looked at."""
    require_trained(stages, facts[:, 1])
    data, scores = stages.data, fact_scores(stages, record.calibration["entities"], facts)
    is_true, is_false = (among(facts, own) for own in (data.train, data.false_in("train").triples))
    probability = _probability(scores, record, data).masked_fill(is_false, 0)
    of_tail, of_head = scores.probabilities.masked_fill(is_true[:, None], 0).T
    return fact_table(
        data.graph,
        facts,
        score=scores.score.numpy(),
        probability=probability.masked_fill(is_true, 1).numpy(),
        known=(is_true | is_false).numpy(),
        tail_probability=of_tail.numpy(),
        head_probability=of_head.numpy(),
    )


def fit_fact_calibration(
    stages: Stages, calibration: Calibration, most: int
) -> FactCalibration | None:
    """None unless the validation split has enough true and false facts."""
    if not (whole := _labelled(stages.data, "valid", None, LEAST_OF_EACH_LABEL)):
        return None
    # Each label is sampled apart, so that a rare one is there, and weighed back to its share.
    parts = [(own[: max(most // 2, 1)], len(own)) for own in (whole.true, whole.false)]
    weight = torch.cat([importance(own) * count / len(own) for own, count in parts])
    facts = Facts.cat([own for own, _ in parts])
    assert facts.label is not None
    scores = fact_scores(stages, calibration, facts.triples, cross_validated=True)
    return FactCalibration.fit(scores, facts.label, weight / weight.mean())


def classified(
    stages: Stages, record: RunRecord, split: str, most: int | None
) -> dict[str, float] | None:
    """None unless the `split` has true and false facts."""
    if not (facts := _labelled(stages.data, split, most and 2 * most, 1)):
        return None
    assert facts.label is not None
    scores = fact_scores(stages, record.calibration["entities"], facts.triples, split == "valid")
    return classification(_probability(scores, record, stages.data), facts.label)


def _probability(scores: FactScores, record: RunRecord, data: Dataset) -> Tensor:
    fitted = record.fact_calibration
    return fitted(scores) if fitted else scores.unlabelled(len(data.graph.entities))


def _labelled(data: Dataset, split: str, most: int | None, least: int) -> Facts | None:
    """The facts of a held-out `split` that nothing has learned from, under either label."""
    if split not in data.false:
        return None
    earlier = ("train", "valid")[: 1 + (split == "test")]
    learned = torch.cat([data.facts(own).triples for own in earlier])
    facts = data.facts(split)
    facts = sampled(facts[~among(facts.triples, learned)], most)
    return facts if min(len(facts.true), len(facts.false)) >= least else None
