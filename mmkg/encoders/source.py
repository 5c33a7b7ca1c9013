"""Finding a pretrained model, by hub name or folder, at one exact revision."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmkg.errors import InputError, first_line
from mmkg.runtime.atomic import file_digest

OPEN_CLIP_PREFIX = "hf-hub:"
OPEN_CLIP_CONFIG = "open_clip_config.json"
MODULE_FILES = "[0-9]*_*/*"
"""Where sentence-transformers keeps the pooling and the dense layers."""
_ALL_BUT_WEIGHTS = re.compile(r"[^/]+\.(json|txt|model|codes|spm|tiktoken)|\d+_[^/]+/[^/]+")
# By preference. Of a repository's formats, only the first is downloaded.
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class ModelSource:
    """All loading reads `folder`, so only `find` and `fetch` can touch the network."""

    name: str
    folder: Path
    open_clip: bool
    version: str
    """The hub commit, or a digest of the folder's files."""
    repository: str | None = None
    text_tower: "ModelSource | None" = None
    """The model whose configuration an open_clip model borrows for its text tower."""

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> "ModelSource":
        """Without a `revision`: a folder as it is, or the hub commit that was fetched last."""
        own, _, of_tower = (revision or "").partition("+")
        source = cls._located(name, own or None)
        with loading(name):
            text = source.read(OPEN_CLIP_CONFIG).get("model_cfg", {}).get("text_cfg", {})
        if source.open_clip and (tower := text.get("hf_model_name")):
            return replace(source, text_tower=cls._located(tower, of_tower or None))
        return source

    @classmethod
    def _located(cls, name: str, revision: str | None) -> "ModelSource":
        folder = Path(name).expanduser()
        if folder.is_dir():
            with loading(name):
                version = _digest_of_folder(folder)
            if revision not in (None, version):
                raise InputError(
                    f"The files of the encoder {name!r} have changed since its revision "
                    f"{revision:.12} was recorded. Restore them, or train again from the start."
                )
            return cls(name, folder, (folder / OPEN_CLIP_CONFIG).exists(), version)
        if re.fullmatch("[0-9a-f]{64}", revision or ""):
            raise InputError(f"The encoder's folder {name!r} is gone. Put it back at that path.")

        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        open_clip = name.startswith(OPEN_CLIP_PREFIX)
        repository = name.removeprefix(OPEN_CLIP_PREFIX)
        config = OPEN_CLIP_CONFIG if open_clip else "config.json"
        with loading(f"{name}@{revision}" if revision else name):
            file = try_to_load_from_cache(repository, config, revision=revision)
            if not isinstance(file, str):
                file = hf_hub_download(repository, config, revision=revision)
        snapshot = Path(file).parent
        return cls(name, snapshot, open_clip, snapshot.name, repository)

    @property
    def revision(self) -> str:
        """What `find` takes to give this very model again."""
        return f"{self.version}+{self.text_tower.version}" if self.text_tower else self.version

    def read(self, file: str) -> Any:
        """The content of a JSON file; empty if the model has none of that name."""
        path = self.folder / file
        return json.loads(path.read_bytes()) if path.exists() else {}

    def fetch(self, *wanted: str) -> None:
        """Download the model, unless its weights and a match for one of `wanted` are here."""
        formats = [f"open_clip_{name}" if self.open_clip else name for name in _WEIGHTS]
        if not self.repository or (self.has(*formats) and self.has(*wanted or formats)):
            return
        from huggingface_hub import hf_hub_download

        files = _files_of(self.repository, self.version)
        patterns = (re.compile(name.replace(".", r"(-\d+-of-\d+)?\.")) for name in formats)
        weights = ([*filter(whole_or_shard.fullmatch, files)] for whole_or_shard in patterns)
        # The weights come last, so that having them means having all.
        for file in [*filter(_ALL_BUT_WEIGHTS.fullmatch, files), *next(filter(None, weights), [])]:
            if not (self.folder / file).exists():
                hf_hub_download(self.repository, file, revision=self.version)

    def has(self, *patterns: str) -> bool:
        """Whether some file matches one of these."""
        return any(any(self.folder.glob(pattern)) for pattern in patterns)


def _files_of(repository: str, commit: str) -> list[str]:
    """The hub is asked once. Its client then keeps the list, which tells what a model lacks."""
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    def kept() -> list[str]:
        with suppress(CachedRepoTreeNotFoundError):
            return [file.path for file in get_cached_repo_tree(repository, revision=commit)]
        return []

    if not kept():
        snapshot_download(repository, revision=commit, allow_patterns="*config.json")
    if not (files := kept()):
        raise OSError("some of its files may be missing here, and the hub is out of reach")
    return files


def _digest_of_folder(folder: Path) -> str:
    files = sorted(path for pattern in ("*", MODULE_FILES) for path in folder.glob(pattern))
    read = (f for f in files if f.is_file() and not f.name.startswith(".") and f.suffix != ".md")
    return hashlib.sha256("".join(map(file_digest, read)).encode()).hexdigest()


@contextmanager
def hub_offline() -> Iterator[None]:
    """Any request to the hub fails at once."""
    from huggingface_hub import constants

    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn whatever stops a model from loading into advice."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Three libraries and their HTTP clients share no base class.
        raise InputError(
            f"The encoder {name!r} could not be loaded: {first_line(error)}. Check the name and "
            "the connection, name a folder that holds the model (--set text_encoder=FOLDER or "
            "image_encoder=FOLDER), or train without it (--modalities structure)."
        ) from error
