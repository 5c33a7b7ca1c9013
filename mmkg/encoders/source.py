"""Finding a pretrained model, by hub name or folder, and pinning its exact version."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmkg.errors import InputError, first_line
from mmkg.store.atomic import file_digest

OPEN_CLIP_PREFIX = "hf-hub:"
OPEN_CLIP_CONFIG = "open_clip_config.json"


@dataclass(frozen=True)
class ModelSource:
    name: str
    folder: Path
    open_clip: bool
    version: str
    """The hub commit, or a digest of the folder's files."""
    repository: str | None = None

    @classmethod
    def find(cls, name: str) -> "ModelSource":
        """Touches the network only for a hub model that was never fetched."""
        folder = Path(name).expanduser()
        if folder.is_dir():
            files = sorted(path for path in folder.iterdir() if path.is_file())
            version = hashlib.sha256("".join(map(file_digest, files)).encode()).hexdigest()
            return cls(name, folder, (folder / OPEN_CLIP_CONFIG).exists(), version)

        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        open_clip = name.startswith(OPEN_CLIP_PREFIX)
        repository = name.removeprefix(OPEN_CLIP_PREFIX)
        config_name = OPEN_CLIP_CONFIG if open_clip else "config.json"
        with loading(name):
            cached = try_to_load_from_cache(repository, config_name)
            config = cached if isinstance(cached, str) else hf_hub_download(repository, config_name)
        snapshot = Path(config).parent
        return cls(name, snapshot, open_clip, snapshot.name, repository)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn whatever stops a model from loading into advice."""
    try:
        yield
    except Exception as error:  # Three libraries and their HTTP clients share no base class.
        raise InputError(
            f"The encoder {name!r} could not be loaded: {first_line(error)}. Check the name and "
            "the connection, name a folder that holds the model (--set text_encoder=FOLDER or "
            "image_encoder=FOLDER), or train without it (--modalities structure)."
        ) from error
