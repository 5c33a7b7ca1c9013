"""From data to a run."""

import contextlib
import json
import math
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch_geometric.data import HeteroData

from mmkg.api.data import Readable, as_dataset, encoded, split_options
from mmkg.api.fit import fit
from mmkg.api.plan import Plan
from mmkg.api.run import Run
from mmkg.api.storage import save
from mmkg.console import note
from mmkg.device import choose_device
from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.packing import pack
from mmkg.io.inspection import short_form
from mmkg.rerank.settings import RerankSettings
from mmkg.store.run_folder import RunFolder
from mmkg.store.tensors import digest_of
from mmkg.training.checkpoints import Checkpoints


def train(
    data: Readable | Dataset | HeteroData,
    out: str | os.PathLike[str] | None = None,
    *,
    model: str | nn.Module = "default",
    modalities: str | Collection[str] | None = None,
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
        modalities: Any of structure, text, image and number. By default, all that the data has.
        set: Settings by name, as with `--set`.
        keywords: Settings too, such as seed, epochs and time_limit; and `load_dataset`'s options.
    """
    options, changes = split_options({**(set or {}), **keywords})
    place = choose_device(device)
    folder = None if out is None else RunFolder(Path(out))

    # Claimed first, so that a folder in the way does not show only after an hour of encoding.
    with folder.claimed(resume, overwrite) if folder else contextlib.nullcontext():
        dataset = as_dataset(data, **options)
        plan = Plan.make(dataset.graph, model, modalities, changes)
        for line in short_form(dataset):
            note(line)
        dataset = encoded(dataset, plan.modalities, plan.encoders, place)
        # Planned again, as a modality is gone if none of its pictures could be read.
        plan = Plan.make(dataset.graph, model, modalities, changes)
        if folder and resume and folder.is_finished():
            _refuse_too_little_time(folder, plan)
        checkpoints = checkpoints_for(folder, dataset, plan, resume) if folder else None
        with own_random_numbers(place):
            torch.manual_seed(plan.training.seed)
            run = fit(dataset, plan, model, place, checkpoints)
        run.record["metrics"] = {
            split: None if dataset.why_no_figure(split) else run.evaluate(split)
            for split in ("valid", "test")
        }
        if folder:
            save(run, folder)
    return run


def own_random_numbers(device: torch.device) -> contextlib.AbstractContextManager[None]:
    """The caller's random state is left as it was."""
    return torch.random.fork_rng(devices=[device] if device.type == "cuda" else [])


def _refuse_too_little_time(folder: RunFolder, plan: Plan) -> None:
    """The second stage is fitted afresh, and a rushed fit must not replace a good one."""
    record, limit = folder.read()[0], plan.training.time_limit
    before = record["settings"]
    if limit is None or (limit, plan.rerank.rerank) == (before["time_limit"], before["rerank"]):
        return
    first_stage = record["history"][-1]["seconds"]
    needed = max(first_stage / plan.first_stage_share, record["training_seconds"])
    if limit < needed:
        raise InputError(
            f"{folder.path} has used up that time limit already. Resume it with more than "
            f"{math.ceil(needed)} seconds, or with no limit."
        )


def digest_of_data(data: Dataset, modalities: Collection[str]) -> str:
    words, tensors = pack(data, modalities)
    return digest_of(tensors, json.dumps([words["entities"]["ids"], words["relations"]["ids"]]))


def checkpoints_for(
    folder: RunFolder, data: Dataset, plan: Plan, resume: bool, stage: str = ""
) -> Checkpoints:
    # A checkpoint holds the first stage only, so the second may change between resumptions.
    settings = {k: v for k, v in plan.settings().items() if k not in RerankSettings.keys()}  # noqa: SIM118
    choices = {"model": plan.name, "modalities": plan.modalities, **settings}
    return Checkpoints(folder, digest_of_data(data, plan.modalities), choices, resume, stage)
