"""From data to an analogy run."""

import contextlib
import copy
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mmkg import __version__
from mmkg.encoders.attach import Encoders
from mmkg.encoders.batches import encode_texts
from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.knowledge_graph import ENTITY, available_modalities
from mmkg.io.folder import find_mars
from mmkg.io.options import ReadOptions
from mmkg.models.former_links import FormerLinks
from mmkg.runs.checkpoints import Checkpoints
from mmkg.runs.fingerprint import Fingerprint
from mmkg.runs.folder import RunFolder
from mmkg.runs.resuming import checkpoint_settings, restore_rounding
from mmkg.runtime.budget import Budget
from mmkg.runtime.compiled import working_time
from mmkg.runtime.console import note
from mmkg.runtime.device import choose_device, reseed, seeded
from mmkg.runtime.tensors import prefixed
from mmkg.tasks.analogy.mars import read_mars
from mmkg.tasks.analogy.mart import AnalogyTask, pretrain
from mmkg.tasks.analogy.plan import AnalogyPlan
from mmkg.tasks.analogy.questions import Analogies
from mmkg.tasks.analogy.run import AnalogyRun
from mmkg.tasks.analogy.settings import AnalogySettings
from mmkg.tasks.analogy.solver import Solver, candidate_nodes
from mmkg.tasks.data import Loadable, as_dataset, split_options
from mmkg.tasks.encoding import encoded
from mmkg.tasks.inspection import short_form
from mmkg.tasks.links.fit import fit
from mmkg.tasks.storage import save
from mmkg.tasks.train import checkpoints_for
from mmkg.training.link_predictor import prepared
from mmkg.training.trainer import Trainer


def train_analogies(
    data: Loadable,
    out: str | os.PathLike[str] | None = None,
    *,
    model: str = "default",
    modalities: str | Collection[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    set: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> AnalogyRun:
    """Train an analogy solver, on MARS or on questions drawn from any graph's facts.

    `model` is "default" or "r-mkg". The other arguments are those of `train`.
    """
    options, changes = split_options({**(set or {}), **keywords})
    place = choose_device(device)
    folder = None if out is None else RunFolder(Path(out))
    stages = ["analogies", "links"] if model == "default" else ["analogies"]
    with folder.claimed(resume, overwrite, stages) if folder else contextlib.nullcontext():
        analogies = _read(data, options, AnalogySettings().updated(changes))
        plan = AnalogyPlan.make(analogies.data.graph, model, modalities, changes)
        if (
            folder
            and resume
            and folder.is_finished()
            and folder.read()[0].get("links")
            and model != "default"
        ):
            raise InputError(
                f"{folder.path} holds the default model, of which {model} is a part only."
            )
        _describe(analogies)
        resumed = checkpoint_settings(folder, resume)
        dataset, changes = encoded(analogies.data, plan, changes, resumed, place)
        restore_rounding(dataset, folder, resumed)
        plan = AnalogyPlan.make(dataset.graph, model, modalities, changes)
        with seeded(plan.training.seed, place):
            run = _fit(replace(analogies, data=dataset), plan, place, folder, resume)
        run.record["metrics"] = {
            split: run.evaluate(split, plan.training.evaluated_facts, controls=split == "test")
            if len(questions)
            else None
            for split, questions in analogies.questions.items()
            if split != "train"
        }
        if folder:
            save(run, folder)
    return run


def _read(data: Loadable, options: dict[str, Any], settings: AnalogySettings) -> Analogies:
    if isinstance(data, str | os.PathLike) and (mars := find_mars(Path(os.path.expanduser(data)))):
        return Analogies.of_mars(read_mars(mars, ReadOptions(**options)))
    dataset = as_dataset(data, **options)
    if "text" not in available_modalities(dataset.graph):
        # Where nothing else names the entities, their ids are the words that users will type.
        graph = copy.copy(dataset.graph)
        graph[ENTITY].texts = list(graph.entities.names)
        dataset = replace(dataset, graph=graph)
    return Analogies.drawn_from(dataset, settings.held_out_questions)


def _describe(analogies: Analogies) -> None:
    counts = ", ".join(f"{len(own):,} {split}" for split, own in analogies.questions.items())
    # MARS holds out questions, not facts, so the audit of the facts' splits does not apply.
    size, *warnings = short_form(analogies.data)
    if not analogies.is_drawn:
        warnings = [f"Warning: {warning}" for warning in analogies.data.warnings]
    for line in (size, *warnings, f"Questions: {counts}."):
        note(line)


def _names(data: Dataset, plan: AnalogyPlan, device: torch.device) -> torch.Tensor:
    """The features of the names of those entities that have a text."""
    named = zip(data.graph.entities.names, data.graph[ENTITY].texts, strict=True)
    names = [name if text else "" for name, text in named]
    if "text" not in plan.modalities or not any(names):
        return torch.zeros(0)
    found = encode_texts(Encoders(plan.encoders, str(device)).text, filter(None, names))
    blank = torch.zeros_like(next(iter(found.values()))["pooled"])
    return torch.stack([found[name]["pooled"] if name else blank for name in names])


def _fit(
    analogies: Analogies,
    plan: AnalogyPlan,
    device: torch.device,
    folder: RunFolder | None,
    resume: bool,
) -> AnalogyRun:
    data, seed = analogies.data, plan.training.seed
    graph = data.graph.to_flat(plan.modalities).to(device)
    checkpoints: Callable[..., Checkpoints | None] = lambda stage: None  # noqa: E731
    if folder:
        asked = {
            **prefixed("train", vars(analogies.questions["train"])),
            **prefixed("valid", vars(analogies.questions["valid"])),
        }
        fingerprint = Fingerprint(data, plan.modalities, asked)
        choices = {"task": "analogies", "modalities": plan.modalities, **plan.settings()}
        checkpoints = partial(Checkpoints, folder, fingerprint, choices, resume)

    # Each stage is seeded afresh, so that it makes no difference which of them were resumed.
    reseed(seed, device)
    model = FormerLinks(data.graph, plan.modalities, plan.former).to(device)
    prepared(model, graph)
    steps = plan.analogy.pretraining_steps
    first = pretrain(model, analogies, plan.modalities, plan.stage(0), steps, checkpoints(""))
    reseed(seed, device)
    started, settings = working_time(), plan.stage(1)
    candidates = candidate_nodes(model, graph, analogies)
    task = AnalogyTask(analogies, graph, candidates, plan.analogy, settings.validation_facts)
    second = Trainer(model, task, settings, checkpoints("analogies")).fit(started, "Analogies")
    spent = first.seconds + second.history[-1]["seconds"]

    links = None
    if plan.name == "default":
        reseed(seed, device)
        own = plan.links(data.graph, has_validation=len(data.valid) > 0)
        stored = checkpoints_for(folder, data, own, resume, "links") if folder else None
        links = fit(data, own, own.name, device, stored)
        spent += links.record["training_seconds"]
    names = _names(data, plan, device) if links else torch.zeros(0)
    started, limit = working_time(), plan.training.time_limit
    solver = Solver(analogies, graph, model, links.stages if links else None, names)
    if links:
        reseed(seed, device)
        solver.fit(Budget(None if limit is None else 0.8 * (limit - spent)))
    record = {
        "mmkg": __version__,
        "task": "analogies",
        "model": plan.name,
        "modalities": plan.modalities,
        "settings": plan.settings(),
        "blueprint": model.blueprint,
        "parameters": model.parameter_counts(),
        "history": second.history,
        "links": links and links.record,
        "mixer_inputs": solver.inputs,
        "training_seconds": spent + working_time() - started,
    }
    return AnalogyRun(solver, record)
