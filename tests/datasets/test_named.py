import errno
import hashlib
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import mmkg
from mmkg.datasets import named as catalogue
from mmkg.runtime.cache_home import cache_home
from tests.graphs import SHOP, named, write_rows

CONTENT = "".join("\t".join(fact) + "\n" for fact in SHOP).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if self.server.status is None:
            self.rfile.read()  # Says nothing until the client hangs up.
            return
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.status, server.requests = CONTENT, 200, 0
        url = f"http://127.0.0.1:{server.server_port}/triples.tsv"
        files = {"triples.tsv": catalogue.Download(url, hashlib.sha256(CONTENT).hexdigest())}
        monkeypatch.setattr(catalogue, "CATALOGUE", {"shop": catalogue.PublicData("By us.", files)})
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_data_set_is_fetched_once_and_credited(server, capsys):
    assert named(mmkg.load_dataset("shop")) == named(mmkg.load_dataset("SHOP")) == sorted(SHOP)
    assert server.requests == 1
    printed = capsys.readouterr()
    assert "By us." in printed.err
    assert "triples.tsv: " in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (CONTENT[:40], 200, "cut off"),
        (CONTENT[::-1], 200, "not the published file's"),
        (CONTENT, 404, "404"),
    ],
)
def test_a_bad_download_leaves_nothing_behind(server, body, status, message):
    server.body, server.status = body, status
    with pytest.raises(mmkg.InputError, match=message):
        mmkg.load_dataset("shop")
    assert not list((cache_home() / "datasets/shop").iterdir())
    server.body, server.status = CONTENT, 200
    assert named(mmkg.load_dataset("shop")) == sorted(SHOP)


@pytest.mark.parametrize(
    ("limit", "value", "status", "message"),
    [
        ("MAX_DOWNLOAD_BYTES", 40, 200, "larger than 40"),
        ("TIMEOUT_SECONDS", 0.05, None, "timed out"),
    ],
)
def test_a_download_is_limited(server, monkeypatch, limit, value, status, message):
    monkeypatch.setattr(catalogue, limit, value)
    server.status = status
    with pytest.raises(mmkg.InputError, match=message):
        catalogue.fetch("shop")
    assert not list((cache_home() / "datasets/shop").iterdir())


def test_a_download_is_as_readable_as_any_new_file(server, tmp_path):
    (tmp_path / "new").touch()
    fetched = catalogue.fetch("shop") / "triples.tsv"
    assert fetched.stat().st_mode == (tmp_path / "new").stat().st_mode


def test_only_a_download_imports_pooch():
    code = "import sys, mmkg.datasets.named; sys.exit('pooch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_full_disk_is_not_blamed_on_the_download(server, monkeypatch):
    def sync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", sync)
    with pytest.raises(mmkg.InputError, match=r"Free some space.*MMKG_CACHE"):
        mmkg.load_dataset("shop")


def test_a_damaged_cached_file_is_fetched_again(server):
    (catalogue.fetch("shop") / "triples.tsv").write_text("a\tb\tc\n")
    assert named(mmkg.load_dataset("shop")) == sorted(SHOP)


def test_a_local_copy_stands_in(server, tmp_path, monkeypatch):
    write_rows(tmp_path / "Shop/any name.txt", SHOP)
    monkeypatch.setenv("MMKG_DATA", str(tmp_path))
    assert named(mmkg.load_dataset("shop")) == sorted(SHOP)
    assert server.requests == 0


def test_a_misspelt_name_gets_a_hint():
    with pytest.raises(mmkg.InputError, match="Did you mean 'fb15k-237'"):
        mmkg.load_dataset("fb15k237")


def test_the_emoji_graph_is_built_from_its_packages():
    data = mmkg.load_dataset("emoji")
    facts = set(named(data))
    assert {("🥑", "kind", "kind:food-vegetable"), ("👩\u200d🚀", "part", "🚀")} <= facts
    assert data.graph.relations.ids == ["group", "kind", "part", "tag"]
    assert sum(map(bool, data.graph["entity"].pictures)) > 1600
    assert data.warnings == []
