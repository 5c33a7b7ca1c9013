import pytest

from tests.encoders.hub import serving


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(tmp_path / "hub cache", monkeypatch) as server:
        yield server
