"""What a training that is resumed takes over from its folder before it encodes anything."""

from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch

from mmkg.graph.dataset import Dataset
from mmkg.graph.modalities import ENTITY, features_of
from mmkg.runs.folder import RunFolder
from mmkg.runs.migrations import IF_UNRECORDED
from mmkg.runtime import processes


def checkpoint_settings(folder: RunFolder | None, resume: bool) -> dict[str, Any]:
    """Those of the checkpoint that is resumed; empty if there is none."""

    def read() -> dict[str, Any]:
        stored = folder.read_checkpoint(is_mapped=True) if folder and resume else None
        return IF_UNRECORDED | stored[0]["settings"] if stored else {}

    return processes.from_first(read)


def restore_rounding(data: Dataset, folder: RunFolder | None, resumed: Mapping[str, Any]) -> None:
    """A checkpoint that records no revisions knows its features by an exact digest. Where they have
    been encoded again with other rounding, those of its finished run take their place in `data`."""
    if not (folder and resumed and "text_revision" not in resumed and folder.is_finished()):
        return
    stored = safetensors.torch.load_file(folder.read("graph.safetensors")[1][0])
    for name, x in features_of(data.graph, ("text", "image")).items():
        old = stored.get(f"{ENTITY}/{name}", x)
        if old.shape == x.shape and torch.dist(old.float(), x.float(), torch.inf) < 1e-3:
            data.graph[ENTITY][name] = old
