"""Telling by its content whether mmkg wrote a file. One that cannot be read is not mmkg's."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors

from mmkg.errors import InputError

UNREADABLE = (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError)
# Earlier reports have no signature. Signed ones have a third <meta> here, and so never match.
_UNSIGNED_REPORT = re.compile(
    rb"""\s*<!doctype html>\n<html lang="en">\n<head>\n(<meta [^\n]*>\n){2}"""
    rb"""<meta http-equiv="Content-Security-Policy" [^\n]* script-src 'sha256-[^\n]*>\n"""
    rb"<title>(Missing facts|Analogies)[:<]"
)


def own_record(path: Path) -> dict[str, Any] | None:
    """The content of a `run.json`, if it is a run's."""
    try:
        record = json.loads(_content(path))
        is_own = isinstance(record["format"], int) and is_digest(record["digest"])
        return record if is_own and isinstance(record["files"], dict) else None
    except UNREADABLE:
        return None


def own_checkpoint(path: Path, stage: str) -> dict[str, Any] | None:
    """The state in a checkpoint. A copy that a user saved under another stage's name is theirs."""
    if not os.path.isfile(path):
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata()
        state = json.loads(metadata["state"])
        is_own = "format" in state and isinstance(state, dict) and is_digest(metadata["digest"])
        is_own = is_own and isinstance(state.get("files", {}), dict)
        return state if is_own and metadata.get("stage", stage) == stage else None
    except UNREADABLE:
        return None


def signed(page: bytes) -> bytes:
    """The page with its digest in a last line, so that an edited report counts as the user's."""
    return page + f"\n<!-- mmkg {hashlib.sha256(page).hexdigest()} -->".encode()


def is_own_report(path: Path) -> bool:
    try:
        page = _content(path)
    except OSError:
        return False
    return page == signed(page.rpartition(b"\n")[0]) or bool(_UNSIGNED_REPORT.match(page))


def _content(path: Path) -> bytes:
    return path.read_bytes() if os.path.isfile(path) else b""


def is_digest(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", text))


def require_own_or_absent(file: Path, is_own: Callable[[Path], object]) -> None:
    if os.path.lexists(file) and not is_own(file):
        raise in_the_way(file)


def in_the_way(file: Path) -> InputError:
    return InputError(
        f"{file} is in the way: mmkg did not write it, or it is damaged. Move it, or choose "
        "another folder."
    )


def writable(path: str | os.PathLike[str], overwrite: bool, suffixes: tuple[str, ...]) -> Path:
    """Checked before the work, so that none is done in vain."""
    file = Path(os.path.expanduser(path))
    if file.suffix.lower() not in suffixes:
        raise InputError(f"{file}: the file's name must end in {' or '.join(suffixes)}.")
    if not file.parent.is_dir():
        raise InputError(f"{file} cannot be written: there is no folder {file.parent}.")
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists. Choose another name, or replace it (--overwrite).")
    return file
