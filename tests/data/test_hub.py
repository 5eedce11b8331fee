"""The real Hub client against a small server on this machine that speaks the Hub's protocol."""

import base64
import hashlib
import json
import os
import re
import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from huggingface_hub import constants

import topawr
from benchmarks.footage import CAMERA, write_dataset
from tests import tiny
from topawr.data.choose import colour_cameras
from topawr.data.dataset import open_dataset
from topawr.support.errors import TopawrError

COMMIT = "c" * 40


@dataclass
class Repository:
    files: dict = field(default_factory=dict)
    private: bool = True
    tags: list = field(default_factory=list)


class Hub(BaseHTTPRequestHandler):
    """`me/cubes` has the server's `files`, and `others` has the other repositories."""

    def repository(self):
        name = re.search(r"(me|teetone)/[\w.-]+|$", self.path)[0]
        return name, Repository(self.server.files) if name == "me/cubes" else self.server.others.get(name)

    def do_GET(self):
        path, (repo_id, repository) = unquote(urlparse(self.path).path), self.repository()
        if path == "/api/whoami-v2":
            return self.reply(b'{"name": "me"}')
        if repository is None:
            return self.reply(b"{}", 404, {"X-Error-Code": "RepoNotFound"})
        hashes = {name: hashlib.sha1(content).hexdigest() for name, content in repository.files.items()}
        if "/resolve/" in path:
            name = path.partition("/resolve/")[2].partition("/")[2]
            self.server.fetched.add(name)
            headers = {"X-Repo-Commit": self.server.commit, "ETag": hashes[name]}
            return self.reply(repository.files[name], headers=headers)
        siblings = [{"rfilename": name} for name in hashes]
        answer = {"id": repo_id, "sha": self.server.commit, "private": repository.private, "siblings": siblings}
        if "/tree/" in path:
            answer = [{"type": "file", "path": x, "size": len(repository.files[x]), "oid": hashes[x]} for x in hashes]
        elif path.endswith("/refs"):
            tags = [{"name": tag, "ref": f"refs/tags/{tag}", "targetCommit": COMMIT} for tag in repository.tags]
            answer = {"branches": [], "converts": [], "tags": tags}
        return self.reply(json.dumps(answer).encode())

    do_HEAD = do_GET

    def do_POST(self):
        body, (repo_id, repository) = self.rfile.read(int(self.headers["Content-Length"])), self.repository()
        if "/commit/" in self.path or "/tag/" in self.path:
            if not self.server.changes_left:
                return self.reply(b"{}", 403)
            self.server.changes_left -= 1
        if self.path.endswith(("/repos/create", "/validate-yaml", "/tag/main")):
            self.server.asked[self.path] = asked = json.loads(body)
            if "tag" in asked:
                repository.tags.append(asked["tag"])
            if "name" in asked:  # as on the Hub, one that exists keeps its visibility
                repo_id = f"me/{asked['name']}"
                self.server.others.setdefault(repo_id, Repository(private=asked.get("visibility") == "private"))
            kind = "datasets/" if asked.get("type") == "dataset" else ""
            return self.reply(json.dumps({"url": f"{constants.ENDPOINT}/{kind}{repo_id}"}).encode())
        if "/preupload/" in self.path:
            files = [
                {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]
            ]
            return self.reply(json.dumps({"files": files}).encode())
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                name, content = line["value"]["path"], base64.b64decode(line["value"]["content"])
                self.server.uploaded[name] = repository.files[name] = content
        address = f"{constants.ENDPOINT}/datasets/{repo_id}/commit/{COMMIT}"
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


