"""What the review page's server gives, and to whom."""

import shutil
import stat
import threading
from pathlib import Path
from urllib.request import url2pathname

import httpx
import numpy as np
import psutil
import pytest

import topawr
from benchmarks.footage import CAMERA, moving_picture, write_video
from tests import tiny
from topawr.data.dataset import open_dataset
from topawr.data.video import scan_file
from topawr.support.errors import TopawrError
from topawr.ui.review.changes import SetVerdict
from topawr.ui.review.media import Videos, overlay
from topawr.ui.review.session import Session
from topawr.ui.review.token import review_token

BAD = {"action": "verdict", "episode": 1, "verdict": "bad"}


@pytest.fixture
def served():
    """The dataset, the server, and a client that asks for the dataset's routes as the page does."""
    server = topawr.review(root := tiny.copy_as_v21(), port=0, browser=False, wait=False)
    origin, token = server.url.split("/?token=")
    with httpx.Client(base_url=origin, params={"token": token}, headers={"Origin": origin}, trust_env=False) as client:
        client.base_url = f"{origin}/{client.get('overview').json()['dataset']}"
        yield root, server, client
    server.stop()


def test_without_the_token_nothing_is_read_or_changed(served):
    root, server, client = served
    origin = client.headers["Origin"]
    pictures = ["episodes/0/0.mp4", "episodes/0/0.jpg", "episodes/0/ending/0.jpg", "starts/0"]
    paths = [f"{origin}/", f"{origin}/review.js", f"{origin}/overview", "episodes/0", "episodes/0/joints", *pictures]
    assert {client.get(path).status_code for path in paths} == {200}
    for params in ({}, {"token": ""}, {"token": "0" * 48}, {"token": "é"}):
        client.params = params
        answers = [client.get(path) for path in paths]
        answers += [client.post("marks", json=BAD), client.post("export", json={"dry_run": False})]
        assert {answer.status_code for answer in answers} == {403}
        assert not any(server.url[-48:] in answer.text for answer in answers)
    assert (topawr.mark(root).bad, Path("outputs/datasets").exists()) == ([], False)


def test_the_token_lasts_and_is_replaced_once_others_could_read_it(tmp_path):
    token = review_token()
    (path,) = (tmp_path / "lerobot/.topawr").iterdir()
    assert (review_token(), stat.S_IMODE(path.stat().st_mode)) == (token, 0o600)
    path.chmod(0o644)
    assert (review_token() != token, stat.S_IMODE(path.stat().st_mode)) == (True, 0o600)
    path.write_text("")
    assert len(review_token()) == 48


def test_the_browser_is_started_without_the_token_in_its_command_line(tmp_path, monkeypatch):
    addresses, started = [], threading.Event()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr("webbrowser.open", lambda address: addresses.append(address) or started.set())
    server = topawr.review(tiny.copy(), port=0, wait=False)
    assert started.wait(60)
    file = Path(url2pathname(addresses[0].removeprefix("file://")))
    assert (server.url in file.read_text(), stat.S_IMODE(file.stat().st_mode)) == (True, 0o600)
    server.stop()
    assert (review_token() in addresses[0], file.exists()) == (False, False)


def test_a_change_that_arrives_twice_counts_once(served):
    root, _, client = served
    first = client.post("marks", json=BAD | {"id": "1"}).json()
    client.post("marks", json=BAD | {"id": "2", "verdict": "good"})
    again = client.post("marks", json=BAD | {"id": "1"}).json()
    assert (again["before"], topawr.mark(root).good) == (first["before"], [1])


def test_the_page_opens_with_marks_that_no_longer_fit_and_names_them(squares):
    topawr.mark(squares, bad=2)
    write_video(squares / f"videos/{CAMERA}/002.mp4", moving_picture(42, 64, 64, seed=99), 10)
    session = Session(open_dataset(str(squares)), None)
    list(session.read_all())
    assert "episode 2 (bad)" in session.overview()["notices"][-1]
    session.change(session.current()[0].name, SetVerdict(**BAD | {"episode": 2}))
    assert ("no longer fit" in str(session.overview()), topawr.mark(squares).bad) == (False, [2])


def test_it_listens_on_loopback_alone_and_says_when_its_port_is_taken(served):
    root, server, _ = served
    listening = [link.laddr for link in psutil.Process().net_connections() if link.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == server.port] == ["127.0.0.1"]
    with pytest.raises(TopawrError, match=f"Cannot listen on port {server.port}"):
        topawr.review(root, port=server.port, browser=False)


