"""Public data sets by name: fetched on demand, checked by hash, and kept in the cache."""

import hashlib
import http.client
import json
import os
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from mmkg.datasets.emoji import CREDIT as EMOJI_CREDIT
from mmkg.datasets.emoji import write_emoji_graph
from mmkg.errors import InputError, first_line
from mmkg.runtime.atomic import file_digest, replacing
from mmkg.runtime.cache_home import cache_home
from mmkg.runtime.console import note, progress
from mmkg.runtime.write_errors import CURES, OTHER_CACHE, writing

MAX_DOWNLOAD_BYTES = 256 * 1024**2
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str

    def fetch(self, target: Path) -> None:
        """`target` appears only if it is whole and right."""
        digest, size = hashlib.sha256(), 0
        with (
            urllib.request.urlopen(self.url, timeout=TIMEOUT_SECONDS) as response,
            replacing(target) as file,
        ):
            expected = int(response.headers.get("Content-Length") or 0) or None
            with progress(target.name, expected, unit="B", unit_scale=True, leave=False) as bar:
                while size <= MAX_DOWNLOAD_BYTES and (chunk := response.read(1 << 16)):
                    file.write(chunk)
                    digest.update(chunk)
                    size += len(chunk)
                    bar.update(len(chunk))
            if expected and size < expected:
                raise ValueError(f"it was cut off after {size:,} of {expected:,} bytes")
            if digest.hexdigest() != self.sha256:
                raise ValueError("its SHA-256 hash is not the published file's")


@dataclass(frozen=True)
class PublicData:
    credit: str
    files: dict[str, Download]


CATALOGUE = {
    name: PublicData(entry["credit"], {file: Download(**at) for file, at in entry["files"].items()})
    for name, entry in json.loads(Path(__file__).with_name("catalogue.json").read_bytes()).items()
}


def names() -> list[str]:
    return ["emoji", *CATALOGUE]


def fetch(name: str) -> Path:
    """The DATA folder of a named data set."""
    folder = cache_home() / "datasets" / name
    note(EMOJI_CREDIT if name == "emoji" else CATALOGUE[name].credit)
    with writing(folder, OTHER_CACHE):
        folder.parent.mkdir(parents=True, exist_ok=True)
        if name == "emoji":
            _build_emoji(folder)
        else:
            _download(name, folder)
    return folder


def _download(name: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    wanted = {
        file: download
        for file, download in CATALOGUE[name].files.items()
        if not ((folder / file).exists() and file_digest(folder / file) == download.sha256)
    }
    local = _local_copies(name) if wanted else {}
    for file, download in wanted.items():
        if download.sha256 in local:
            download = Download(local[download.sha256].resolve().as_uri(), download.sha256)
        try:
            download.fetch(folder / file)
        except (OSError, ValueError, http.client.HTTPException) as error:
            if isinstance(error, OSError) and error.errno in CURES:
                raise  # The disk failed, not the download.
            raise InputError(
                f"{download.url} could not be fetched: {first_line(error)}. Try again, or give the "
                f"path of your own copy of {name} as DATA."
            ) from error


def _local_copies(name: str) -> dict[str, Path]:
    """By hash, the files in the folders of this name, in any letter case, within $MMKG_DATA."""
    root = os.environ.get("MMKG_DATA")
    folders = [path for path in Path(root).rglob("*/") if path.name.lower() == name] if root else []
    files = (path for folder in folders for path in folder.glob("*") if path.is_file())
    return {file_digest(path): path for path in files}


def _build_emoji(folder: Path) -> None:
    if folder.exists():
        return
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        built = Path(scratch) / folder.name
        write_emoji_graph(built)
        try:
            built.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another process was quicker.
                raise
