"""Replacing the parts of a run, so that no crash leaves a mixture.

A part has its digest in its name, and `run.json`, written last, lists the parts. So one rename
switches from an old run to a new one. A checkpoint lists its shards in the same way.
"""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from mmkg.runs.checksums import checksum, is_intact
from mmkg.runs.names import ANY_TAG, JOURNAL, MANIFEST, STAGES, checkpoint_file, part_file
from mmkg.runs.ownership import in_the_way, own_checkpoint, own_record
from mmkg.runtime.atomic import write_atomically


class Staged(NamedTuple):
    """A complete file under `RunFolder.staging`, by its path within the run folder."""

    path: Path
    digest: str


def digests_of(parts: Mapping[str, bytes | Staged]) -> dict[str, str]:
    return {
        part: own.digest if isinstance(own, Staged) else checksum(own)
        for part, own in parts.items()
    }


@contextlib.contextmanager
def switching(
    folder: Path, parts: Mapping[str, bytes | Staged], digests: Mapping[str, str]
) -> Iterator[None]:
    """Put the `parts` in place, for the block to list. Then those that nothing lists go."""
    own = own_parts(folder)
    # Those that are there already stay: Windows cannot replace a file that an open run has mapped.
    present = set()
    for part, digest in digests.items():
        if os.path.lexists(file := part_file(folder, part, digest)):
            if is_intact(file, digest):
                present.add(file.name)
            elif file.name not in own:
                raise in_the_way(file)
    new = {part_file(folder, part, digests[part]).name: content for part, content in parts.items()}
    own |= new.keys()
    # So that the next write knows for ours what a crash in this one leaves behind.
    write_atomically(folder / JOURNAL, "\n".join(own).encode())
    for name, content in new.items():
        if name in present:
            continue
        if isinstance(content, Staged):
            (folder / content.path).replace(folder / name)
        else:
            write_atomically(folder / name, content)
    yield
    # Windows keeps a file that an open run has mapped. The journal then still lists it.
    with contextlib.suppress(PermissionError):
        remove_parts(folder, own - new.keys() - _listed_parts(folder))
        (folder / JOURNAL).unlink()


def remove_parts(folder: Path, names: Collection[str]) -> None:
    for part in folder.glob(f"*-{ANY_TAG}.*"):
        if part.name in names:
            part.unlink()


def own_parts(folder: Path) -> set[str]:
    """The files of the run that is here, of its checkpoints, and of writes that did not end."""
    journal = folder / JOURNAL
    unfinished = journal.read_text("utf-8", "replace").split() if journal.exists() else ()
    return {*_listed_parts(folder), *unfinished}


def _listed_parts(folder: Path) -> set[str]:
    lists = [own_checkpoint(checkpoint_file(folder, stage), stage) for stage in STAGES]
    lists.append(own_record(folder / MANIFEST))
    listed = (item for own in lists if own for item in own.get("files", {}).items())
    return {part_file(folder, part, str(digest)).name for part, digest in listed}
