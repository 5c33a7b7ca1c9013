"""Which picture files belong to which entity."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

from mmkg.errors import InputError
from mmkg.graph.vocabulary import canonical
from mmkg.io.options import ReadOptions, several

FOLDER_NAMES = ("images", "photos", "pictures", "fb15k-images", "wn18-images")
# Hidden files, and what systems, cameras and people leave beside pictures.
_NO_PICTURE = re.compile(
    r"(?i)(^|/)(\.|(thumbs\.db|desktop\.ini|__macosx|@eadir)(/|$))"
    r"|\.(txt|md|json|xml|xmp|aae|csv|tsv|mov|mp4)$"
)


class PictureFinder:
    """Finds pictures by the paths in tables, then by the file names in the pictures folder."""

    def __init__(self, data: Path, options: ReadOptions) -> None:
        self.data_folder = (data if data.is_dir() else data.parent).resolve()
        self.folders = _resolved(options.images or _picture_folders(data))
        if options.images and not self.folders[0].is_dir():
            raise InputError(f"{options.images} (from --images) is not a folder.")
        self.allowed = [self.data_folder, *self.folders, *_resolved(options.allow_folders)]
        self.named: set[str] = set()
        self.missing: list[str] = []
        self.remote: list[str] = []

    def look_beside(self, sheet: Path) -> None:
        """A catalogue's folder of pictures may stand beside its file."""
        self.folders = self.folders or _resolved(_picture_folders(sheet.parent))
        self.allowed += self.folders

    def named_in(self, cell: str, place: str) -> list[str]:
        """The files that a cell names: one path or several, each a file or a folder."""
        is_remote, files = re.match(r"(?i)(https?|ftp|data):", cell), None
        parts = re.split(r"[|\n]|(?<=\w)[,;](?: +|(?=http))" if is_remote else r"[|\n]", cell)
        if len(parts) == 1 and not is_remote and (files := self._locate(cell, place)) is None:
            parts = re.split("[;,]", cell)
        if len(parts) > 1:
            return [f for part in parts if part.strip() for f in self.named_in(part.strip(), place)]
        if files is None:
            (self.remote if is_remote else self.missing).append(cell[:80])
        return files or []

    def _locate(self, written: str, place: str) -> list[str] | None:
        # Magento writes /m/b/mb01.jpg for a file below its folder of pictures.
        written = re.sub(r"^/(?=(\w)/[\w-]/(?i:\1))", "", written)
        for base in (self.data_folder, *self.folders):
            path = Path(os.path.realpath(base / written.replace("\\", "/").replace("\0", "")))
            self._check_allowed(path, written, place)
            if os.path.exists(path):
                for file in (files := list(_files_in(path))):
                    self._check_allowed(Path(file), written, place)
                self.named.update(files)
                return files
        return None

    def _check_allowed(self, path: Path, written: str, place: str) -> None:
        if not any(path.is_relative_to(folder) for folder in self.allowed):
            raise InputError(
                f"{place}: the picture path {written!r} leads outside {self.data_folder}. "
                f"Move the picture there, or allow it with --allow-folder {path.parent}."
            )

    def by_name(self, ids: Callable[[], list[str]]) -> Iterator[tuple[str, str, dict[str, str]]]:
        """For each entry of the pictures folder: the id that it bears, its name and its files."""
        owners = _owners(ids()) if self.folders else {}
        for entry in (entry for folder in self.folders for entry in sorted(folder.iterdir())):
            name = canonical(entry.name if entry.is_dir() else entry.stem)
            # What a table says of a file outranks the file's name.
            if files := {f: shown for f, shown in _files_in(entry).items() if f not in self.named}:
                yield owners.get(name) or owners.get(name.casefold(), ""), name, files


def _picture_folders(data: Path) -> list[Path]:
    return [own for own in sorted(data.glob("*/")) if own.name.lower() in FOLDER_NAMES]


def _resolved(folders: object) -> list[Path]:
    return [Path(folder).expanduser().resolve() for folder in several(folders)]


def _owners(ids: list[str]) -> dict[str, str]:
    """File name to id: the id itself, or another spelling that only one id has."""
    claims = defaultdict(set)
    for id_ in ids:
        bare = canonical(id_).removeprefix("<").removesuffix(">")
        for spelling in (
            *(bare, quote(bare, safe=""), re.sub(r'[/\\:*?"<>|]', "_", bare)),
            bare.lstrip("/").replace("/", "."),  # FB15k-237-IMG: /m/027rn is m.027rn
            re.sub(r"^\d{8}$", r"n\g<0>", bare),  # WN18-IMG follows ImageNet
            re.sub(r".*://(.*[/#])?", "", bare),
        ):
            claims[spelling.casefold()].add(id_)
    unique = {spelling: ids.pop() for spelling, ids in claims.items() if len(ids) == 1}
    return unique | {canonical(id_): id_ for id_ in ids}


def _files_in(entry: Path) -> dict[str, str]:
    """The file itself, or the pictures below a folder: each real path, and how it is called."""
    paths = filter(Path.is_file, sorted(entry.rglob("*")) if entry.is_dir() else [entry])
    files = {os.path.realpath(path): "/".join(path.parts[len(entry.parts) - 1 :]) for path in paths}
    return {real: shown for real, shown in files.items() if not _NO_PICTURE.search(shown)}
