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
from benchmarks.footage import CAMERA, write_dataset
from topawr.data.dataset import open_dataset
from topawr.support.errors import TopawrError

COMMIT = "c" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = unquote(urlparse(self.path).path), self.server.files
        if path == "/api/whoami-v2":
            return self.reply(b'{"name": "me"}')
        if "/me/cubes" not in path:
            return self.reply(b"{}", 404, {"X-Error-Code": "RepoNotFound"})
        if "/resolve/" in path:
            name = path.split(f"/{self.server.commit}/")[1]
            self.server.fetched.add(name)
            return self.reply(
                files[name],
                headers={"X-Repo-Commit": self.server.commit, "ETag": hashlib.sha1(files[name]).hexdigest()},
            )
        tree = [
            {"type": "file", "path": n, "size": len(x), "oid": hashlib.sha1(x).hexdigest()} for n, x in files.items()
        ]
        info = {"id": "me/cubes", "sha": self.server.commit, "siblings": [{"rfilename": name} for name in files]}
        return self.reply(json.dumps(tree if "/tree/" in path else info).encode())

    do_HEAD = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith(("/repos/create", "/validate-yaml", "/tag/main")):
            self.server.asked[self.path] = json.loads(body)
            return self.reply(json.dumps({"url": f"{constants.ENDPOINT}/datasets/me/clean"}).encode())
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


def files_of(root):
    return {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*") if file.is_file()}


@pytest.fixture
def hub(recorded, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files, server.commit = files_of(recorded), COMMIT
    server.fetched, server.uploaded, server.asked = set(), {}, {}
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_relabel_with_a_camera_fetches_only_metadata_and_video_and_train_the_rest(hub, qwen, tmp_path):
    result = topawr.relabel("me/cubes", model=qwen, episodes="0", camera="front")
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


def test_an_export_is_uploaded_only_with_push_and_never_over_a_dataset(hub, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)  # this server does not speak it
    topawr.export("me/cubes", out="local")
    topawr.export("me/cubes", push="me/clean", dry_run=True)
    with pytest.raises(TopawrError, match="already has a dataset"):
        topawr.export("me/cubes", out="clean", push="me/cubes")
    assert (hub.uploaded, hub.asked, (tmp_path / "clean").exists()) == ({}, {}, False)

    result = topawr.export("me/cubes", out="clean", push="me/clean")
    assert result.pushed.endswith("/datasets/me/clean")
    assert hub.uploaded == files_of(result.root)
    created = hub.asked["/api/repos/create"]
    assert created.get("private") or created["visibility"] == "private"
    assert hub.asked["/api/datasets/me/clean/tag/main"] == {"tag": "v3.0"}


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


def test_a_folder_of_videos_on_the_hub(hub, squares, model):
    hub.files = {
        "a.mp4": (squares / f"videos/{CAMERA}/000.mp4").read_bytes(),
        "list.csv": b"video,task\na.mp4,Push it.",
    }
    assert topawr.relabel("me/cubes").episodes == [0]


def test_a_downloads_own_notes_may_be_cut_short(hub, tmp_path):
    dataset = open_dataset("me/cubes")
    listing = next(tmp_path.glob("lerobot/me/cubes/.cache/topawr/support/files-*.json"))
    listing.write_text(listing.read_text()[:30])
    dataset.fetch([dataset.episodes[0].data])
    assert dataset.episodes[0].data.is_file()
    listing.with_name("commit").write_text("")
    with pytest.raises(TopawrError, match="commit is damaged"):
        dataset.fetch_videos(dataset.episodes, dataset.cameras[0])
