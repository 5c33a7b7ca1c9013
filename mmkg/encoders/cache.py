"""Frozen features on disk, by encoder and content."""

import errno
import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import safetensors.torch
from torch import Tensor

from mmkg.errors import InputError
from mmkg.runtime.cache_home import cache_home
from mmkg.runtime.write_errors import OTHER_CACHE, writing

Features = dict[str, Tensor]
_CAUSES = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_READONLY: errno.EACCES,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
}


class FeatureCache:
    """One SQLite file per encoder: a write is whole or absent, and processes can share it."""

    def __init__(self, encoder_identity: str) -> None:
        digest = hashlib.sha256(encoder_identity.encode()).hexdigest()[:24]
        self.path = cache_home() / "features" / f"{digest}.sqlite"

    def get(self, keys: Iterable[str]) -> dict[str, Features]:
        """The features of those keys that are cached."""
        with self._transaction() as database:
            query = "SELECT key, tensors FROM features WHERE key = ?"
            return {
                key: safetensors.torch.load(tensors)
                for wanted in keys
                for key, tensors in database.execute(query, (wanted,))
            }

    def put(self, features: Mapping[str, Features]) -> None:
        rows = [(key, safetensors.torch.save(tensors)) for key, tensors in features.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with writing(self.path, OTHER_CACHE):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with closing(sqlite3.connect(self.path, timeout=600)) as database, database:
                    database.execute(
                        "CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, tensors BLOB)"
                    )
                    yield database
            except sqlite3.Error as error:
                if code := _CAUSES.get(error.sqlite_errorcode & 0xFF):
                    raise OSError(code, os.strerror(code)) from error
                raise InputError(
                    f"The feature cache {self.path} cannot be used: {error}. Delete the file if it "
                    f"is damaged, or {OTHER_CACHE}."
                ) from error
