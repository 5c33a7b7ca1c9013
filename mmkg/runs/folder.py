"""The run folder. `docs/run-folder.md` describes the format."""

import contextlib
import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import filelock
import safetensors
from torch import Tensor

from mmkg.errors import InputError, first_line
from mmkg.runs.checksums import is_checksum, is_intact
from mmkg.runs.names import (
    ANY_TAG,
    LOCK,
    MANIFEST,
    REPORT,
    STAGES,
    TAG_LENGTH,
    checkpoint_file,
    part_file,
)
from mmkg.runs.ownership import (
    UNREADABLE,
    is_own_report,
    own_checkpoint,
    own_record,
    require_own_or_absent,
)
from mmkg.runs.parts import Staged, digests_of, own_parts, remove_parts, switching
from mmkg.runtime import processes
from mmkg.runtime.atomic import PARTIAL_SUFFIX, write_atomically
from mmkg.runtime.tensors import digest_of, to_bytes
from mmkg.runtime.write_errors import writing

FORMAT = 2


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.expanduser(path))
        self._can_resume = False

    def is_finished(self) -> bool:
        return os.path.isfile(self.path / MANIFEST)

    def _refuse_to_lose_a_run(self, resume: bool | None, overwrite: bool) -> None:
        has_checkpoint = self._has_checkpoint()
        if overwrite or (resume and has_checkpoint):
            return
        if has_checkpoint or self.is_finished():
            go_on = ", go on with it (--resume)" if has_checkpoint and resume is not None else ""
            raise InputError(
                f"{self.path} already holds a run. Choose another folder{go_on}, "
                "or replace it (--overwrite)."
            )

    @contextlib.contextmanager
    def claimed(
        self, resume: bool | None, overwrite: bool, stages: Collection[str] = ()
    ) -> Iterator[None]:
        """Be the only writer. A folder that was made for nothing is removed again.

        `resume` is None for a command that cannot resume, and so writes no checkpoint.
        `stages` are the later stages that will write one.
        """
        if os.path.isfile(self.path):
            raise InputError(f"{self.path} is a file. Give a folder for the run.")
        is_new = not os.path.exists(self.path)
        lock = filelock.FileLock(self.path / LOCK)
        with self.writing():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                raise InputError(f"Another process is training into {self.path}.") from None
        try:
            require_own_or_absent(self.path / MANIFEST, own_record)
            for stage in () if resume is None else ("", *stages):
                self._replaceable_checkpoint(stage)
            self._refuse_to_lose_a_run(resume, overwrite)
            with self.writing():
                for leftover in self.path.glob(f".{ANY_TAG}{PARTIAL_SUFFIX}"):
                    shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
            yield
        finally:
            lock.release()
            with contextlib.suppress(OSError):
                (self.path / LOCK).unlink(missing_ok=True)
                if is_new:
                    self.path.rmdir()

    @contextlib.contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder within this one for each process, all of which must call it."""

        def made() -> str:
            name = f".{secrets.token_hex(TAG_LENGTH // 2)}{PARTIAL_SUFFIX}"
            with self.writing():
                (self.path / name).mkdir()
            return name

        shared = self.path / processes.from_first(made)
        try:
            if processes.anyone(not os.path.isdir(shared)):
                raise InputError(
                    f"Not all machines see the same {self.path}, and each process writes its own "
                    "shard there. Choose a folder on a shared file system, or set shard=false."
                )
            with self.writing():
                (own := shared / str(processes.rank())).mkdir()
            yield own
            processes.wait_for_all()
        finally:
            if not processes.rank():
                shutil.rmtree(shared, ignore_errors=True)

    def write(self, record: Mapping[str, Any], parts: Mapping[str, bytes | Staged]) -> None:
        """`parts` maps a name such as `weights.safetensors` to the content."""
        digests = digests_of(parts)
        manifest = {"format": FORMAT, **record, "files": digests}
        manifest["digest"] = _digest_of_record(manifest)
        text = json.dumps(manifest, indent=2, ensure_ascii=False, allow_nan=False)
        with self.writing():
            require_own_or_absent(self.path / MANIFEST, own_record)
            with switching(self.path, parts, digests):
                self._remove_report()
                write_atomically(self.path / MANIFEST, f"{text}\n".encode())

    def discard(self) -> None:
        """Remove the run that is here, and the folder unless it has files of the user's."""
        self.forget_checkpoints()
        with self.writing():
            own = own_parts(self.path)
            if own_record(self.path / MANIFEST):
                (self.path / MANIFEST).unlink()
            remove_parts(self.path, own)
            self._remove_report()
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def _remove_report(self) -> None:
        if is_own_report(self.path / REPORT):
            (self.path / REPORT).unlink()

    def read(self, *parts: str) -> tuple[dict[str, Any], list[Path]]:
        """The record and the files of these parts, checked against their digests."""
        if not self.is_finished():
            if self._has_checkpoint():
                raise InputError(
                    f"{self.path} holds an unfinished run. Repeat its `mmkg train` command with "
                    "--resume."
                )
            raise InputError(
                f"{self.path} is not a run: it has no {MANIFEST}. `mmkg train` makes one."
            )
        if re.search("[\ud800-\udfff]", str(self.path)):
            raise InputError(
                f"The path {str(self.path)!r} is not UTF-8. Rename it to open the run."
            )
        with self.reading(MANIFEST):
            record = json.loads((self.path / MANIFEST).read_bytes())
            self._check_format(record["format"])
            if record["digest"] != _digest_of_record(record):
                raise ValueError("its content has changed")
            digests = {part: record["files"][part] for part in parts}
            if not all(map(is_checksum, digests.values())):
                raise ValueError("it lists an impossible digest")
        return record, self.checked_files(digests)

    def checked_files(self, digests: Mapping[str, str]) -> list[Path]:
        """The files of the parts that should have these `digests`."""
        with ThreadPoolExecutor() as pool:
            return list(pool.map(self._checked_file, digests, digests.values()))

    def _checked_file(self, part: str, digest: str) -> Path:
        file = part_file(self.path, part, digest)
        with self.reading(file.name):
            if not is_intact(file, digest):
                raise ValueError("its content has changed")
        return file

    def write_checkpoint(
        self,
        state: Mapping[str, Any],
        tensors: Mapping[str, Tensor],
        stage: str = "",
        shards: Mapping[str, Staged] = {},
    ) -> None:
        files = {"files": digests_of(shards)} if shards else {}
        text = json.dumps({"format": FORMAT, **state, **files})
        metadata = {"state": text, "digest": digest_of(tensors, text), "stage": stage}
        with self.writing():
            path = self._replaceable_checkpoint(stage)
            with self._switching_checkpoint(stage, shards):
                write_atomically(path, to_bytes(tensors, metadata))
        self._can_resume = True

    def _switching_checkpoint(
        self, stage: str, shards: Mapping[str, Staged]
    ) -> contextlib.AbstractContextManager[None]:
        """A checkpoint without shards is one file, and needs no journal."""
        if shards or "files" in (own_checkpoint(checkpoint_file(self.path, stage), stage) or ()):
            return switching(self.path, shards, digests_of(shards))
        return contextlib.nullcontext()

    def read_checkpoint(
        self, stage: str = "", is_mapped: bool = False
    ) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        """Its state, and its tensors but for those in shards. If it `is_mapped`, they take no
        memory, and must be gone before the next checkpoint is written."""
        path = checkpoint_file(self.path, stage)
        if not path.exists():
            return None
        with self.reading(path.name), safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata()
            state = json.loads(metadata["state"])
            self._check_format(state["format"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if digest_of(tensors, metadata["state"]) != metadata["digest"]:
                raise ValueError("its content has changed")
        self._can_resume = True
        # Cloned, or they would keep the file mapped while we replace it.
        return state, tensors if is_mapped else {name: x.clone() for name, x in tensors.items()}

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise InputError(
                f"Cannot read {error.filename or self.path / name}. Get permission to read it."
            ) from error
        except UNREADABLE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise InputError(
                f"{self.path / name} is damaged: {cause}. Restore it from a copy, or train again."
            ) from error

    def writing(self) -> contextlib.AbstractContextManager[None]:
        # Before this training has a checkpoint, --resume would go on with an earlier run.
        go_on = "The last checkpoint here is whole: --resume goes on from it."
        return writing(self.path, more=go_on if self._can_resume else "")

    def _check_format(self, version: int) -> None:
        if version > FORMAT:
            raise InputError(
                f"{self.path} is in run format {version}, and this mmkg reads up to {FORMAT}. "
                "Upgrade mmkg."
            )

    def forget_checkpoints(self, stages: tuple[str, ...] = STAGES) -> None:
        with self.writing():
            for stage in stages:
                if own_checkpoint(checkpoint_file(self.path, stage), stage):
                    with self._switching_checkpoint(stage, {}):
                        checkpoint_file(self.path, stage).unlink()

    def _replaceable_checkpoint(self, stage: str) -> Path:
        path = checkpoint_file(self.path, stage)
        require_own_or_absent(path, lambda file: own_checkpoint(file, stage))
        return path

    def _has_checkpoint(self) -> bool:
        return any(
            own_checkpoint(checkpoint_file(self.path, stage), stage) for stage in ("", "tokens")
        )


def _digest_of_record(record: Mapping[str, Any]) -> str:
    content = {key: value for key, value in record.items() if key != "digest"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
