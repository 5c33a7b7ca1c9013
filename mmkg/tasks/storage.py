"""The way of any run to and from its folder."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.torch
import torch
from torch import nn

from mmkg.encoders.attach import recorded_encoders
from mmkg.errors import InputError
from mmkg.graph.packing import pack, pack_thumbnails, unpack
from mmkg.models.recipes import CUSTOM
from mmkg.runs.folder import MANIFEST, RunFolder
from mmkg.runtime.device import choose_device
from mmkg.runtime.tensors import to_bytes
from mmkg.tasks.run import Run, stages_of

if TYPE_CHECKING:
    from mmkg.tasks.analogy.run import AnalogyRun

PARTS = ("vocabularies.json", "graph.safetensors", "weights.safetensors")


def save(run: "Run | AnalogyRun", folder: RunFolder) -> None:
    words, tensors = pack(run.data, run.record["modalities"])
    contents = (
        json.dumps(words).encode(),
        to_bytes(tensors | pack_thumbnails(run.data.graph)),
        to_bytes(run.tensors()),
    )
    folder.write(run.record, dict(zip(PARTS, contents, strict=True)))
    run.path = folder.path


def load(
    path: str | os.PathLike[str], model: nn.Module | None = None, *, device: str | None = None
) -> Any:
    """Open a run folder, as a `Run` or an `AnalogyRun`.

    For a run of your own module, pass one built the same way as `model`.
    """
    folder, place = RunFolder(Path(path)), choose_device(device)
    record, (words, tensors, stored_weights) = folder.read(*PARTS)
    with folder.reading(MANIFEST), torch.random.fork_rng(devices=[]):
        data = unpack(json.loads(words), safetensors.torch.load(tensors))
        data.graph.encoded_with = recorded_encoders(record["settings"])
        weights = safetensors.torch.load(stored_weights)
        if record.get("task") == "analogies":
            from mmkg.tasks.analogy.run import AnalogyRun

            return AnalogyRun.restored(data, record, weights, place, folder.path)
        if model is None and record["model"] == CUSTOM:
            raise InputError(
                f"{folder.path} was trained with a module of your own, and a run holds no code. "
                "Build the module again, and call mmkg.load(path, model=module)."
            )
        return Run(stages_of(data, record, weights, place, model), record, folder.path)


def load_links(path: str | os.PathLike[str], device: str | None = None) -> Run:
    run = load(path, device=device)
    if not isinstance(run, Run):
        raise InputError(f"{path} is an analogy run. Ask it with `mmkg analogy solve`.")
    return run


def load_analogies(path: str | os.PathLike[str], device: str | None = None) -> "AnalogyRun":
    run = load(path, device=device)
    if isinstance(run, Run):
        raise InputError(f"{path} predicts links. `mmkg analogy train` makes a run for analogies.")
    return run
