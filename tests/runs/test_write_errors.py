"""A failed write names a cure that fits its cause and its command."""

import errno
import os
import shutil
import sqlite3

import pytest
import torch

import mmkg
from mmkg.encoders.cache import FeatureCache
from mmkg.runtime import mapped
from mmkg.runtime.cache_home import cache_home
from tests.graphs import write_rows

QUICK = {"model": "complex", "epochs": 1, "rank": 4}


def fail_with(monkeypatch, code, where="os.fsync"):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(where, fail)


def message_of(call, *arguments, **keywords):
    with pytest.raises(mmkg.InputError) as raised:
        call(*arguments, **keywords)
    return str(raised.value)


@pytest.mark.parametrize(
    ("code", "cure"),
    [
        (errno.ENOSPC, "Free some space"),
        (errno.EDQUOT, "Free some of your disk quota"),
        (errno.EACCES, "Get permission"),
        (errno.EROFS, "Mount that disk"),
    ],
)
def test_commands_that_cannot_resume_get_the_cure_alone(shop, tmp_path, monkeypatch, code, cure):
    new = write_rows(tmp_path / "new/triples.tsv", [("new", "colour", "item0")])
    fail_with(monkeypatch, code)
    for message in (
        message_of(mmkg.add, shop, new, tmp_path / "run"),
        message_of(mmkg.write_report, shop, tmp_path / "page.html"),
    ):
        assert cure in message
        assert message.endswith("(--out).")


def test_resume_is_named_only_once_this_training_has_a_checkpoint(grouped, tmp_path, monkeypatch):
    mmkg.train(grouped, tmp_path, **QUICK)
    fail_with(monkeypatch, errno.ENOSPC)
    assert "--resume" not in message_of(mmkg.train, grouped, tmp_path, overwrite=True, **QUICK)
    assert "--resume" in message_of(mmkg.train, grouped, tmp_path, resume=True, **QUICK)


def test_a_run_that_may_not_be_read_is_not_called_damaged(shop, tmp_path, monkeypatch):
    folder = shutil.copytree(shop.path, tmp_path / "run")
    fail_with(monkeypatch, errno.EACCES, "pathlib.Path.read_bytes")
    assert "run.json. Get permission" in message_of(mmkg.load, folder)


def test_a_mapped_tensor_takes_its_room_at_once(monkeypatch):
    """A sparse file on a full disk would end the process with SIGBUS."""
    sizes, memmap = [], mapped.np.memmap

    def measured(file, *arguments, **keywords):
        sizes.append(os.fstat(file.fileno()).st_size)
        return memmap(file, *arguments, **keywords)

    monkeypatch.setattr(mapped, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(mapped.np, "memmap", measured)
    assert mapped.mapped_zeros(1000, 300).add_(1).sum() == 300_000
    assert sizes == [1_200_000]


def test_a_mapped_tensor_without_a_cache_names_the_variable(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MMKG_CACHE", str(tmp_path / "file/cache"))
    monkeypatch.setattr(mapped, "MOST_BYTES_IN_MEMORY", 0)
    assert "MMKG_CACHE" in message_of(mapped.mapped_zeros, 3)


@pytest.mark.skipif(os.name == "nt", reason="Windows makes up a home for any user")
def test_a_cache_in_a_missing_home_names_the_variable(monkeypatch):
    monkeypatch.setenv("MMKG_CACHE", "~no-such-user/cache")
    assert "Set MMKG_CACHE" in message_of(cache_home)


def test_a_full_feature_cache_asks_for_space(monkeypatch):
    def with_little_room(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 4")
        return database

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", with_little_room)
    with pytest.raises(mmkg.InputError, match=r"Free some space.*MMKG_CACHE"):
        FeatureCache("an encoder").put({"a": {"pooled": torch.zeros(100_000)}})
