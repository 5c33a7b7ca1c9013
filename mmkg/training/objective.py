"""The training loss."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmkg.nn.losses import sampled_cross_entropy
from mmkg.training.batches import Batch
from mmkg.training.link_predictor import LinkPredictor, as_link_predictor
from mmkg.training.settings import TrainingSettings

LABEL_SMOOTHING = 0.1
Loss = Callable[[Tensor, Tensor], Tensor]
"""Logits `[Q, C]` and the answers' columns `[Q]` to a scalar."""


def batch_loss(
    model: nn.Module, batch: Batch, settings: TrainingSettings, loss: Loss | None = None
) -> Tensor:
    """loss(answer | entity, relation) + w CE(relation | entity, answer) + lambda penalty, and
    `false_weight` times the loss of any false facts."""
    model = as_link_predictor(model)
    x = model.embed(batch.graph)
    extra = model.extra_loss(batch.graph, x)
    x = x if batch.kept_rows is None else x[: batch.kept_rows]
    total = _answer_loss(model, x, batch, loss) + extra

    if batch.false:
        total = total + settings.false_weight * _false_loss(model, x, batch)
    if settings.relation_weight:
        logits = model.score_relations(x, batch.entity, batch.answer)
        if logits is not None:
            total = total + settings.relation_weight * F.cross_entropy(logits, batch.relation)
    if settings.n3:
        total = total + settings.n3 * model.penalty(x, batch.entity, batch.relation, batch.answer)
    return total


def _answer_loss(model: LinkPredictor, x: Tensor, batch: Batch, loss: Loss | None) -> Tensor:
    queries = x, batch.entity, batch.relation
    if views := model.training_scores(*queries, batch.candidates):
        return torch.stack([_loss_of(logits, batch, loss) for logits in views]).mean()
    is_plain = loss is None and batch.labels is None and batch.candidates is None
    # The blocked loss is made for a CPU's cache, and for float32.
    if is_plain and x.is_cpu and not torch.is_autocast_enabled("cpu"):
        blocked = model.softmax_loss(*queries, batch.answer_column, batch.correction)
        if blocked is not None:
            return blocked
    return _loss_of(model.score(*queries, batch.candidates), batch, loss)


def _false_loss(model: LinkPredictor, x: Tensor, batch: Batch) -> Tensor:
    """softplus(log(N p)) for a false answer's probability p among N entities. It is pushed below an
    entity drawn at random, where the softmax would leave it at a few percent."""
    assert batch.false
    entity, relation, column = batch.false
    logits = model.score(x, entity, relation, batch.candidates).to(batch.correction.dtype)
    usual = (logits + batch.correction).logsumexp(1) - batch.correction.logsumexp(0)
    return F.softplus(logits.gather(1, column[:, None])[:, 0] - usual).mean()


def _loss_of(logits: Tensor, batch: Batch, loss: Loss | None) -> Tensor:
    logits, target = logits.to(batch.correction.dtype), batch.answer_column
    if loss is not None:
        shift = batch.correction.expand_as(logits).scatter(1, target.unsqueeze(1), 0)
        return loss(logits + shift, target)
    if batch.labels is None:
        return sampled_cross_entropy(logits, target, batch.correction)
    smoothed = (1 - LABEL_SMOOTHING) * batch.labels + LABEL_SMOOTHING / logits.size(1)
    return F.binary_cross_entropy_with_logits(logits, smoothed, reduction="sum") / len(logits)
