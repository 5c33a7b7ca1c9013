"""A model hub on the loopback interface, with an empty cache of its client."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.requests, self.is_down = {}, [], False

    def publish(self, name, folder):
        """Makes the folder's files the main branch, and gives their commit."""
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        commit = _digest(b"".join(files.values()))
        self.commits[name, commit] = self.commits[name, "main"] = commit, files
        return commit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        path = unquote(urlsplit(self.path).path).removeprefix("/api/models")
        owner, name, action, revision, file, *_ = [*path[1:].split("/", 4), "", "", ""]
        commit, files = self.server.commits.get((f"{owner}/{name}", revision), ("", {}))
        body = files.get(file)
        if action == "tree" and files:
            listed = [
                {"type": "file", "path": own, "size": len(content), "oid": _digest(content)}
                for own, content in files.items()
            ]
            body = json.dumps(listed).encode()
        body = None if self.server.is_down else body
        self.send_response(403 if self.server.is_down else 404 if body is None else 200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", _digest(body or b""))
        self.send_header("Content-Length", len(body or b""))
        if body is None and not self.server.is_down:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def _digest(content):
    return hashlib.sha1(content).hexdigest()


@contextmanager
def serving(cache, monkeypatch):
    with Hub() as hub:
        hub.cache, url = cache, f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()
