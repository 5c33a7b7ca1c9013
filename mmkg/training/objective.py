"""The training loss."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmkg.training.batches import Batch
from mmkg.training.settings import TrainingSettings

LABEL_SMOOTHING = 0.1


def batch_loss(model: Any, batch: Batch, settings: TrainingSettings) -> Tensor:
    """CE(answer | entity, relation) + w CE(relation | entity, answer) + lambda N3.

    The last two terms apply to models that have `score_relations` and `penalty`.
    """
    x = model.embed(batch.graph)
    extra = model.extra_loss(batch.graph, x) if hasattr(model, "extra_loss") else 0
    x = x if batch.kept_rows is None else x[: batch.kept_rows]
    loss = _answer_loss(model, x, batch) + extra

    if settings.relation_weight and hasattr(model, "score_relations"):
        relation_scores = model.score_relations(x, batch.entity, batch.answer)
        if relation_scores is not None:
            loss = loss + settings.relation_weight * F.cross_entropy(
                relation_scores, batch.relation
            )
    if settings.n3 and hasattr(model, "penalty"):
        loss = loss + settings.n3 * model.penalty(x, batch.entity, batch.relation, batch.answer)
    return loss


def _answer_loss(model: Any, x: Tensor, batch: Batch) -> Tensor:
    asked = x, batch.entity, batch.relation
    if hasattr(model, "training_scores"):
        views = model.training_scores(*asked, batch.candidates)
        return torch.stack([_misfit(scores, batch) for scores in views]).mean()
    is_plain = batch.labels is None and batch.candidates is None
    # The blocked loss is made for a CPU's cache, and for float32.
    suits = x.is_cpu and not torch.is_autocast_enabled("cpu")
    if is_plain and suits and hasattr(model, "softmax_loss"):
        loss = model.softmax_loss(*asked, batch.answer_column, batch.correction)
        if loss is not None:
            return loss
    return _misfit(model.score(*asked, batch.candidates), batch)


def _misfit(scores: Tensor, batch: Batch) -> Tensor:
    scores = scores.to(batch.correction.dtype)
    if batch.labels is None:
        return sampled_cross_entropy(scores, batch.answer_column, batch.correction)
    smoothed = (1 - LABEL_SMOOTHING) * batch.labels + LABEL_SMOOTHING / scores.size(1)
    return F.binary_cross_entropy_with_logits(scores, smoothed, reduction="sum") / len(scores)


def sampled_cross_entropy(scores: Tensor, answer: Tensor, correction: Tensor) -> Tensor:
    """Softmax cross-entropy in which a wrong candidate stands for exp(correction) like it.

    With correction = -log(chance to be drawn), the sum over the sample estimates the sum over all
    entities without bias. The answer is always present, so it stands for itself alone.
    """
    return _CorrectedCrossEntropy.apply(scores, answer.unsqueeze(1), correction)


class _CorrectedCrossEntropy(torch.autograd.Function):
    """Works in place, as the score matrix is by far the largest tensor of a step."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, answer: Tensor, correction: Tensor) -> Tensor:
        target = scores.gather(1, answer)
        weights = (scores + correction).scatter_(1, answer, target)
        peak = weights.amax(1, keepdim=True)
        # Far below the peak, exp gives denormal numbers, on which CPUs are a hundred times slower.
        total = weights.sub_(peak).clamp_(min=-40).exp_().sum(1, keepdim=True)
        ctx.save_for_backward(weights.scatter_add_(1, answer, -total), total)
        return (total.log() + peak - target).mean()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        residuals, total = ctx.saved_tensors
        return residuals * (grad / len(total) / total), None, None
