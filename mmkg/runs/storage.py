"""The way of a run's record, data and weights to and from its folder."""

import json
from collections.abc import Collection, Mapping

import safetensors.torch
from torch import Tensor

from mmkg.encoders.attach import recorded_encoders
from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.knowledge_graph import ENTITY
from mmkg.graph.packing import pack, pack_thumbnails, unpack
from mmkg.runs.folder import RunFolder
from mmkg.runs.migrations import migrated
from mmkg.runs.names import MANIFEST
from mmkg.runs.parts import Staged
from mmkg.runs.record import RunRecord
from mmkg.runs.sharded import write_in_shards
from mmkg.runtime.shards import Shards
from mmkg.runtime.tensors import to_bytes

PARTS = ("vocabularies.json", "graph.safetensors", "weights.safetensors")


def write_run(
    folder: RunFolder,
    record: RunRecord,
    data: Dataset,
    weights: Mapping[str, Tensor],
    sharded: Collection[str] = (),
    shards: Shards | None = None,
) -> None:
    """With `shards`, every process calls it, and writes its rows of the `sharded` weights."""

    def write(whole: Mapping[str, Tensor], staged: Mapping[str, Staged]) -> None:
        words, tensors = pack(data, record.modalities)
        graph = to_bytes(tensors | pack_thumbnails(data.graph[ENTITY].thumbnails))
        contents = json.dumps(words).encode(), graph, to_bytes(whole)
        folder.write(record.model_dump(), {**dict(zip(PARTS, contents, strict=True)), **staged})

    write_in_shards(folder, "weights", weights, sharded, shards, write)


def read_run(folder: RunFolder) -> tuple[RunRecord, Dataset, dict[str, Tensor]]:
    """The tensors are mapped from their files. Writing to one changes a private copy. Weights
    that were stored in shards are left to `mmkg.runs.sharded.with_rows`."""
    if is_for_fill(folder):
        raise InputError(
            f"{folder.path} is a run for `mmkg fill --run`. For other commands, make a run with "
            "`mmkg train SHEET`."
        )
    stored, (words, graph, weights) = folder.read(*PARTS)
    with folder.reading(MANIFEST):
        tensors = migrated(stored, safetensors.torch.load_file(weights))
        record = RunRecord.model_validate(stored)
        data = unpack(json.loads(words.read_bytes()), safetensors.torch.load_file(graph))
    data.graph.encoded_with = recorded_encoders(record.settings.encoders)
    return record, data, tensors


def is_for_fill(folder: RunFolder) -> bool:
    return folder.read()[0].get("task") == "catalogue"


def read_record(folder: RunFolder) -> RunRecord:
    """For its settings and history alone: the names of columns are left as they were stored."""
    with folder.reading(MANIFEST):
        return RunRecord.model_validate(folder.read()[0])
