"""The stages of a training, in order, each with its share of the time limit."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mmkg.evaluation.calibration import Calibration, Scored
from mmkg.evaluation.classification import FactCalibration
from mmkg.graph.answers import KnownAnswers
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import QUESTIONS
from mmkg.graph.knowledge_graph import with_facts
from mmkg.models.former_links import FormerLinks
from mmkg.models.former_tokens import fit_tokens
from mmkg.models.mlsff import pretrain_tokens
from mmkg.models.recipes import FORMER, find_recipe
from mmkg.rerank.fit import FoldTraining, fit_second_stage, refit_second_stage
from mmkg.rerank.settings import WITHOUT_FOLDS
from mmkg.rerank.stages import Stages
from mmkg.runs.checkpoints import Checkpoints
from mmkg.runs.folder import RunFolder
from mmkg.runs.record import RunRecord
from mmkg.runtime import processes
from mmkg.runtime.budget import Budget
from mmkg.runtime.compiled import working_time
from mmkg.runtime.console import name_of, note
from mmkg.runtime.device import reseed
from mmkg.runtime.tensors import sampled
from mmkg.tasks.links.analysis import analysis
from mmkg.tasks.links.complete import fit_truth, question_weights
from mmkg.tasks.links.score import fit_fact_calibration
from mmkg.tasks.links.warm_start import restore_features, take_over
from mmkg.tasks.plan import Plan
from mmkg.tasks.run import Run
from mmkg.training import LinkPredictor, TrainingSettings
from mmkg.training.links import fit_link_predictor
from mmkg.training.progress import HistoryEntry, Progress
from mmkg.training.validation import Validation

PRETRAINING_SHARE = 0.15
TOKEN_SHARE = 0.3
CALIBRATION_QUERIES = 4000
FINAL_SHARE = 0.5
# The last half of a training gains little, and validation facts correct the mixer for that.
FOLD_EPOCH_SHARE = 0.5
LEAST_VALIDATION_FACTS = 100
Stored = tuple[RunFolder | None, bool]
"""Where checkpoints go, and whether to resume from them."""


def fit(
    data: Dataset,
    plan: Plan,
    device: torch.device,
    stored: Stored,
    earlier: Run | None = None,
    stage: str = "",
) -> Run:
    """`earlier` is a run to go on from, and `stage` names the checkpoint."""
    if earlier:
        restore_features(data, earlier)
    checkpoints = plan.checkpoints(*stored, data, stage)
    own, share = plan.within(1 / (1 + plan.settings.rerank.required_folds)), plan.first_stage_share
    model, spent, history = fit_first_stage(data, own, device, checkpoints, earlier, share)
    fitted, budget = working_time(), Budget(plan.training.time_limit, spent)
    stages = Stages(data, model, plan.modalities, device, plan.training.relation_weight > 0)
    rerank, lender = plan.settings.rerank, None
    # After --final, for one, only a share of the new facts can be held out.
    is_short = len(data.held_out("valid")) < LEAST_VALIDATION_FACTS and not plan.evidence
    of_examples = {"mixer_facts": rerank.mixer_facts} | WITHOUT_FOLDS
    before = earlier and earlier.record.settings.rerank.updated(of_examples)
    if is_short and before == rerank:
        lender = earlier
        note("Too few facts are held out, so the earlier run's mixer and calibration stay.")
    # Seeded afresh, so that it makes no difference whether the first stage was resumed.
    reseed(plan.training.seed, device)
    if rerank.rerank and lender:
        refit_second_stage(stages, lender.stages, plan.training, budget)
    elif rerank.rerank:
        folds = _fold_training(stages, plan, history)
        fit_second_stage(stages, rerank, plan.training, budget.part(0.88), plan.evidence, folds)

    most = min(CALIBRATION_QUERIES, 2 * rerank.mixer_facts)

    def calibrated() -> dict[str, Calibration]:
        return {
            asked: Calibration.fit(_scored_validation(stages, asked, most, budget.part(0.5)))
            for asked in QUESTIONS
        }

    def of_facts() -> FactCalibration | None:
        return fit_fact_calibration(stages, calibration["entities"], most)

    calibration = lender.record.calibration if lender else stages.from_first(calibrated)
    lent = lender.record.fact_calibration if lender else None
    record = RunRecord(
        model=plan.name,
        model_class=name_of(plan.module and model.module),
        loss_function=name_of(plan.loss),
        modalities=plan.modalities,
        settings=plan.settings,
        blueprint=model.blueprint,
        history=history,
        started_from=earlier is not None,
        second_stage=stages.second_stage.record if stages.second_stage else None,
        calibration=calibration,
        fact_calibration=lent or stages.from_first(of_facts),
        training_seconds=spent + working_time() - fitted,
    )
    return Run(stages, record)


def fit_finally(first: Run, whole: Plan, stored: Stored, earlier: Run | None) -> Run:
    """The same settings on all supplied facts, for as many epochs as did best.

    The mixers, the calibration and the figures are the first fit's: they need held-out facts.
    """
    # Taken now: a module of the user's own cannot be built afresh, and goes on from its first fit.
    first_fit, calibration = analysis(first), first.record.calibration["entities"]
    truth = fit_truth(first.stages, calibration, question_weights(first.stages))
    stages, seconds = final_stages(first, whole, stored, earlier)
    record = first.record.model_copy(update={"final": True, "first_fit": first_fit, "truth": truth})
    record.settings = record.settings.updated({"time_limit": whole.training.time_limit})
    record.training_seconds += seconds
    return Run(stages, record)


def best_length(
    history: list[HistoryEntry], size: int, training: TrainingSettings, share: float = 1
) -> dict[str, Any]:
    """The settings that train on `size` examples for this `share` of the epochs that did best."""
    best = share * Progress(history=history).best_epoch
    steps = math.ceil(best * math.ceil(size / training.batch_size))
    return {"epochs": None, "max_epochs": math.ceil(best), "max_steps": steps}


def final_stages(
    first: Run, whole: Plan, stored: Stored, earlier: Run | None
) -> tuple[Stages, float]:
    """Those of `fit_finally`, and the seconds that they took."""
    device, data = first.stages.device, first.data.all_in_training()
    reseed(whole.training.seed, device)
    length = best_length(first.record.history, len(data.train), whole.training)
    plan, steps = whole.within(FINAL_SHARE).updated(length), length["max_steps"]
    share = min(plan.first_stage_share * len(data.train) / len(first.data.train), 0.98)
    checkpoints = plan.checkpoints(*stored, data, "final")
    model, spent, again = fit_first_stage(data, plan, device, checkpoints, earlier, share)
    if again[-1].step < steps:
        note(f"The time limit ended the final fit after {again[-1].step:,} of {steps:,} steps.")
    fitted, stages = working_time(), first.stages.on(data, model, None)
    if first.stages.second_stage:
        reseed(plan.training.seed, device)
        budget = Budget(plan.training.time_limit, spent)
        refit_second_stage(stages, first.stages, plan.training, budget)
    return stages, spent + working_time() - fitted


def fit_first_stage(
    data: Dataset,
    plan: Plan,
    device: torch.device,
    checkpoints: Checkpoints | None,
    earlier: Run | None,
    share: float,
) -> tuple[LinkPredictor, float, list[HistoryEntry]]:
    """The model, the seconds that it took, with those before a resumption, and its history."""
    started, model, shape = working_time(), plan.module, plan.settings.model
    if model is None:
        build = find_recipe(plan.name).build
        # The processes must fit the same whitening, whatever each has drawn before.
        torch.set_rng_state(processes.from_first(torch.get_rng_state))
        layout = shape or plan.settings.former
        model = build(data.graph, plan.modalities, layout, is_sharded=plan.is_sharded)
    if earlier:
        take_over(model, data, earlier)
    model, flat = model.to(device), data.graph.to_flat(plan.modalities).to(device)
    token_seconds = 0.0
    if isinstance(model, FormerLinks) and not plan.module:
        own = checkpoints and checkpoints.of_tokens()
        # Tokens that were trained before go on as much more gently as the rest does.
        rate = min(1, plan.training.learning_rate / FORMER["learning_rate"]) if earlier else 1
        token_seconds = fit_tokens(model, flat, plan.within(TOKEN_SHARE).training, own, rate)
        started = working_time()
        model.freeze_tokens()
    resumed = checkpoints is not None and checkpoints.restore_weights(model)
    # A checkpoint's seconds have the tokens' already.
    started -= token_seconds * (not resumed)
    if shape and not (resumed or earlier):
        pretrain_tokens(
            model, flat, plan.within(PRETRAINING_SHARE).training, shape.multimodal_steps
        )
    training = plan.within(share).training, Validation(data, plan.training.validation_facts, device)
    done = fit_link_predictor(
        *(model, flat, *training),
        loss=plan.loss,
        false=data.false_in("train"),
        callbacks=plan.callbacks,
        checkpoints=checkpoints,
        started=started,
    )
    return model, max(done.seconds, done.history[-1].seconds), done.history


def _fold_training(stages: Stages, plan: Plan, history: list[HistoryEntry]) -> FoldTraining:
    share = 1 if plan.settings.rerank.required_folds else FOLD_EPOCH_SHARE
    best = Progress(history=history).best_epoch

    def train(facts: Tensor, budget: Budget) -> Stages:
        data = replace(stages.data, graph=with_facts(stages.data.graph, facts))
        data.graph.least_query_relations = stages.data.graph.num_query_relations
        length = best_length(history, len(facts), plan.training, share)
        own = replace(plan, callbacks=()).updated(length | {"time_limit": budget.seconds_left()})
        model, _, _ = fit_first_stage(data, own, stages.device, None, None, own.first_stage_share)
        return stages.on(data, model, None)

    return FoldTraining(train, share * history[-1].seconds * best / (history[-1].epoch or 1))


def _scored_validation(stages: Stages, asked: str, most: int, budget: Budget) -> Iterator[Scored]:
    data, ask, score = stages.data, QUESTIONS[asked], stages.scorer(asked, cross_validated=True)
    if len(valid := data.of_trained_relations(data.held_out("valid"))):
        trained, held_out = stages.context.trained(asked), KnownAnswers(valid, ask=ask)
        queries = sampled(ask(valid)[:, :2].unique(dim=0), most)
        for chunk in stages.in_chunks(queries, budget):
            scores = score(*chunk.T.contiguous().to(stages.device)).cpu()
            yield scores, trained.of(*chunk.T), held_out.of(*chunk.T)
