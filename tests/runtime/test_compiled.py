"""Compiled loops in an install that cannot be written.

A file stands where a folder would have to be, which stops the superuser too.
"""

import errno
import runpy

import numba
import pytest

from mmkg.runtime.cache_home import cache_home

SOURCE = (
    "from mmkg.runtime.compiled import compiled\n\n@compiled\ndef twice(x):\n    return 2 * x\n"
)


@pytest.fixture
def load(tmp_path, monkeypatch):
    (tmp_path / "loops.py").write_text(SOURCE)
    (tmp_path / "__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return lambda: runpy.run_path(str(tmp_path / "loops.py"), run_name=__name__)["twice"]


def test_it_caches_in_mmkgs_folder_and_leaves_numbas_setting(load):
    first, second = load(), load()
    assert first(2) == second(2) == 4
    assert second.stats.cache_hits
    assert list((cache_home() / "compiled").rglob("*.nbc"))
    assert numba.config.CACHE_DIR == ""


def test_a_folder_chosen_for_numba_comes_first(load, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "chosen"))
    assert load()(2) == 4
    assert list((tmp_path / "chosen").rglob("*.nbc"))


@pytest.mark.parametrize("cache", ["{}/__pycache__/cache", "~no-such-user/cache"])
def test_it_runs_where_nothing_can_be_written(load, tmp_path, monkeypatch, cache):
    monkeypatch.setenv("MMKG_CACHE", cache.format(tmp_path))
    assert load()(2) == 4


def test_it_runs_on_a_full_disk(load, monkeypatch):
    def replace(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.replace", replace)
    assert load()(2) == 4
