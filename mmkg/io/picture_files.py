"""Which picture files belong to which entity."""

import os
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from mmkg.errors import InputError
from mmkg.graph.vocabulary import canonical
from mmkg.io.options import ReadOptions
from mmkg.io.source import Source

FOLDER_NAMES = ("images", "photos", "pictures", "fb15k-images", "wn18-images")
_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}
# Files that cameras and people leave beside pictures.
_NOT_PICTURES = {".txt", ".md", ".json", ".xml", ".xmp", ".aae", ".csv", ".tsv", ".mov", ".mp4"}


class PictureFinder:
    """Finds pictures by the paths in tables, then by the file names in the pictures folder."""

    def __init__(self, data: Path, options: ReadOptions) -> None:
        self.data_folder = (data if data.is_dir() else data.parent).resolve()
        self.folders = []
        if options.images is not None:
            self.folders = [Path(options.images).expanduser().resolve()]
            if not self.folders[0].is_dir():
                raise InputError(f"{options.images} (from --images) is not a folder.")
        elif data.is_dir():
            self.folders = [
                entry.resolve()
                for entry in sorted(data.iterdir())
                if entry.name.lower() in FOLDER_NAMES and entry.is_dir()
            ]
        self.allowed = [self.data_folder, *self.folders, *options.allowed_folders]
        self.named: set[str] = set()
        self.missing: list[str] = []
        self.remote: list[str] = []

    def named_in(self, cell: str, place: str) -> list[str]:
        """The files that a cell names: one path or several, each a file or a folder."""
        if len(parts := re.split(r"[|\n]", cell)) > 1:
            return [f for part in parts if part.strip() for f in self.named_in(part.strip(), place)]
        if re.match(r"(https?|ftp|data):", cell, re.IGNORECASE):
            self.remote.append(cell[:80])
            return []
        if (found := self._locate(cell, place)) is not None:
            return found
        files: list[str] = []
        for part in filter(None, map(str.strip, re.split("[;,]", cell))):
            if (found := self._locate(part, place)) is None:
                self.missing.append(part)
            files += found or []
        return files

    def _locate(self, written: str, place: str) -> list[str] | None:
        relative = written.replace("\\", "/").replace("\0", "")
        for base in (self.data_folder, *self.folders):
            path = Path(os.path.realpath(base / relative))
            self._check_allowed(path, written, place)
            if os.path.exists(path):
                files = [file.resolve() for file in _files_in(path)]
                for file in files:
                    self._check_allowed(file, written, place)
                self.named.update(map(str, files))
                return list(map(str, files))
        return None

    def _check_allowed(self, path: Path, written: str, place: str) -> None:
        if not any(path.is_relative_to(folder) for folder in self.allowed):
            raise InputError(
                f"{place}: the picture path {written!r} leads outside {self.data_folder}. "
                f"Move the picture there, or allow it with --allow-folder {path.parent}."
            )

    def finish(self, source: Source) -> None:
        """Give each entity the files named after it, and report what matched nothing."""
        known = source.run.entities.ids if source.run is not None else []
        owners = _owners([*known, *source.entity_ids()]) if self.folders else {}
        unmatched = []
        # Pictures that are added with nothing else are each a new entity.
        is_told = bool(source.entities) or any(source.facts.values())
        for entry in (entry for folder in self.folders for entry in sorted(folder.iterdir())):
            name = canonical(entry.name if entry.is_dir() else entry.stem)
            owner = owners.get(name) or owners.get(name.casefold())
            files = {str(file.resolve()): file for file in _files_in(entry)}
            # What a table says of a file outranks the file's name.
            files = {real: file for real, file in files.items() if real not in self.named}
            if owner is None and files and source.run is not None and not is_told:
                source.listed_entities.add(owner := name)
            if owner is not None:
                source.entities[owner].pictures.update(files)
            else:
                unmatched += [str(file.relative_to(entry.parent)) for file in files.values()]
        source.warn_of("picture", "matching no entity", unmatched)
        source.warn_of("picture", "named but not found", self.missing)
        source.warn_of("picture", "given as web addresses, which are never fetched", self.remote)


def _owners(ids: list[str]) -> dict[str, str]:
    """File name to id: the id itself, or another spelling that only one id has."""
    claims = defaultdict(set)
    for id_ in ids:
        bare = canonical(id_).removeprefix("<").removesuffix(">")
        spellings = [
            bare,
            quote(bare, safe=""),
            re.sub(r'[/\\:*?"<>|]', "_", bare),
            bare.lstrip("/").replace("/", "."),  # FB15k-237-IMG: /m/027rn is m.027rn
        ]
        if bare.isdigit() and len(bare) == 8:
            spellings.append(f"n{bare}")  # WN18-IMG follows ImageNet
        if "://" in bare:
            spellings.append(re.split("[/#]", bare)[-1])
        for spelling in spellings:
            claims[spelling.casefold()].add(id_)
    unique = {spelling: ids.pop() for spelling, ids in claims.items() if len(ids) == 1}
    return unique | {canonical(id_): id_ for id_ in ids}


def _files_in(entry: Path) -> list[Path]:
    """The file itself, or the files below a folder, less what is plainly no picture."""
    paths = sorted(entry.rglob("*")) if entry.is_dir() else [entry]
    return [
        path
        for path in paths
        if path.is_file()
        and path.suffix.lower() not in _NOT_PICTURES
        and not any(
            part.startswith(".") or part.lower() in _SYSTEM_FILES
            for part in path.relative_to(entry.parent).parts
        )
    ]
