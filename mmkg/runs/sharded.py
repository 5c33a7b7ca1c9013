"""Storing a set of tensors of which some may be sharded, and reading it for any processes."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from torch import Tensor

from mmkg.runs.folder import RunFolder
from mmkg.runs.names import shards_of
from mmkg.runs.parts import Staged
from mmkg.runtime.shards import Shards


def write_in_shards(
    folder: RunFolder,
    kind: str,
    tensors: Mapping[str, Tensor],
    sharded: Collection[str],
    shards: Shards | None,
    write: Callable[[Mapping[str, Tensor], Mapping[str, Staged]], None],
) -> None:
    """Each process writes its rows of those `tensors` that are `sharded`. Then the first gets the
    other tensors and the shards' files, to `write` the file that lists them."""
    if not shards:
        write(tensors, {})
        return
    from mmkg.runs.shard_files import staged_shards

    with staged_shards(folder, kind, {name: tensors[name] for name in sharded}, shards) as staged:
        if not shards.rank:
            write({name: x for name, x in tensors.items() if name not in sharded}, staged)


def with_rows(
    folder: RunFolder,
    listing: Mapping[str, Any],
    tensors: Mapping[str, Tensor],
    is_sharded: Callable[[str, Tensor], bool],
    shards: Shards | None,
    prefix: str = "",
) -> dict[str, Tensor]:
    """The stored `tensors` and those in the shards of a `listing`, a run's record or a checkpoint's
    state, whose names have the `prefix`. With `shards`, tables have this process's rows alone."""
    own = {
        name: x[shards.own] if shards and is_sharded(name, x) else x
        for name, x in tensors.items()
        if name.startswith(prefix)
    }
    if not (digests := shards_of(listing)):
        return own
    from mmkg.runs.shard_files import read_shards

    return own | read_shards(folder, digests, shards, prefix)
