"""Sharded tensors to and from a run folder, through `torch.distributed.checkpoint`.

Its safetensors storage is used, because its default one keeps a pickle. It is slow to import, so
only a run with shards imports this module.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import Tensor
from torch.distributed.checkpoint.filesystem import FileSystem
from torch.distributed.tensor import DeviceMesh, DTensor, Shard

from mmkg.runs.checksums import checksum
from mmkg.runs.folder import RunFolder
from mmkg.runs.names import part_file
from mmkg.runs.parts import Staged
from mmkg.runtime import processes
from mmkg.runtime.shards import Shards


@contextmanager
def staged_shards(
    folder: RunFolder, kind: str, tensors: Mapping[str, Tensor], shards: Shards
) -> Iterator[dict[str, Staged]]:
    """Every process writes its rows of the `tensors`. Gives all their files by part, for the first
    to move into the folder. `kind` is "weights" or "checkpoint"."""
    with folder.staging() as own:
        # A file for each tensor, as the writer copies a file's content in memory.
        numbers = {name: number for number, name in enumerate(tensors, 1)}
        writer = dcp.HuggingFaceStorageWriter(str(own), numbers, save_distributed=True)
        with folder.writing(), _own_errors():
            dcp.save(_distributed(tensors, shards), storage_writer=writer)
            files = {
                f"{kind}-shard-{shards.rank}-{number}.safetensors": Staged(
                    file.relative_to(folder.path), checksum(file)
                )
                for number, file in enumerate(sorted(own.iterdir()))
            }
        yield {part: file for each in processes.from_all(files) for part, file in each.items()}


def read_shards(
    folder: RunFolder, digests: Mapping[str, str], shards: Shards | None, prefix: str = ""
) -> dict[str, Tensor]:
    """The tensors in these parts whose names have the `prefix`, however many processes wrote them.

    With `shards`, every process must call it, and gets its own rows. Otherwise they come whole.
    """
    parts = sorted(digests)
    folder.checked_files({p: digests[p] for p in (processes.own_share(parts) if shards else parts)})
    if shards:
        processes.wait_for_all()
    reader = dcp.HuggingFaceStorageReader(str(folder.path))
    reader.fs = _Only([part_file(folder.path, part, digests[part]) for part in parts])
    with folder.reading(parts[0].replace(".", "-*.")), _own_errors(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.distributed is")
        stored: dict[str, Any] = reader.read_metadata().state_dict_metadata
        tensors = {
            name: torch.empty(
                shards.length if shards else x.size[0], *x.size[1:], dtype=x.properties.dtype
            )
            for name, x in stored.items()
            if name.startswith(prefix)
        }
        targets = _distributed(tensors, shards) if shards else tensors
        dcp.load(targets, storage_reader=reader, no_dist=not shards)
    return tensors


class _Only(FileSystem):
    """The reader would take every safetensors file of the folder for a shard."""

    def __init__(self, files: list[Path]) -> None:
        self.files = files

    def ls(self, path: Any) -> list[str]:
        return [*map(str, self.files)]


def _distributed(tensors: Mapping[str, Tensor], shards: Shards) -> dict[str, Any]:
    """Views that tell the checkpointer which rows these are. On a GPU they are copies."""
    assert dist.group.WORLD
    mesh = DeviceMesh.from_group(dist.group.WORLD, "cpu")
    return {
        name: DTensor.from_local(
            x.detach().cpu(),
            mesh,
            [Shard(0)],
            shape=torch.Size([shards.size, *x.shape[1:]]),
            stride=x.stride(),
        )
        for name, x in tensors.items()
    }


@contextmanager
def _own_errors() -> Iterator[None]:
    """The checkpointer wraps what went wrong in any process, such as a full disk."""
    with processes.talking():
        try:
            yield
        except dcp.CheckpointException as error:
            raise next(iter(error.failures.values()))[0] from None
