"""From data to a run."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from mmkg.errors import InputError
from mmkg.models.sizing import same_width
from mmkg.rerank.fit import FOLD_MARGIN
from mmkg.rerank.settings import WITHOUT_FOLDS
from mmkg.runs.folder import RunFolder
from mmkg.runs.names import FINAL_STAGES
from mmkg.runs.resuming import checkpoint_settings
from mmkg.runs.storage import read_record
from mmkg.runtime import processes
from mmkg.runtime.console import note, speaks
from mmkg.runtime.device import choose_device, seeded
from mmkg.runtime.working import working
from mmkg.tasks.analogy.fit import fit_solver, fit_solver_finally, link_plan, read_analogies
from mmkg.tasks.analogy.names import usual_name_encoder
from mmkg.tasks.data import Loadable, as_dataset, split_options
from mmkg.tasks.encoding import encoded, require_same_encoders, unused_encoders
from mmkg.tasks.inspection import short_form
from mmkg.tasks.links.fit import FINAL_SHARE, fit, fit_finally
from mmkg.tasks.links.warm_start import inherited_settings, require_same_numbers, without_leaks
from mmkg.tasks.memory import require_room
from mmkg.tasks.plan import Plan
from mmkg.tasks.run import PathLike, Run, load
from mmkg.tasks.seeds import seeds_wanted, with_seeds
from mmkg.tasks.tuning.folder import read_settings
from mmkg.training.callbacks import Callback, as_callbacks


@working("Training")
def train(
    data: Loadable,
    out: PathLike | None = None,
    *,
    model: str | nn.Module | None = None,
    modalities: str | Collection[str] | None = None,
    start_from: PathLike | Run | None = None,
    final: bool = False,
    seeds: int | None = None,
    settings: PathLike | None = None,
    callbacks: Any = (),
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    set: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Run:
    """Train a link predictor, and measure it on held-out facts.

    Args:
        data: What `load_dataset` takes or gives, or a bare graph, which is split.
        out: The run's folder. Without one, the run is kept in memory only.
        model: A recipe's name, or a module of your own, which is trained in place.
        modalities: Any of structure, text, image, number and vector. By default all that it has.
        start_from: An earlier run, whose model goes on learning from this data.
        final: Fit once more at the end, on all supplied facts.
        seeds: Train with so many seeds, from `seed` on. The run is the first's, and its
            `record.seeds` has the mean and spread. The others go into folders within `out`.
        settings: The folder of `tune`, or a JSON file of settings. Those given here outrank them.
        callbacks: Each a `training.Callback`, or a function like its `on_validation`.
        resume: Go on from the checkpoint in `out`.
        overwrite: Replace the run in `out`.
        device: "cpu" or "cuda"; by default a GPU if there is one.
        set: Settings by name, as with `--set`.
        **keywords: Settings too, such as seed, epochs and time_limit; and `load_dataset`'s options.
            `loss` may be a function of logits [Q, C] and targets [Q]. `evidence` may be a list with
            `Evidence` of your own, which joins mmkg's kinds: all of them, or those that it names.
    """
    stored = {} if settings is None else read_settings(settings)
    named, used = stored.pop("model", None), stored.pop("modalities", None)
    model, modalities = (
        named if model is None else model,
        used if modalities is None else modalities,
    )
    given, watching = {**stored, **(set or {}), **keywords}, as_callbacks(callbacks)
    count = seeds_wanted(seeds, out, resume)
    if count > 1 and (isinstance(model, nn.Module) or processes.launched() > 1):
        raise InputError("Several seeds need one process, and a model by name to build afresh.")
    with processes.joined(choose_device(device)):
        # Opened once, as the first seed may replace it.
        if not isinstance(start_from, Run | None):
            start_from = load(start_from, device="cpu", together=True)
        how = out, model, modalities, start_from, final, resume, overwrite, device, watching
        return with_seeds(
            lambda to, own: _train(data, to, given | own, *how), count, out, overwrite
        )


def _train(
    data: Loadable,
    out: PathLike | None,
    keywords: Mapping[str, Any],
    first: PathLike | None,
    model: str | nn.Module | None,
    modalities: str | Collection[str] | None,
    earlier: Run | None,
    final: bool,
    resume: bool,
    overwrite: bool,
    device: str | None,
    callbacks: tuple[Callback, ...],
) -> Run:
    """`first` is the folder of the first of several seeds, and otherwise `out`."""
    options, changes = split_options(keywords)
    place, defaults = choose_device(device), {}
    if earlier:
        defaults = inherited_settings(earlier, model, changes)
        model, modalities = earlier.record.model, modalities or earlier.record.modalities
    given = "default" if model is None else model

    with _claimed(out, resume, overwrite, ["final"] * final) as folder:
        is_writer = folder is not None and not processes.rank()
        dataset = as_dataset(data, **options)
        if earlier:
            require_same_numbers(dataset, earlier)
            dataset = without_leaks(dataset, earlier)
        elif resume:
            begun = checkpoint_settings(None if first is None else RunFolder(first), resume)
            defaults = same_width(dataset.graph, begun)
        plan = Plan.make(dataset.graph, given, modalities, changes, defaults).sharded(dataset.graph)
        if plan.is_sharded:
            _prepare_for_shards(folder, place)
        rerank = plan.settings.rerank
        if (rerank.folds and plan.module) or (rerank.required_folds and earlier):
            raise InputError(
                "mixer_folds trains the first stage afresh for each fold, so it needs a model by "
                "name, and no --from. Leave it out."
            )
        if rerank.folds and earlier:
            note("With --from, the mixer learns from no folds of the training facts.")
            changes |= WITHOUT_FOLDS
        require_room(dataset.graph, plan, place, is_writer)
        for line in [*short_form(dataset), *unused_encoders(plan, changes)] if speaks() else ():
            note(line)
        if earlier:
            require_same_encoders(earlier, dataset.graph, plan, changes, place)
        dataset, settled = encoded(dataset, plan, {**defaults, **changes}, folder, resume, place)
        # Planned again, as a modality is gone if none of its pictures could be read.
        whole = Plan.make(dataset.graph, given, modalities, changes, defaults).updated(settled)
        whole = replace(whole, is_sharded=plan.is_sharded)
        if folder and is_writer and resume and folder.is_finished():
            _refuse_a_worse_run(folder, whole, final)
        stored = folder, resume
        plan = replace(whole.within(1 - FINAL_SHARE * final), callbacks=callbacks)
        with seeded(whole.training.seed, place):
            run = fit(dataset, plan, place, stored, earlier)
        most = whole.training.evaluated_facts
        for split in ("valid", "test"):
            figures = None if dataset.why_no_figure(split) else run.evaluate(split, most)
            run.record.metrics[split] = figures
        if final:
            with seeded(whole.training.seed, place):
                run = fit_finally(run, whole, stored, earlier)
        if folder and (is_writer or plan.is_sharded):
            run._save(folder)
        for callback in () if processes.rank() else callbacks:
            callback.on_end(run)
    return run


@working("Training")
def train_analogies(
    data: Loadable,
    out: PathLike | None = None,
    *,
    model: str = "default",
    modalities: str | Collection[str] | None = None,
    final: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    set: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Run:
    """Train an analogy solver, on MARS or on questions drawn from any graph's facts.

    `model` is "default", or "r-mkg" for the paper's alone. `data`, `out`, `modalities`, `final`,
    `resume`, `overwrite`, `device`, `set` and `keywords` are as in `train`.
    """
    options, changes = split_options({**(set or {}), **keywords})
    place, stages = choose_device(device), ["analogies"] + ["links"] * (model == "default")
    with _claimed(out, resume, overwrite, [*stages, *FINAL_STAGES * final]) as folder:
        analogies = read_analogies(data, options, changes)
        if final and not analogies.is_drawn:
            raise InputError(
                "--final cannot train on MARS's held-out questions, whose relations are never "
                "read. Leave it out, or move those questions into train.json."
            )
        plan = Plan.for_analogies(analogies.data.graph, model, modalities, changes)
        link_plan(analogies.data, plan, changes)  # So that a wrong setting shows now.
        if folder and resume and folder.is_finished():
            if read_record(folder).links and model != "default":
                raise InputError(f"{out} holds the default model, of which {model} is a part only.")
            _refuse_a_worse_run(folder, plan, final)
        dataset, settled = encoded(analogies.data, plan, changes, folder, resume, place)
        whole = Plan.for_analogies(dataset.graph, model, modalities, changes).updated(settled)
        analogies, stored = replace(analogies, data=dataset), (folder, resume)
        if "name_encoder" not in changes:
            whole = whole.updated({"name_encoder": usual_name_encoder(analogies, whole)})
        plan = whole.within(1 - FINAL_SHARE * final)
        with seeded(plan.training.seed, place):
            run = fit_solver(analogies, plan, link_plan(dataset, plan, changes), place, stored)
        for split in ("valid", "test"):
            most, exists = plan.training.evaluated_facts, len(analogies.questions[split])
            figures = run.evaluate(split, most, controls=split == "test") if exists else None
            run.record.metrics[split] = figures
        if final:
            with seeded(plan.training.seed, place):
                run = fit_solver_finally(run, whole, link_plan(dataset, whole, changes), stored)
        if folder:
            run._save(folder)
    return run


@contextmanager
def _claimed(
    out: PathLike | None, resume: bool, overwrite: bool, stages: Collection[str]
) -> Iterator[RunFolder | None]:
    """Claimed first, so that a folder in the way does not show only after an hour's work."""
    folder = None if out is None else RunFolder(out)
    is_writer = not processes.rank()
    with folder.claimed(resume, overwrite, stages) if folder and is_writer else nullcontext():
        yield folder


