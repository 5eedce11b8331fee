"""The real Hub client against a small server on this machine that speaks the Hub's protocol."""

import base64
import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pytest
from huggingface_hub import constants

import topawr
from topawr.errors import TopawrError

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = unquote(urlparse(self.path).path), self.server.files
        if "/me/cubes" not in path:
            return self.reply(b"{}", 404, {"X-Error-Code": "RepoNotFound"})
        if "/resolve/" in path:
            name = path.split(f"/{COMMIT}/")[1]
            self.server.fetched.add(name)
            return self.reply(
                files[name], headers={"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(files[name]).hexdigest()}
            )
        tree = [
            {"type": "file", "path": n, "size": len(x), "oid": hashlib.sha1(x).hexdigest()} for n, x in files.items()
        ]
        info = {"id": "me/cubes", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        return self.reply(json.dumps(tree if "/tree/" in path else info).encode())

    do_HEAD = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "/preupload/" in self.path:
            files = [
                {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]
            ]
            return self.reply(json.dumps({"files": files}).encode())
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                self.server.uploaded[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
        address = f"{constants.ENDPOINT}/datasets/me/cubes/commit/{COMMIT}"
        return self.reply(json.dumps({"commitUrl": address, "commitOid": COMMIT}).encode())

    def reply(self, body, status=200, headers=()):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(recorded, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files = {str(f.relative_to(recorded)): f.read_bytes() for f in recorded.rglob("*") if f.is_file()}
    server.fetched, server.uploaded = set(), {}
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_relabel_fetches_only_metadata_and_video_and_train_the_rest(hub, qwen, tmp_path):
    result = topawr.relabel("me/cubes", model=qwen, episodes="0")
    assert result.path == tmp_path / "lerobot/me/cubes/scores/topawr.parquet"
    assert {name.split("/")[0] for name in hub.fetched} == {"meta", "videos"}
    assert not hub.uploaded

    assert topawr.train("awr_sim_pick_cube", steps=1).repo_id == "me/cubes"
    assert any(name.startswith("data/") for name in hub.fetched)


def test_a_download_remembers_its_id_when_it_is_named_by_its_folder(hub, qwen):
    topawr.relabel("me/cubes", root="data/here", model=qwen, episodes="0")
    assert topawr.train("awr_sim_pick_cube", "dataset.repo_id=data/here", steps=1).repo_id == "me/cubes"


def test_the_users_own_copy_is_never_downloaded_over(hub, recorded, qwen, tmp_path):
    own = shutil.copytree(recorded, tmp_path / "lerobot/me/cubes", ignore=shutil.ignore_patterns("data"))
    topawr.relabel("me/cubes", model=qwen, episodes="0")
    with pytest.raises(TopawrError, match="is missing"):
        topawr.train("awr_sim_pick_cube", steps=1)
    assert not hub.fetched
    assert not (own / "data").exists()


def test_push_uploads_the_label_file_alone(hub, qwen):
    result = topawr.relabel("me/cubes", model=qwen, episodes="0", push=True)
    assert hub.uploaded == {"scores/topawr.parquet": result.path.read_bytes()}


@pytest.mark.parametrize(
    ("given", "message"), [("me/typo", "cannot be fetched"), ("./no/such/folder", "neither a folder")]
)
def test_an_unknown_dataset_leaves_nothing_behind(hub, given, message, tmp_path):
    with pytest.raises(TopawrError, match=message):
        topawr.relabel(given)
    assert not (tmp_path / "lerobot").exists()
