"""From data to a run."""

import contextlib
import math
import os
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.rerank.settings import RerankSettings
from mmkg.runs.checkpoints import Checkpoints
from mmkg.runs.fingerprint import Fingerprint
from mmkg.runs.folder import RunFolder
from mmkg.runs.resuming import checkpoint_settings, restore_rounding
from mmkg.runtime import processes
from mmkg.runtime.console import note, speaks
from mmkg.runtime.device import choose_device, seeded
from mmkg.tasks.data import Loadable, as_dataset, split_options
from mmkg.tasks.encoding import encoded, inherited_encoders, require_same_encoders
from mmkg.tasks.inspection import short_form
from mmkg.tasks.links.fit import FINAL_SHARE, fit, fit_finally
from mmkg.tasks.links.warm_start import inherited_settings, require_same_numbers, without_leaks
from mmkg.tasks.memory import require_room
from mmkg.tasks.plan import Plan
from mmkg.tasks.run import Run
from mmkg.tasks.storage import load_links, save


def train(
    data: Loadable,
    out: str | os.PathLike[str] | None = None,
    *,
    model: str | nn.Module | None = None,
    modalities: str | Collection[str] | None = None,
    start_from: str | os.PathLike[str] | Run | None = None,
    final: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    set: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Run:
    """Train a link predictor and write the run to `out`, or keep it in memory only.

    Args:
        data: What `load_dataset` takes or gives, or a bare graph, which is split.
        model: A recipe's name, or a module of your own, which is trained in place.
        modalities: Any of structure, text, image, number and vector. By default all that it has.
        start_from: An earlier run, whose model goes on learning from this data.
        final: Fit once more at the end, on all supplied facts.
        set: Settings by name, as with `--set`.
        keywords: Settings too, such as seed, epochs and time_limit; and `load_dataset`'s options.
    """
    options, changes = split_options({**(set or {}), **keywords})
    place = choose_device(device)
    folder = None if out is None else RunFolder(Path(out))
    earlier, asked = None, changes
    if start_from is not None:
        earlier = start_from if isinstance(start_from, Run) else load_links(start_from, "cpu")
        earlier.require_recipe("--from")
        if model not in (None, earlier.record["model"]):
            raise InputError(f"The earlier run's model is {earlier.record['model']}. Keep it.")
        model, changes = earlier.record["model"], inherited_settings(earlier, changes)
        changes |= inherited_encoders(earlier, asked)
        modalities = modalities or earlier.record["modalities"]
    given = "default" if model is None else model

    with processes.joined(place), contextlib.ExitStack() as stack:
        is_writer = folder is not None and not processes.rank()
        if folder and is_writer:
            # Claimed first, so that a folder in the way does not show only after an hour's work.
            stack.enter_context(folder.claimed(resume, overwrite, ["final"] if final else []))
        dataset = as_dataset(data, **options)
        if earlier:
            require_same_numbers(dataset, earlier)
            dataset = without_leaks(dataset, earlier)
        plan = Plan.make(dataset.graph, given, modalities, changes)
        require_room(dataset.graph, plan, place, is_writer)
        for line in short_form(dataset) if speaks() else ():
            note(line)
        if earlier:
            require_same_encoders(earlier, dataset.graph, plan, asked, place)
        resumed = checkpoint_settings(folder, resume)
        dataset, changes = encoded(dataset, plan, changes, resumed, place)
        restore_rounding(dataset, folder, resumed)
        # Planned again, as a modality is gone if none of its pictures could be read.
        plan = whole = Plan.make(dataset.graph, given, modalities, changes)
        plan = plan.within(1 - FINAL_SHARE) if final else plan
        if folder and is_writer and resume and folder.is_finished():
            _refuse_a_worse_run(folder, whole, final)
        checkpoints = checkpoints_for(folder, dataset, plan, resume) if folder else None
        with seeded(plan.training.seed, place):
            run = fit(dataset, plan, given, place, checkpoints, earlier)
        run.record["started_from"] = earlier is not None
        most = plan.training.evaluated_facts
        run.record["metrics"] = {
            split: None if dataset.why_no_figure(split) else run.evaluate(split, most)
            for split in ("valid", "test")
        }
        if final:
            stored = (
                partial(checkpoints_for, folder, resume=resume, stage="final") if folder else None
            )
            with seeded(plan.training.seed, place):
                run = fit_finally(run, whole.within(FINAL_SHARE), stored, earlier)
            run.record["settings"]["time_limit"] = whole.training.time_limit
        if folder and is_writer:
            save(run, folder)
    return run


def _refuse_a_worse_run(folder: RunFolder, plan: Plan, final: bool) -> None:
    """The second stage is fitted afresh, and a rushed fit must not replace a good one."""
    record, limit = folder.read()[0], plan.training.time_limit
    before = record["settings"]
    if record.get("final") and not final:
        raise InputError(f"{folder.path} was trained with --final. Resume it with --final too.")
    if limit is None or (limit, plan.rerank.rerank) == (before["time_limit"], before["rerank"]):
        return
    first_stage = record["history"][-1]["seconds"] / (1 - FINAL_SHARE if final else 1)
    needed = max(first_stage / plan.first_stage_share, record["training_seconds"])
    if limit < needed:
        raise InputError(
            f"{folder.path} has used up that time limit already. Resume it with more than "
            f"{math.ceil(needed)} seconds, or with no limit."
        )


def checkpoints_for(
    folder: RunFolder, data: Dataset, plan: Plan, resume: bool, stage: str = ""
) -> Checkpoints:
    # A checkpoint holds the first stage only, so the second may change between resumptions.
    settings = {k: v for k, v in plan.settings().items() if k not in RerankSettings.keys()}  # noqa: SIM118
    choices = {"model": plan.name, "modalities": plan.modalities, **settings}
    return Checkpoints(folder, Fingerprint(data, plan.modalities), choices, resume, stage)
