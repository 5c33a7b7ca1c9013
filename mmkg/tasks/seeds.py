"""The same training under several seeds."""

from collections.abc import Callable
from pathlib import Path

from mmkg.errors import InputError
from mmkg.runs.folder import RunFolder
from mmkg.runs.names import MANIFEST
from mmkg.runs.ownership import own_record
from mmkg.runs.record import Seeds
from mmkg.runtime.console import note
from mmkg.tasks.run import PathLike, Run
from mmkg.training.settings import STOPPING_KEYS

TrainOne = Callable[[PathLike | None, dict[str, int]], Run]
"""From a folder, and the settings that differ from the first seed's, to a run."""


def seeds_wanted(count: int | None, out: PathLike | None, resume: bool) -> int:
    """A run that is resumed keeps its number of seeds, unless another is given."""
    if count is None:
        return len(_stored(out)[0] if resume else ()) or 1
    if count < 1:
        raise InputError(f"--seeds must be at least 1, not {count}.")
    return count


def with_seeds(train: TrainOne, count: int, out: PathLike | None, overwrite: bool) -> Run:
    """The first seed's run, with the figures of all. The others go into folders within `out`."""
    earlier, settings = _stored(out)
    run = train(out, {})
    now = run.record.settings.flat()
    # They belong to the run that has just been replaced.
    if overwrite or any(now.get(k) != v for k, v in settings.items() if k not in STOPPING_KEYS):
        for stale in filter(None, (_folder(run, seed) for seed in earlier[1:])):
            RunFolder(stale).discard()
    seeds, metrics = range(now["seed"], now["seed"] + count), [run.record.metrics]
    for seed in seeds[1:]:
        note(f"Seed {seed}:")
        metrics.append(train(_folder(run, seed), {"seed": seed}).record.metrics)
    if count > 1:
        run.record.seeds = Seeds.of(seeds, metrics)
        if run.path:
            with (folder := RunFolder(run.path)).claimed(None, overwrite=True):
                run._save(folder)
    return run


def _folder(run: Run, seed: int) -> Path | None:
    return run.path / f"seed-{seed}" if run.path else None


def _stored(out: PathLike | None) -> tuple[list[int], dict[str, object]]:
    """The seeds and the settings of a run over several seeds that is in this folder."""
    record = None if out is None else own_record(RunFolder(out).path / MANIFEST)
    if not (record and record.get("seeds")):
        return [], {}
    return [*map(int, record["seeds"]["seeds"])], record["settings"]