def files_of(root):
    return {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*") if file.is_file()}


@contextmanager
def serving(files, monkeypatch, handler=Hub):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.files, server.commit, server.others = files, COMMIT, {}
    server.fetched, server.uploaded, server.asked, server.changes_left = set(), {}, {}, 99
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def hub(recorded, monkeypatch):
    with serving(files_of(recorded), monkeypatch) as server:
        yield server


def test_relabel_with_a_camera_fetches_only_metadata_and_video_and_train_the_rest(hub, model, tmp_path):
    result = topawr.relabel("me/cubes", episodes="0", camera="front", check=False)
    assert result.path == tmp_path / "lerobot/me/cubes/scores/topawr.parquet"
    assert {name.split("/")[0] for name in hub.fetched} == {"meta", "videos"}
    assert not hub.uploaded

    assert tiny.train("me/cubes", "steps=1", "weighting.method=uniform").repo_id == "me/cubes"
    assert any(name.startswith("data/") for name in hub.fetched)


def test_a_download_remembers_its_id_when_it_is_named_by_its_folder(hub):
    open_dataset("me/cubes", Path("data/here"))
    assert open_dataset("data/here").repo_id == "me/cubes"


def test_the_users_own_copy_is_never_downloaded_over(hub, recorded, model, tmp_path):
    copy = shutil.copytree(recorded, tmp_path / "lerobot/me/cubes", ignore=shutil.ignore_patterns("data"))
    topawr.relabel("me/cubes", episodes="0", check=False)
    with pytest.raises(TopawrError, match="is missing"):
        topawr.train("awr_sim_pick_cube", steps=1)
    assert not hub.fetched
    assert not (copy / "data").exists()


def test_push_uploads_the_label_file_alone(hub, model):
    result = topawr.relabel("me/cubes", episodes="0", push=True, check=False)
    assert hub.uploaded == {"scores/topawr.parquet": result.path.read_bytes()}


@pytest.mark.parametrize(
    ("given", "message"), [("me/typo", "cannot be fetched"), ("./no/such/folder", "neither a folder")]
)
def test_an_unknown_dataset_leaves_nothing_behind(hub, given, message, tmp_path):
    with pytest.raises(TopawrError, match=message):
        topawr.relabel(given)
    assert not (tmp_path / "lerobot").exists()


def test_an_id_without_lerobots_date_stamp_gets_the_hint(hub, tmp_path):
    (tmp_path / "lerobot/me/mine_20261201_101500").mkdir(parents=True)
    with pytest.raises(TopawrError, match="Did you mean me/mine_20261201_101500"):
        topawr.relabel("me/mine")


def test_a_named_camera_is_fetched_alone_and_one_without_files_is_not_chosen(hub, squares, model):
    info = json.loads((squares / "meta/info.json").read_text())
    info["features"] = {f"observation.images.{name}": {"dtype": "video"} for name in ("ghost", "wrist", "top")}
    (squares / "meta/info.json").write_text(json.dumps(info))
    shutil.copytree(squares / "videos" / CAMERA, squares / "videos/observation.images.wrist")
    hub.files = files_of(squares)
    topawr.relabel("me/cubes", episodes="2-3", camera="top")
    assert {name for name in hub.fetched if not name.startswith("meta/")} == {
        f"videos/{CAMERA}/00{n}.mp4" for n in (2, 3)
    }
    assert topawr.relabel("me/cubes", episodes="2-3").camera == CAMERA
    assert {name for name in hub.fetched if "wrist" in name} == {
        f"videos/observation.images.wrist/00{n}.mp4" for n in (2, 3)
    }


@pytest.mark.parametrize("edited", [False, True])
def test_episodes_added_on_the_hub_are_labelled_unless_the_user_has_changed_the_copy(edited, hub, model, tmp_path):
    hub.files = files_of(write_dataset(tmp_path / "set", [20, 21]))
    rows = topawr.relabel("me/cubes").path.parents[1] / "meta/episodes.jsonl"
    if edited:
        rows.write_text(rows.read_text() + "\n")
    hub.files, hub.commit, hub.fetched = files_of(write_dataset(tmp_path / "set", [20, 21, 22])), "d" * 40, set()
    assert topawr.relabel("me/cubes").measured == ([] if edited else [2])
    assert hub.fetched == (set() if edited else {"meta/episodes.jsonl", f"videos/{CAMERA}/002.mp4"})


def test_an_update_never_deletes_a_file_that_the_user_has_changed(hub):
    dataset = open_dataset("me/cubes")
    dataset.fetch([file := dataset.episodes[0].data])
    mine = file.read_bytes()
    os.utime(file, (0, file.stat().st_mtime + 60))
    hub.files[file.relative_to(dataset.root).as_posix()], hub.commit = b"newer", "d" * 40
    open_dataset("me/cubes", update=True)
    assert file.read_bytes() == mine


def test_a_folder_of_videos_on_the_hub(hub, squares, model):
    hub.files = {
        "a.mp4": (squares / f"videos/{CAMERA}/000.mp4").read_bytes(),
        "list.csv": b"video,task\na.mp4,Push it.",
    }
    assert topawr.relabel("me/cubes").episodes == [0]


def test_a_downloads_own_notes_may_be_cut_short(hub):
    dataset = open_dataset("me/cubes")
    moved = open_dataset(str(dataset.root.rename("moved")))  # the Hub's library remembers a listing by its path
    (listing,) = moved.root.glob(".cache/huggingface/trees/*.json")
    listing.write_text(listing.read_text()[:30])
    moved.fetch([moved.episodes[0].data])
    assert moved.episodes[0].data.is_file()
    (moved.root / ".cache/topawr/commit").write_text("")
    with pytest.raises(TopawrError, match="commit is damaged"):
        moved.fetch_videos(moved.episodes, moved.cameras[0])


def test_a_download_of_an_earlier_release_knows_its_files_offline(hub, monkeypatch):
    root = open_dataset("me/cubes").root.rename("moved")
    shutil.rmtree(root / ".cache/huggingface")
    (root / f".cache/topawr/files-{COMMIT}.json").write_text(json.dumps(dict.fromkeys(hub.files, "hash")))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert colour_cameras(open_dataset("moved")) == ["observation.images.front"]
