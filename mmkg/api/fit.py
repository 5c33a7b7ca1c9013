"""The stages of a training, in order, each with its share of the time limit."""

import dataclasses
from typing import Any

import torch
from torch import nn

from mmkg import __version__
from mmkg.api.plan import Plan
from mmkg.api.run import Run
from mmkg.compiled import working_time
from mmkg.evaluation.calibration import Calibration
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import QUESTIONS
from mmkg.graph.mkg import flatten
from mmkg.models.mlsff import pretrain_tokens
from mmkg.models.recipes import find_recipe
from mmkg.rerank.fit import fit_second_stage
from mmkg.rerank.stages import Stages
from mmkg.training.budget import Budget
from mmkg.training.checkpoints import Checkpoints
from mmkg.training.protocol import prepared
from mmkg.training.task import LinkTask
from mmkg.training.trainer import Trainer
from mmkg.training.validation import Validation

PRETRAINING_SHARE = 0.15


def fit(
    data: Dataset,
    plan: Plan,
    given: str | nn.Module,
    device: torch.device,
    checkpoints: Checkpoints | None,
) -> Run:
    started, limit = working_time(), plan.training.time_limit
    model, spent, history = _fit_first_stage(data, plan, given, device, checkpoints, started)
    fitted = working_time()
    budget = Budget(None if limit is None else limit - spent)

    stages = Stages(data, model, plan.modalities, device, plan.training.relation_weight > 0)
    if plan.rerank.rerank:
        # Seeded afresh, so that it makes no difference whether the first stage was resumed.
        torch.manual_seed(plan.training.seed)
        fit_second_stage(stages, plan.rerank, plan.training, budget.part(0.88))
    calibrations = {
        "entities": _calibrate(stages, "entities", budget.part(0.5)),
        "relations": _calibrate(stages, "relations", budget.part(0.5)),
    }
    record = {
        "mmkg": __version__,
        "model": plan.name,
        "modalities": plan.modalities,
        "settings": plan.settings(),
        "blueprint": getattr(model, "blueprint", None) if plan.model else None,
        "history": history,
        "second_stage": stages.second and stages.second.pack()[0],
        "calibration": calibrations,
        "training_seconds": spent + working_time() - fitted,
    }
    return Run(stages, record)


def _fit_first_stage(
    data: Dataset,
    plan: Plan,
    given: str | nn.Module,
    device: torch.device,
    checkpoints: Checkpoints | None,
    started: float,
) -> tuple[nn.Module, float, list[dict[str, Any]]]:
    """The model, the seconds that it took, with those before a resumption, and its history."""
    model = given
    if plan.model:
        model = find_recipe(plan.name).build(data.graph, plan.modalities, plan.model)
    assert isinstance(model, nn.Module)
    model, graph = model.to(device), flatten(data.graph, plan.modalities).to(device)
    validation = Validation(data, plan.training.validation_facts, device)
    resumed = checkpoints is not None and checkpoints.restore_weights(model)
    if plan.model and not resumed:
        settings = plan.training_within(PRETRAINING_SHARE)
        pretrain_tokens(model, graph, validation, settings, plan.model.multimodal_steps)
    settings = plan.training_within(plan.first_stage_share)
    task = LinkTask(model, prepared(model, graph), validation, settings)
    progress = Trainer(model, task, settings, checkpoints).fit(started)
    return model, max(progress.seconds, progress.history[-1]["seconds"]), progress.history


def _calibrate(stages: Stages, asked: str, budget: Budget) -> dict[str, float]:
    calibration = Calibration.fit(
        stages.scorer(asked, cross_validated=True),
        stages.data,
        QUESTIONS[asked],
        device=stages.device,
        in_time=budget.in_time,
    )
    return dataclasses.asdict(calibration)
