"""Each of a policy's cameras is the one that it learned from. The pictures are a real SO-100's."""

import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from topawr.checks.likeness import better_matches, sure_matches
from topawr.data.dataset import open_dataset
from topawr.hardware import cameras
from topawr.hardware.checkup import Checkup
from topawr.hardware.profile import Rig
from topawr.trials.robots.arm.camera_check import CameraCheck

SIZE = (120, 160)
NOBODY = SimpleNamespace(present=False, confirms=lambda question: False)


@pytest.fixture(scope="module")
def pictures(shared):
    """By camera: the first frames of the episodes after its last move. "room" is from another recording."""

    def firsts(name, camera, episodes):
        dataset = open_dataset(str(shared / "datasets" / name))
        frames = [
            episode.footage(f"observation.images.{camera}").read([0])[0] for episode in dataset.episodes[episodes]
        ]
        return [cv2.resize(frame, SIZE[::-1], interpolation=cv2.INTER_AREA) for frame in frames]

    return {
        "wrist": firsts("so100_ball_v20", "main", slice(5, None, 2)),
        "top": firsts("so100_ball_v20", "secondary_0", slice(5, None, 2)),
        "room": firsts("cr5_banana_v21", "top", slice(8)),
    }


@pytest.fixture
def check(pictures, monkeypatch):
    """`plugged` says what each of OpenCV's numbers shows. Returns the faults, and the number of each open camera."""

    def run(plugged, listed=None, mapping=None, operator=NOBODY, wanted=("top", "wrist")):
        class Webcam:
            def __init__(self, number, backend):
                self.number = number

            def read(self):
                time.sleep(0.01)
                return True, (0.8 * pictures[plugged[self.number]][2][..., ::-1]).astype(np.uint8)

            def get(self, setting):
                return {cv2.CAP_PROP_FRAME_HEIGHT: SIZE[0], cv2.CAP_PROP_FRAME_WIDTH: SIZE[1]}.get(setting, 30)

            def isOpened(self):
                return self.number in plugged

            set = release = lambda *_: True

        monkeypatch.setattr(cv2, "VideoCapture", Webcam)
        views = {name: pictures[name][-1] for name in wanted}
        with ExitStack() as resources:
            checkup = Checkup(Rig(cameras=listed or {}), resources)
            CameraCheck(checkup, operator, dict.fromkeys(wanted, SIZE), views, 30).run(mapping or {})
        said = " ".join(f"{finding.message} {finding.remedy}" for finding in checkup.findings if finding.remedy)
        is_fine = all(finding.ok for finding in checkup.findings)
        return said, is_fine and {name: camera.index_or_path for name, camera in checkup.cameras.items()}

    settings = cameras.camera_settings
    monkeypatch.setattr(cameras, "camera_settings", lambda *given: settings(*given) | {"warmup_s": 0})
    monkeypatch.setattr(cameras, "frame_rate", lambda camera: 30.0)
    return run


def test_in_every_episode_the_cameras_are_told_apart_and_no_right_one_is_doubted(pictures):
    views = {name: pictures[name][-1] for name in ("top", "wrist")}
    for top, wrist, room in list(zip(pictures["top"], pictures["wrist"], pictures["room"], strict=True))[:-1]:
        assert sure_matches(views, {"0": room, "1": wrist, "2": top}) == {"top": "2", "wrist": "1"}
        assert sure_matches(views, {"0": room}) == {}
        assert better_matches(views, {"top": top, "wrist": wrist, "0": room}) == {}
        assert better_matches(views, {"top": wrist, "wrist": top}) == {"top": "wrist", "wrist": "top"}


def test_without_a_profile_they_are_found_by_their_pictures_beside_a_laptops_own(check):
    plugged = {0: "room", 2: "wrist", 4: "top"}
    assert check(plugged) == ("", {"top": 4, "wrist": 2})
    assert check(plugged, mapping={"wrist": "2"}) == ("", {"top": 4, "wrist": 2})


@pytest.mark.parametrize("plugged", [{0: "room", 1: "top"}, {0: "top", 1: "wrist", 2: "wrist"}], ids=str)
def test_one_that_cannot_be_told_is_asked_for_or_refused(plugged, check):
    said, opened = check(plugged)
    assert (opened, "--camera wrist=N" in said, Path("outputs/cameras.jpg").is_file()) == (False, True, True)
    person = SimpleNamespace(present=True, choose=lambda question, choices: next(iter(choices.values())))
    assert plugged[check(plugged, operator=person)[1]["top"]] == "top"


def test_a_single_camera_is_not_taken_on_trust_and_a_missing_one_is_named(check):
    assert "Cannot tell" in check({0: "room"}, wanted=["top"])[0]
    assert "No camera was found for 'wrist'" in check({0: "top"})[0]


@pytest.mark.parametrize("plugged", [{0: "wrist", 1: "top"}, {0: "room", 1: "wrist", 2: "top"}], ids=str)
def test_named_cameras_that_got_other_numbers_are_refused_unless_a_person_insists(plugged, check):
    listed = {"top": 0, "wrist": 1}
    said, opened = check(plugged, listed)
    assert (opened, "seem to be swapped" in said) == (False, True)
    assert check(plugged, listed, operator=SimpleNamespace(confirms=lambda question: True))[1] == listed


def test_a_named_camera_that_shows_another_room_draws_a_warning(check):
    said, opened = check({0: "room"}, {"top": 0}, wanted=["top"])
    assert (opened, "does not show what it did" in said) == ({"top": 0}, True)