def _prepare_for_shards(folder: RunFolder | None, device: torch.device) -> None:
    """A folder that some machine cannot see shows now, and not at the first checkpoint."""
    processes.stay(device)
    with folder.staging() if folder else nullcontext():
        if speaks():
            note(f"The entity table is sharded over {processes.count()} processes.")


def _refuse_a_worse_run(folder: RunFolder, plan: Plan, final: bool) -> None:
    """The second stage is fitted afresh, and a rushed fit must not replace a good one."""
    record, limit = read_record(folder), plan.training.time_limit
    if record.final and not final:
        raise InputError(f"{folder.path} was trained with --final. Resume it with --final too.")
    own = record.second_stage.own_evidence if record.second_stage else {}
    if lost := own.keys() - {kind.name for kind in plan.evidence}:
        raise InputError(
            f"{folder.path} has your own evidence {min(lost)}. Resume it in Python with "
            "evidence=[...], or start again with --overwrite."
        )
    old, new = record.settings.rerank, plan.settings.rerank
    before = record.settings.training.time_limit, old.rerank, old.required_folds, record.final
    if limit is None or (limit, new.rerank, new.required_folds, final) == before:
        return
    first_stage = record.history[-1].seconds / (1 - FINAL_SHARE * final)
    whole = record.training_seconds / (1 - FINAL_SHARE * (final and not record.final))
    each = max(first_stage / plan.first_stage_share, whole / (1 + old.required_folds))
    needed = each * (1 + new.required_folds)
    if record.second_stage and record.second_stage.fold_facts and new.folds > new.required_folds:
        needed *= FOLD_MARGIN
    if limit < needed:
        raise InputError(
            f"{folder.path} has used up that time limit already. Resume it with more than "
            f"{math.ceil(needed)} seconds, or with no limit."
        )
