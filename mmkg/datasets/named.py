"""Public data sets by name: fetched on demand, checked by hash, and kept in the cache."""

import json
import os
import tempfile
from dataclasses import dataclass
from http.client import IncompleteRead
from pathlib import Path
from typing import Any

from tqdm.utils import CallbackIOWrapper

from mmkg.datasets.emoji import CREDIT as EMOJI_CREDIT
from mmkg.datasets.emoji import write_emoji_graph
from mmkg.errors import InputError, first_line
from mmkg.runtime.atomic import file_digest, replacing, write_atomically
from mmkg.runtime.cache_home import cache_home
from mmkg.runtime.console import note, progress
from mmkg.runtime.write_errors import OTHER_CACHE, writing

MAX_DOWNLOAD_BYTES = 256 * 1024**2
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str

    def fetch(self, target: Path) -> None:
        """`target` appears only if it is whole and right."""
        import pooch

        pooch.retrieve(self.url, self.sha256, target.name, target.parent, downloader=self._stream)

    def _stream(self, url: str, partial: str, _: object) -> None:
        """pooch's downloader, with a limit on the size and mmkg's progress bar."""
        import pooch

        def begin(response: Any, **_: Any) -> None:
            bar.reset(int(response.headers.get("Content-Length") or 0))

        def advance(size: int) -> None:
            bar.update(size)
            if file.tell() > MAX_DOWNLOAD_BYTES:
                raise ValueError(f"it is larger than {MAX_DOWNLOAD_BYTES:,} bytes")

        download = pooch.HTTPDownloader(
            chunk_size=1 << 16,
            timeout=TIMEOUT_SECONDS,
            hooks={"response": begin},
            headers={"Accept-Encoding": "identity"},  # So that the bar's total is the file's size.
        )
        bar = progress(url.rpartition("/")[2], None, unit="B", unit_scale=True, leave=False)
        # pooch's own file would not be synced, and only its owner could read it.
        with bar, replacing(Path(partial)) as file:
            download(url, CallbackIOWrapper(advance, file, "write"), None)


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
            write_atomically(folder / file, local[download.sha256].read_bytes())
            continue
        from requests import RequestException

        try:
            download.fetch(folder / file)
        except (RequestException, ValueError) as error:  # Any other OSError is the disk's.
            raise InputError(
                f"{download.url} could not be fetched: {_cause(error)}. Try again, or give the "
                f"path of your own copy of {name} as DATA."
            ) from error


def _cause(error: BaseException) -> str:
    """The innermost error: `requests` wraps it in so many words that `first_line` would lose it."""
    if isinstance(error, IncompleteRead):
        return "it was cut off"
    if "does not match the known hash" in str(error):
        return "its SHA-256 hash is not the published file's"
    inner = [own for own in (error.__cause__, *error.args) if isinstance(own, BaseException)]
    return _cause(inner[0]) if inner else first_line(error)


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
