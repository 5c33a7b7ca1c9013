"""From a run and a folder of new things to a run that knows them too."""

import contextlib
import os
from pathlib import Path
from typing import Any

from mmkg.errors import InputError
from mmkg.io.options import ReadOptions
from mmkg.runs.folder import RunFolder
from mmkg.runtime.console import counted, note
from mmkg.tasks.inspection import role_lines
from mmkg.tasks.links.additions import read_additions
from mmkg.tasks.run import Run, load


def add(
    run: Run | str | os.PathLike[str],
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    device: str | None = None,
    **options: Any,
) -> Run:
    """A new run with the entities and facts of a `folder` as well. `run` stays as it is.

    The folder is laid out like any data, but needs no facts. `out`, `overwrite` and `device` are
    as in `train`, and `options` are those of `load_dataset`.
    """
    run = run if isinstance(run, Run) else load(run, device=device)
    path, target = Path(os.path.expanduser(folder)), None if out is None else RunFolder(Path(out))
    if not os.path.exists(path):
        raise InputError(f"{path} is neither a file nor a folder.")
    with target.claimed(None, overwrite) if target else contextlib.nullcontext():
        additions = read_additions(path, ReadOptions(**options), run.stages.data.graph)
        for line in role_lines(additions.source.roles):
            note(line)
        for warning in additions.source.warnings:
            note(f"Warning: {warning}")
        grown = run.grown(additions.newcomers, additions.facts)
        entities = counted(len(additions.newcomers.entities), "entity", "entities")
        false = len(grown.data.false_facts) - len(run.data.false_facts)
        facts = counted(len(grown.data.supplied) - len(run.data.supplied), "fact")
        note(f"Added {entities} and {facts}{f' ({false:,} false)' * bool(false)}.")
        if target:
            grown._save(target)
            target.forget_checkpoints()
    return grown
