"""The stages of an analogy training, in order, each with its share of the time limit."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from mmkg.errors import InputError
from mmkg.evaluation.calibration import Calibration, Scored
from mmkg.graph.dataset import Dataset
from mmkg.graph.modalities import ENTITY, available_modalities
from mmkg.io.folder import find_mars
from mmkg.io.options import ReadOptions
from mmkg.models.former_links import FormerLinks
from mmkg.runs.names import FINAL_STAGES
from mmkg.runs.record import RunRecord
from mmkg.runs.settings import AnalogySettings
from mmkg.runtime.budget import Budget
from mmkg.runtime.compiled import working_time
from mmkg.runtime.console import note
from mmkg.runtime.device import reseed
from mmkg.runtime.tensors import prefixed, sampled
from mmkg.tasks.analogy.mars import read_mars
from mmkg.tasks.analogy.mart import AnalogyTask, pretrain
from mmkg.tasks.analogy.mixing import fit_mixers
from mmkg.tasks.analogy.names import name_features
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.analogy.solver import Solver, candidate_nodes, flat_graph
from mmkg.tasks.data import Loadable, as_dataset
from mmkg.tasks.inspection import short_form
from mmkg.tasks.links.fit import FINAL_SHARE, Stored, best_length, final_stages, fit
from mmkg.tasks.plan import LINK_PREFIX, Plan
from mmkg.tasks.run import Run
from mmkg.training.link_predictor import prepared
from mmkg.training.progress import HistoryEntry
from mmkg.training.trainer import Trainer

# Of the time limit: pre-training, analogies, the link predictor. The mixers have the rest.
SHARES = {"default": (0.2, 0.15, 0.45), "r-mkg": (0.3, 0.7, 0.0)}
# Without validation facts nothing would stop the link predictor's training early.
UNVALIDATED_LINKS = {"max_epochs": 12, "feature_steps": 400}
CALIBRATION_QUESTIONS = 384


def read_analogies(
    data: Loadable, options: dict[str, Any], changes: Mapping[str, Any]
) -> Analogies:
    """MARS's own questions, or those drawn from a graph. Says what it has found."""
    if isinstance(data, str | os.PathLike) and (mars := find_mars(Path(os.path.expanduser(data)))):
        analogies = Analogies.of_mars(read_mars(mars, ReadOptions(**options)))
        # MARS holds out questions, not facts, so the audit of the facts' splits does not apply.
        lines = [short_form(analogies.data)[0], *(f"Warning: {w}" for w in analogies.data.warnings)]
    else:
        dataset = as_dataset(data, **options)
        if "text" not in available_modalities(dataset.graph):
            # Where nothing else names the entities, their ids are the words that users will type.
            dataset = replace(dataset, graph=copy.copy(dataset.graph))
            dataset.graph[ENTITY].texts = list(dataset.graph.entities.names)
        most = AnalogySettings().updated(changes).held_out_questions
        analogies, lines = Analogies.drawn_from(dataset, most), short_form(dataset)
    counts = ", ".join(f"{len(own):,} {split}" for split, own in analogies.questions.items())
    for line in (*lines, f"Questions: {counts}."):
        note(line)
    return analogies


def link_plan(data: Dataset, plan: Plan, changes: Mapping[str, Any]) -> Plan | None:
    """For the default model's link predictor, which takes the `changes` with `LINK_PREFIX`."""
    if plan.name != "default":
        return None
    own = {k.removeprefix(LINK_PREFIX): v for k, v in changes.items() if k.startswith(LINK_PREFIX)}
    encoders, training = dict(plan.settings.encoders), plan.within(SHARES[plan.name][2]).training
    if fixed := own.keys() & encoders:
        raise InputError(f"All parts share one set of encoders. Set {min(fixed)} itself.")
    shared = {"seed": training.seed, "time_limit": training.time_limit, **encoders}
    shared |= {"max_epochs": 4 * training.epochs} if training.epochs else {}
    defaults = ({} if len(data.valid) else UNVALIDATED_LINKS) | shared
    found = Plan.make(data.graph, "default", plan.modalities, own, defaults, is_quick=True)
    if found.evidence:
        raise InputError("An analogy run takes no evidence of your own.")
    return found


