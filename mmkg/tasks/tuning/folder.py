"""The folder of a search: Optuna's journal, and the best settings so far."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from mmkg.errors import InputError, first_line
from mmkg.runs.names import LOCK
from mmkg.runtime.atomic import write_atomically
from mmkg.runtime.write_errors import writing

JOURNAL, BEST = "study.log", "best.json"
STUDY = "mmkg"


@contextmanager
def opened_study(folder: Path | None, about: Mapping[str, Any], overwrite: bool) -> Iterator[Any]:
    """The folder's study, or a new one. It goes on only if `about` tells the same search."""
    import optuna
    from optuna.storages import JournalStorage
    from optuna.storages.journal import JournalFileBackend

    def study_in(storage: Any) -> Any:
        return optuna.create_study(
            storage=storage, study_name=STUDY, direction="maximize", load_if_exists=True
        )

    if folder is None:
        yield study_in(None)
        return
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder for the search.")
    journal, lock = folder / JOURNAL, filelock.FileLock(folder / LOCK)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another process is writing into {folder}.") from None
    try:
        with writing(folder):
            _prepare(folder, overwrite)
            backend = JournalFileBackend(str(journal), lock_obj=_HeldAlready())  # type: ignore[arg-type]
            study = study_in(JournalStorage(backend))
        before = study.user_attrs.get("about", about)
        if changed := [key for key in about if before.get(key) != about[key]]:
            raise InputError(
                f"{folder} holds a search with other {' and '.join(changed)}. Restore that, choose "
                "another folder, or start again (--overwrite)."
            )
        study.set_user_attr("about", about)
        yield study
    finally:
        lock.release()


class _HeldAlready:
    """In place of the journal's own lock, a file that a killed process would leave behind."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def _prepare(folder: Path, overwrite: bool) -> None:
    journal = folder / JOURNAL
    content = journal.read_bytes() if journal.exists() else b""
    is_ours = f'"study_name":"{STUDY}"'.encode() in content.partition(b"\n")[0].replace(b" ", b"")
    for file in (journal, folder / BEST):
        if not is_ours and file.exists() and file.stat().st_size:
            raise InputError(
                f"{file} is in the way: mmkg did not write it. Move it, or choose another folder."
            )
    if overwrite:
        (folder / BEST).unlink(missing_ok=True)
    if content:
        # A write that was cut short would spoil the next line too.
        os.truncate(journal, 0 if overwrite else content.rfind(b"\n") + 1)


def write_best(folder: Path, best: Mapping[str, Any]) -> None:
    with writing(folder):
        write_atomically(folder / BEST, f"{json.dumps(best, indent=2)}\n".encode())


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Those of a JSON file, or the best of a search's folder."""
    file = Path(os.path.expanduser(path))
    file = file / BEST if file.is_dir() else file
    try:
        found = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read as JSON: {first_line(error)}.") from None
    kinds: dict[str, Any] = {"model": str, "modalities": str | list, "roles": dict}
    if not isinstance(found, dict) or any(
        not isinstance(found[key], kind) for key, kind in kinds.items() if key in found
    ):
        raise InputError(f'{file} must hold settings by name, as in {{"rank": 64}}.')
    return found
