"""The stages of a training, in order, each with its share of the time limit."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from mmkg import __version__
from mmkg.evaluation.calibration import Calibration
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import QUESTIONS
from mmkg.models.mlsff import pretrain_tokens
from mmkg.models.recipes import find_recipe
from mmkg.rerank.fit import fit_second_stage, refit_second_stage
from mmkg.rerank.second_stage import SecondStage
from mmkg.rerank.settings import RerankSettings
from mmkg.rerank.stages import Stages
from mmkg.runs.checkpoints import Checkpoints
from mmkg.runtime import processes
from mmkg.runtime.budget import Budget
from mmkg.runtime.compiled import working_time
from mmkg.runtime.console import note
from mmkg.runtime.device import reseed
from mmkg.tasks.links.analysis import analysis
from mmkg.tasks.links.warm_start import restore_features, take_over
from mmkg.tasks.plan import Plan
from mmkg.tasks.run import Run
from mmkg.training.link_predictor import as_link_predictor
from mmkg.training.links import fit_link_predictor
from mmkg.training.progress import Progress
from mmkg.training.validation import Validation

PRETRAINING_SHARE = 0.15
CALIBRATION_QUESTIONS = 4000
FINAL_SHARE = 0.5
LEAST_VALIDATION_FACTS = 100


def fit(
    data: Dataset,
    plan: Plan,
    given: str | nn.Module,
    device: torch.device,
    checkpoints: Checkpoints | None,
    earlier: Run | None = None,
) -> Run:
    """`earlier` is a run to go on from."""
    if earlier:
        restore_features(data, earlier, plan.encoders)
    limit = plan.training.time_limit
    model, spent, history = _fit_first_stage(
        data, plan, given, device, checkpoints, earlier, plan.first_stage_share
    )
    fitted = working_time()
    budget = Budget(None if limit is None else limit - spent)

    stages = Stages(data, model, plan.modalities, device, plan.training.relation_weight > 0)
    lender = None
    # After --final, for one, only a share of the new facts can be held out.
    is_short = len(data.held_out("valid")) < LEAST_VALIDATION_FACTS
    if earlier and is_short and bool(earlier.stages.second) == plan.rerank.rerank:
        lender = earlier
        note("Too few facts are held out, so the earlier run's mixer and calibration stay.")
    if plan.rerank.rerank:
        # Seeded afresh, so that it makes no difference whether the first stage was resumed.
        reseed(plan.training.seed, device)
        if lender:
            plan = dataclasses.replace(
                plan, rerank=RerankSettings().updated(lender.record["settings"])
            )
            refit_second_stage(stages, lender.stages, plan.training, budget)
        else:
            fit_second_stage(stages, plan.rerank, plan.training, budget.part(0.88))
        if processes.count() > 1:
            stages = _with_the_firsts_second_stage(stages)
    most = min(CALIBRATION_QUESTIONS, 2 * plan.rerank.mixer_facts)
    calibrations = (
        lender.record["calibration"]
        if lender
        else processes.from_first(
            lambda: {
                asked: _calibrate(stages, asked, most, budget.part(0.5)) for asked in QUESTIONS
            }
        )
    )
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


def fit_finally(
    first: Run, plan: Plan, checkpoints: Callable[..., Checkpoints] | None, earlier: Run | None
) -> Run:
    """The same settings on all supplied facts, for as many epochs as did best.

    The mixers, the calibration and the figures are the first fit's: they need held-out facts.
    """
    old, device, history = first.data, first.stages.device, first.record["history"]
    data = old.all_in_training()
    best = Progress(history=history).best_epoch
    steps = math.ceil(best * math.ceil(len(data.train) / plan.training.batch_size))
    length = {"epochs": None, "max_epochs": math.ceil(best), "max_steps": steps}
    plan = dataclasses.replace(plan, training=plan.training.updated(length))
    stored = checkpoints and checkpoints(data, plan)
    # A module of the user's own cannot be built afresh, so it goes on from its first fit.
    share = min(plan.first_stage_share * len(data.train) / len(old.train), 0.98)
    model, spent, again = _fit_first_stage(data, plan, first.model, device, stored, earlier, share)
    if again[-1]["step"] < steps:
        note(f"The time limit ended the final fit after {again[-1]['step']:,} of {steps:,} steps.")
    fitted, limit = working_time(), plan.training.time_limit
    stages = first.stages.on(data, model, None)
    if first.stages.second:
        reseed(plan.training.seed, device)
        budget = Budget(None if limit is None else limit - spent)
        refit_second_stage(stages, first.stages, plan.training, budget)
    seconds = first.record["training_seconds"] + spent + working_time() - fitted
    return Run(
        stages,
        first.record | {"final": True, "first_fit": analysis(first), "training_seconds": seconds},
    )


def _fit_first_stage(
    data: Dataset,
    plan: Plan,
    given: str | nn.Module,
    device: torch.device,
    checkpoints: Checkpoints | None,
    earlier: Run | None,
    share: float,
) -> tuple[nn.Module, float, list[dict[str, Any]]]:
    """The model, the seconds that it took, with those before a resumption, and its history."""
    started, model = working_time(), given
    if plan.model:
        model = find_recipe(plan.name).build(data.graph, plan.modalities, plan.model)
    model = as_link_predictor(model)
    if earlier:
        take_over(model, data, earlier)
    model, graph = model.to(device), data.graph.to_flat(plan.modalities).to(device)
    validation = Validation(data, plan.training.validation_facts, device)
    resumed = checkpoints is not None and checkpoints.restore_weights(model)
    if plan.model and not (resumed or earlier):
        settings = plan.training_within(PRETRAINING_SHARE)
        pretrain_tokens(model, graph, settings, plan.model.multimodal_steps)
    settings = plan.training_within(share)
    progress = fit_link_predictor(
        model, graph, settings, validation, checkpoints=checkpoints, started=started
    )
    return model, max(progress.seconds, progress.history[-1]["seconds"]), progress.history


def _with_the_firsts_second_stage(stages: Stages) -> Stages:
    own, data = stages.second, stages.data
    assert own
    stored = processes.from_first(own.pack)
    second = SecondStage.unpack(data.graph, stages.modalities, own.settings, *stored)
    return stages.on(data, stages.model, second)


def _calibrate(stages: Stages, asked: str, most: int, budget: Budget) -> dict[str, float]:
    calibration = Calibration.fit(
        stages.scorer(asked, cross_validated=True),
        stages.data,
        QUESTIONS[asked],
        most,
        device=stages.device,
        in_time=budget.in_time,
    )
    return dataclasses.asdict(calibration)