def fit_solver(
    analogies: Analogies, plan: Plan, for_links: Plan | None, device: torch.device, stored: Stored
) -> Run:
    data, seed, settings = analogies.data, plan.training.seed, plan.settings
    assert settings.analogy
    flat = flat_graph(data.graph, plan.modalities, name_features(analogies, plan, device))
    flat = flat.to(device)
    model, spent, history = _fit_former(analogies, flat, plan, stored, ("", "analogies"))
    reseed(seed, device)
    links = for_links and fit(data, for_links, device, stored, stage="links")
    spent += links.record.training_seconds if links else 0

    started, budget = working_time(), Budget(plan.training.time_limit, spent)
    stages, naming = links.stages if links else None, settings.analogy.relation_naming > 0
    solver = Solver(analogies, flat, model, stages, naming)
    if links:
        reseed(seed, device)
        fit_mixers(solver, budget.part(0.8))
    record = RunRecord(
        task="analogies",
        model=plan.name,
        modalities=plan.modalities,
        settings=settings,
        blueprint=model.blueprint,
        parameters=model.parameter_counts(),
        history=history,
        links=links.record if links else None,
        mixer_inputs={name: mixer.names for name, mixer in solver.mixers.items()},
        calibration={"analogies": Calibration.fit(_scored_validation(solver), budget.in_time)},
        training_seconds=spent + working_time() - started,
    )
    return Run(solver, record)


def fit_solver_finally(first: Run, whole: Plan, for_links: Plan | None, stored: Stored) -> Run:
    """The same settings on all supplied facts, for as many epochs as did best.

    The mixers, the calibration and the figures are the first fit's: they need held-out facts.
    """
    old, record, device = first.solver, first.record, first.solver.device
    data = first.data.all_in_training()
    analogies = Analogies.drawn_from(data, 1)
    flat = flat_graph(data.graph, whole.modalities, old.flat).to(device)
    size = len(analogies.questions["train"])
    plan = whole.within(FINAL_SHARE).updated(best_length(record.history, size, whole.training))
    model, spent, _ = _fit_former(analogies, flat, plan, stored, FINAL_STAGES[:2])
    links = None
    if for_links and old.links and record.links:
        links, seconds = final_stages(Run(old.links, record.links), for_links, stored, None)
        spent += seconds
    solver = Solver(analogies, flat, model, links, old.infers_relations, record.mixer_inputs)
    for name, mixer in solver.mixers.items():
        mixer.load_state_dict(old.mixers[name].state_dict())
    settings = record.settings.updated({"time_limit": whole.training.time_limit})
    changes = {"settings": settings, "training_seconds": record.training_seconds + spent}
    return Run(solver, record.model_copy(update={"final": True, **changes}))


def _fit_former(
    analogies: Analogies, flat: Data, plan: Plan, stored: Stored, stages: Sequence[str]
) -> tuple[FormerLinks, float, list[HistoryEntry]]:
    """The model, its seconds and its history. `stages` name the checkpoints of MarT's two."""
    data, seed, settings, device = (
        analogies.data,
        plan.training.seed,
        plan.settings,
        flat.n_id.device,
    )
    assert settings.former
    assert settings.analogy
    asked: dict[str, Tensor] = {}
    for split in ("train", "valid"):
        asked |= prefixed(split, vars(analogies.questions[split]))
    first, second = (plan.checkpoints(*stored, data, stage, asked) for stage in stages)
    before, during = (plan.within(share).training for share in SHARES[plan.name][:2])

    # Each stage is seeded afresh, so that it makes no difference which of them were resumed.
    reseed(seed, device)
    model = FormerLinks(data.graph, plan.modalities, settings.former).to(device)
    prepared(model, flat)
    spent = pretrain(model, analogies, flat, before, settings.analogy, first).seconds
    reseed(seed, device)
    started, candidates = working_time(), candidate_nodes(model, flat, analogies)
    task = AnalogyTask(analogies, flat, candidates, settings)
    history = Trainer(model, task, during, second).fit(started, "Analogies").history
    return model, spent + history[-1].seconds, history


def _scored_validation(solver: Solver) -> Iterator[Scored]:
    analogies = solver.analogies
    trained, held_out = analogies.other_answers("train"), analogies.other_answers("valid")
    for some in sampled(analogies.questions["valid"], CALIBRATION_QUESTIONS).passes():
        query = some.given[:, 2], some.relation
        own = torch.arange(len(some)), analogies.place(some)
        answers = held_out.of(*query) if analogies.is_drawn else own
        yield solver.score(some, cross_validated=True), trained.of(*query), answers
