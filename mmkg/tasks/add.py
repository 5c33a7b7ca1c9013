"""From a run, a folder of new things and a table of wrong facts to a run that knows better."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from mmkg.errors import InputError
from mmkg.graph.dataset import Dataset
from mmkg.graph.facts import among
from mmkg.io.options import ReadOptions
from mmkg.io.readers import read_layout, require_columns
from mmkg.runs.folder import RunFolder
from mmkg.runtime.console import counted, note
from mmkg.runtime.working import working
from mmkg.tasks.inspection import role_lines
from mmkg.tasks.links.additions import no_additions, read_additions
from mmkg.tasks.links.removals import wrong_facts
from mmkg.tasks.run import PathLike, Run, load


@working("Adding")
def add(
    run: Run | PathLike,
    folder: PathLike | pd.DataFrame | None = None,
    out: PathLike | None = None,
    *,
    remove: PathLike | pd.DataFrame | None = None,
    overwrite: bool = False,
    device: str | None = None,
    **options: Any,
) -> Run:
    """A new run with the entities and facts of a `folder` as well. `run` stays as it is.

    The folder is laid out like any data, but needs no facts. A DataFrame may stand for it. `out`,
    `overwrite` and `device` are as in `train`, and `options` are those of `load_dataset`.

    `remove` is a file or a DataFrame of wrong facts, such as `Run.suspect` gives. They are taken
    out, and never suggested. If it has labels, only the facts marked as false are.
    """
    if folder is None and remove is None:
        raise InputError("Give a folder of things to add, facts to remove (--remove), or both.")
    run = run if isinstance(run, Run) else load(run, device=device)
    graph, reading = run.stages.data.graph, ReadOptions(**options)
    target = None if out is None else RunFolder(Path(out))
    folder = Path(os.path.expanduser(folder)) if isinstance(folder, str | os.PathLike) else folder
    if isinstance(folder, Path) and not os.path.exists(folder):
        raise InputError(f"{folder} is neither a file nor a folder.")
    if isinstance(remove, str | os.PathLike):
        if not os.path.isfile(remove := Path(os.path.expanduser(remove))):
            raise InputError(f"{remove} is not a file. Give a table of the facts to remove.")
    elif not (remove is None or isinstance(remove, pd.DataFrame)):
        raise InputError(f"remove takes a file or a DataFrame, not a {type(remove).__name__}.")

    with target.claimed(None, overwrite) if target else contextlib.nullcontext():
        new = None if folder is None else read_layout(folder, reading, graph)
        listed = (
            None if remove is None else read_layout(remove, replace(reading, images=None), graph)
        )
        sources = [source for source in (new, listed) if source]
        require_columns(*sources)
        additions = read_additions(new, _named(folder), graph) if new else no_additions(graph)
        wrong = (
            wrong_facts(listed, _named(remove), run.data, additions.entities) if listed else None
        )
        for source in sources:
            for line in [*role_lines(source.roles), *(f"Warning: {w}" for w in source.warnings)]:
                note(line)
        grown = run.grown(additions.newcomers, additions.facts, wrong)
        if new:
            note(_added(run.data, grown.data))
        if listed:
            note(_removed(run.data, grown.data))
        if target:
            grown._save(target)
            target.forget_checkpoints()
    return grown


def _named(given: object) -> str:
    return str(given) if isinstance(given, Path) else f"the {type(given).__name__}"


def _added(old: Dataset, new: Dataset) -> str:
    entities = counted(len(new.graph.entities) - len(old.graph.entities), "entity", "entities")
    facts, false = (
        int((~among(own, old.supplied)).sum()) for own in (new.supplied, new.false_facts)
    )
    return f"Added {entities} and {counted(facts, 'fact')}{f' ({false:,} false)' * bool(false)}."


def _removed(old: Dataset, new: Dataset) -> str:
    gone = new.removed[among(new.removed, torch.cat([*old.splits.values()]))]
    held_out = int((~among(gone, old.train)).sum())
    return f"Removed {counted(len(gone), 'fact')}{f' ({held_out:,} held out)' * bool(held_out)}."
