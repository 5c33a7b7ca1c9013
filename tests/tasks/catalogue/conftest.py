from types import SimpleNamespace

import pytest

import mmkg
from tests.sheets import furniture, with_gaps


@pytest.fixture(scope="session")
def fill(tiny, tmp_path_factory):
    """`mmkg.fill` with the tiny encoders, and one cache for all calls."""
    cache = str(tmp_path_factory.mktemp("cache"))

    def run(*arguments, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MMKG_CACHE", cache)
            return mmkg.fill(*arguments, **tiny | options)

    return run


@pytest.fixture(scope="session")
def store(fill, tmp_path_factory):
    """A sheet of furniture, filled and kept. Tests must not change it."""
    truth, folder = furniture(), tmp_path_factory.mktemp("store")
    sheet, run = with_gaps(truth), folder / "run"
    filled = fill(sheet, folder / "filled.csv", run=run)
    return SimpleNamespace(truth=truth, sheet=sheet, run=run, filled=filled)
