"""What the review page's server gives, and to whom."""

import shutil

import httpx
import numpy as np
import psutil
import pytest

import topawr
from benchmarks.footage import CAMERA, moving_picture, write_video
from tests import tiny
from topawr.data.dataset import open_dataset
from topawr.data.video import scan_file
from topawr.labels.marks import Mark
from topawr.support.errors import TopawrError
from topawr.ui.review.media import Videos, overlay
from topawr.ui.review.session import Session

BAD = {"action": "verdict", "episode": 1, "verdict": "bad"}


@pytest.fixture
def served():
    """The dataset, the server, and a client that asks for the dataset's routes as the page does."""
    server = topawr.review(root := tiny.copy_as_v21(), port=0, browser=False, wait=False)
    with httpx.Client(base_url=server.url, headers={"Origin": server.url.rstrip("/")}, trust_env=False) as client:
        client.base_url = server.url + client.get("overview").json()["dataset"]
        yield root, server, client
    server.stop()


def test_it_listens_on_loopback_alone_and_says_when_its_port_is_taken(served):
    root, server, _ = served
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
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
    assert "another dataset" in client.post(f"{server.url}earlier/marks", json=BAD).json()["error"]
    assert topawr.mark(root).bad == []
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert (client.post("marks", json=BAD, headers=tunnel).status_code, topawr.mark(root).bad) == (200, [1])


def test_it_serves_only_the_datasets_videos_and_refuses_what_makes_no_sense(served, tmp_path):
    root, server, client = served
    video = open_dataset(str(root)).episodes[2].videos[CAMERA][0]
    outside = video.rename(tmp_path / "private.mp4")
    video.symlink_to(outside)
    assert "leads out of the dataset" in client.get("episodes/2/0.mp4").json()["error"]
    for path in ("episodes/8/0.mp4", "episodes/0/1.mp4", "episodes/0/-1.jpg", "meta/info.json", f"{server.url}docs"):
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
    session.change(session.current()[0].name, 14, lambda view, mark: Mark("bad"))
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
