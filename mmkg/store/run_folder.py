"""The run folder. `docs/run-folder.md` describes the format.

A file of a finished run has its digest in its name, and `run.json`, written last, lists them. So
one rename switches from an old run to a new one, and no crash leaves a mixture.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import safetensors
from torch import Tensor

from mmkg.errors import InputError, first_line
from mmkg.store.atomic import PARTIAL_SUFFIX, write_atomically
from mmkg.store.tensors import digest_of, to_bytes

FORMAT = 1
MANIFEST = "run.json"
CHECKPOINT = "checkpoint.safetensors"
LATER_STAGES = ("analogies", "links", "final")
LOCK = ".mmkg-lock"
TAG_LENGTH = 12


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(os.path.expanduser(path))

    def is_finished(self) -> bool:
        return os.path.isfile(self.path / MANIFEST)

    def _refuse_to_lose_a_run(self, resume: bool | None, overwrite: bool) -> None:
        has_checkpoint = (self.path / CHECKPOINT).exists()
        if overwrite or (resume and has_checkpoint):
            return
        if has_checkpoint or self.is_finished():
            go_on = ", go on with it (--resume)" if has_checkpoint and resume is not None else ""
            raise InputError(
                f"{self.path} already holds a run. Choose another folder{go_on}, "
                "or replace it (--overwrite)."
            )

    @contextlib.contextmanager
    def claimed(self, resume: bool | None, overwrite: bool) -> Iterator[None]:
        """Be the only writer. A folder that was made for nothing is removed again.

        `resume` is None for a command that cannot resume.
        """
        if os.path.isfile(self.path):
            raise InputError(f"{self.path} is a file. Give a folder for the run.")
        is_new = not os.path.exists(self.path)
        lock = filelock.FileLock(self.path / LOCK)
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                raise InputError(f"Another process is training into {self.path}.") from None
        try:
            self._refuse_to_lose_a_run(resume, overwrite)
            for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            yield
        finally:
            lock.release()
            with contextlib.suppress(OSError):
                (self.path / LOCK).unlink(missing_ok=True)
                if is_new:
                    self.path.rmdir()

    def write(self, record: Mapping[str, Any], parts: Mapping[str, bytes]) -> None:
        """`parts` maps a name such as `weights.safetensors` to the content."""
        digests = {part: hashlib.sha256(content).hexdigest() for part, content in parts.items()}
        manifest = {"format": FORMAT, **record, "files": digests}
        manifest["digest"] = _digest_of_record(manifest)
        with self._writing():
            for part, content in parts.items():
                write_atomically(self._file(part, digests[part]), content)
            text = json.dumps(manifest, indent=2, ensure_ascii=False, allow_nan=False)
            write_atomically(self.path / MANIFEST, f"{text}\n".encode())
            for part, digest in digests.items():
                for older in self.path.glob(part.replace(".", f"-{'[0-9a-f]' * TAG_LENGTH}.")):
                    if older != self._file(part, digest):
                        older.unlink()

    def read(self, *parts: str) -> tuple[dict[str, Any], list[bytes]]:
        """The record and the content of these parts, checked against their digests."""
        if not self.is_finished():
            if os.path.exists(self.path / CHECKPOINT):
                raise InputError(
                    f"{self.path} holds an unfinished run. Repeat its `mmkg train` command with "
                    "--resume."
                )
            raise InputError(
                f"{self.path} is not a run: it has no {MANIFEST}. `mmkg train` makes one."
            )
        with self.reading(MANIFEST):
            record = json.loads((self.path / MANIFEST).read_bytes())
            self._check_format(record["format"])
            if record["digest"] != _digest_of_record(record):
                raise ValueError("its content has changed")
            digests = [record["files"][part] for part in parts]
            if not all(re.fullmatch("[0-9a-f]{64}", digest) for digest in digests):
                raise ValueError("it lists an impossible digest")
        contents = []
        for part, digest in zip(parts, digests, strict=True):
            file = self._file(part, digest)
            with self.reading(file.name):
                contents.append(file.read_bytes())
                if hashlib.sha256(contents[-1]).hexdigest() != digest:
                    raise ValueError("its content has changed")
        return record, contents

    def write_checkpoint(
        self, state: Mapping[str, Any], tensors: Mapping[str, Tensor], stage: str = ""
    ) -> None:
        text = json.dumps({"format": FORMAT, **state})
        content = to_bytes(tensors, {"state": text, "digest": digest_of(tensors, text)})
        with self._writing():
            write_atomically(self._checkpoint(stage), content)

    def read_checkpoint(self, stage: str = "") -> tuple[dict[str, Any], dict[str, Tensor]] | None:
        path = self._checkpoint(stage)
        if not path.exists():
            return None
        with self.reading(path.name), safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata()
            state = json.loads(metadata["state"])
            self._check_format(state["format"])
            # Cloned, or they would keep the file mapped while we replace it.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if digest_of(tensors, metadata["state"]) != metadata["digest"]:
                raise ValueError("its content has changed")
        return state, tensors

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise InputError(
                f"{self.path / name} is damaged: {cause}. Restore it from a copy, or train again."
            ) from error

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. What it held before is whole. "
                "Mend that, then repeat the command with --resume."
            ) from error

    def _check_format(self, version: int) -> None:
        if version > FORMAT:
            raise InputError(
                f"{self.path} is in run format {version}, and this mmkg reads up to {FORMAT}. "
                "Upgrade mmkg."
            )

    def forget_checkpoints(self, stages: tuple[str, ...] = ("", *LATER_STAGES)) -> None:
        with self._writing():
            for stage in stages:
                self._checkpoint(stage).unlink(missing_ok=True)

    def _checkpoint(self, stage: str) -> Path:
        assert not stage or stage in LATER_STAGES
        return self.path / (CHECKPOINT.replace(".", f"-{stage}.") if stage else CHECKPOINT)

    def _file(self, part: str, digest: str) -> Path:
        return self.path / part.replace(".", f"-{digest[:TAG_LENGTH]}.")


def _digest_of_record(record: Mapping[str, Any]) -> str:
    content = {key: value for key, value in record.items() if key != "digest"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