def test_it_takes_changes_only_from_its_own_page(served):
    root, server, client = served
    renamed = {"Host": "site.example", "Origin": "http://site.example"}
    for headers in ({"Origin": "http://site.example"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, renamed):
        assert client.post("marks", json=BAD, headers=headers).status_code == 403
        assert client.post("export", json={"dry_run": False}, headers=headers).status_code == 403
    for headers in (renamed, {"Sec-Fetch-Site": "cross-site"}):
        assert client.get("episodes/0/0.mp4", headers=headers).status_code == 403
    assert "another dataset" in client.post(f"http://127.0.0.1:{server.port}/earlier/marks", json=BAD).json()["error"]
    assert topawr.mark(root).bad == []
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert (client.post("marks", json=BAD, headers=tunnel).status_code, topawr.mark(root).bad) == (200, [1])


def test_it_serves_only_the_datasets_videos_and_refuses_what_makes_no_sense(served, tmp_path):
    root, _, client = served
    video = open_dataset(str(root)).episodes[2].videos[CAMERA][0]
    outside = video.rename(tmp_path / "private.mp4")
    video.symlink_to(outside)
    assert "leads out of the dataset" in client.get("episodes/2/0.mp4").json()["error"]
    for path in ("episodes/8/0.mp4", "episodes/0/1.mp4", "episodes/0/-1.jpg", "meta/info.json", "../docs"):
        assert client.get(path).status_code in (404, 409)
    assert client.get("episodes/0/0.mp4", headers={"Range": "bytes=4-7"}).content == b"ftyp"
    cut = {"action": "cut", "episode": 1, "start": 1.0, "end": 2.0}
    undo = {"action": "undo", "episode": 1, "before": {"cuts": [[5, 900]]}, "after": {}}
    for wrong in (cut | {"start": 99}, cut | {"end": 0.5}, cut | {"episode": 8}, BAD | {"verdict": "so-so"}, undo):
        assert client.post("marks", json=wrong).status_code in (409, 422)
    assert not (root / "scores/marks.json").exists()


def test_a_mark_that_is_made_at_once_later_learns_of_its_episodes_copies(squares):
    listing, videos = squares / "meta/episodes.jsonl", squares / "videos" / CAMERA
    lines = listing.read_text().splitlines(keepends=True)
    shutil.copy(videos / "003.mp4", videos / "014.mp4")
    listing.write_text("".join([*lines, lines[3].replace('"episode_index": 3', '"episode_index": 14')]))
    session = Session(open_dataset(str(squares)), None)
    session.change(session.current()[0].name, SetVerdict(**BAD | {"episode": 14}))
    list(session.read_all())
    assert topawr.mark(squares).bad == [14]
    listing.write_text("".join(lines))
    assert topawr.mark(squares).bad == []


@pytest.mark.parametrize("kind", ["shared AV1 file", "B-frames"])
def test_a_video_that_browsers_play_is_copied_frame_for_frame(kind, tmp_path):
    root = tiny.copy() if kind == "shared AV1 file" else tiny.copy_as_v21()
    if kind == "B-frames":
        path = open_dataset(str(root)).episodes[3].videos[CAMERA][0]
        write_video(path, moving_picture(26, 64, 64), 10, options={"bf": "3", "b_strategy": "0"})
    episode = (dataset := open_dataset(str(root))).episodes[3]
    copy = scan_file(Videos(tmp_path).file("name", dataset, episode, CAMERA, converted=False))
    np.testing.assert_allclose(copy.times, np.arange(26) / 10, atol=1e-6)
    np.testing.assert_array_equal(copy.read(range(26)), episode.footage(CAMERA).read(range(26)))


def test_the_overlay_has_every_object_and_no_frame_of_a_moved_camera():
    table = next(moving_picture(1, 128, 128)) // 2
    frames = np.stack([*[table] * 5, np.roll(table, 40, axis=1) + 100])
    for place, frame in enumerate(frames[:5]):
        frame[100:112, 20 * place + 10 : 20 * place + 22] = (0, 255, 255)
    picture, used = overlay(frames)
    assert (used, picture[106, 16:116:20].tolist()) == ([0, 1, 2, 3, 4], [[0, 255, 255]] * 5)
    np.testing.assert_array_equal(picture[:90], table[:90])
