import ctypes
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
import zmq

import topawr
from tests import child, rig
from topawr.hardware import cameras
from topawr.hardware.cameras import frame_rate
from topawr.hardware.faults import Stop
from topawr.sim.server import VirtualArm
from topawr.sim.tasks import TASKS
from topawr.support.errors import TopawrError


def front(arm):
    return yaml.safe_load(arm.profile.read_text())["cameras"]["front"]


@pytest.fixture
def webcam(monkeypatch):
    """A stand-in for a USB camera, below LeRobot's own class. It keeps the rates that it was asked for."""

    class Webcam:
        rates, asked = (5, 30), []

        def __init__(self, source, backend):
            self.is_there = source == 0  # not a file named 0
            self.settings = {cv2.CAP_PROP_FRAME_WIDTH: 160, cv2.CAP_PROP_FRAME_HEIGHT: 120, cv2.CAP_PROP_FPS: 5}

        def set(self, setting, value):
            if setting == cv2.CAP_PROP_FPS:
                self.asked.append(value)
                value = min(self.rates, key=lambda rate: abs(rate - value))
            self.settings[setting] = value
            return True

        def read(self):
            time.sleep(0.01)
            return True, np.full((120, 160, 3), 99, np.uint8)

        def get(self, setting):
            return self.settings[setting]

        def isOpened(self):
            return self.is_there

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    monkeypatch.setattr(cameras, "frame_rate", lambda camera: camera.videocapture.get(cv2.CAP_PROP_FPS))
    return Webcam


@pytest.mark.parametrize(
    ("rates", "asked", "mark", "text"),
    [
        ((5, 20, 30), [20], "ok  ", "20 pictures a second"),
        ((5, 30), [20, 30], "ok  ", "30 pictures a second"),
        ((5, 12), [20, 30], "FAIL", "front: {index_or_path: 0, fourcc: MJPG, fps: 30}"),
    ],
)
def test_a_webcam_is_asked_for_the_policys_rate_or_a_usual_one(rates, asked, mark, text, arm, webcam, camera_policy):
    webcam.rates = rates
    summary = topawr.doctor(
        rig.brisk(arm, cameras={"front": {"index_or_path": "0", "warmup_s": 0}}), policy=camera_policy
    ).summary()
    assert webcam.asked == asked
    assert f"{mark}  camera rate" in summary
    assert text in summary


def test_a_slow_camera_is_refused_whatever_it_claims_and_a_slowish_one_draws_a_warning(arm, camera_policy, monkeypatch):
    monkeypatch.setattr(cameras, "frame_rate", lambda camera: 12.0)
    result = topawr.doctor(arm.profile, policy=camera_policy)
    assert (result.ok, "WARN  camera rate" in result.summary()) == (True, True)

    monkeypatch.setattr(cameras, "_TIMED_FRAMES", 3)
    arm.camera_fps = 5  # a busy machine makes it only slower
    monkeypatch.setattr(cameras, "frame_rate", frame_rate)
    with pytest.raises(TopawrError, match=r"gives [0-8] pictures a second, and 20 are needed"):
        topawr.evaluate(arm.profile, policy=camera_policy, yes=True)
    assert not arm.bus.log


@pytest.mark.parametrize("fps", [2, 5, 30, 60])
def test_the_rate_is_what_arrives(fps, monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(cameras, "time", clock)
    camera = SimpleNamespace(async_read=lambda timeout_ms: setattr(clock, "now", clock.now + 1 / fps))
    assert frame_rate(camera) == pytest.approx(fps)


def test_opencv_is_told_to_open_cameras_quickly_before_it_is_imported(monkeypatch):
    name = "OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS"
    monkeypatch.delenv(name, raising=False)
    watch = f"lambda event, args: event == 'import' and args[0] == 'cv2' and print(os.environ.get('{name}'))"
    program = f"import os, sys; sys.addaudithook({watch}); import topawr.policies.card"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()[:1] == ["0"]


@pytest.mark.parametrize("dies", ["before it is opened", "in use"])
def test_a_silent_network_cameras_socket_is_closed_only_once_nothing_reads_it(dies, tmp_path, monkeypatch):
    readers, close = [], zmq.Socket.close

    def closing(socket, *arguments, **options):
        readers.append([thread.name for thread in threading.enumerate() if "read_loop" in thread.name])
        close(socket, *arguments, **options)

    def is_dead(camera):
        with suppress(Stop):
            return cameras.read("front", camera) is None
        return True

    with VirtualArm(TASKS["pick_cube"], tmp_path / "arm") as arm, monkeypatch.context() as patch:
        patch.setattr(zmq.Socket, "close", closing)
        arm.camera_on = dies == "in use"
        with suppress(TopawrError), cameras.opened("front", front(arm) | {"timeout_ms": 2600}, None) as camera:
            arm.camera_on = False
            child.wait_until(lambda: is_dead(camera))
    assert readers == [[]]


def test_a_pause_of_this_process_is_not_taken_for_a_dead_camera(arm, monkeypatch):
    with cameras.opened("front", front(arm), None) as camera:
        monkeypatch.setattr(cameras, "_MAX_AGE_MS", 500)
        monkeypatch.setattr(cameras, "_LOOKS", 5000)  # however long the next picture takes
        ctypes.PyDLL(None).usleep(800_000)  # keeps the interpreter's lock, as loading a library does
        assert cameras.read("front", camera).shape == (120, 160, 3)


def test_the_virtual_arms_two_cameras_swapped_in_its_profile_are_refused(arm, camera_policy):
    listed = yaml.safe_load(arm.profile.read_text())["cameras"]
    rig.brisk(arm, cameras={"front": listed["wrist"], "wrist": listed["front"]})
    with pytest.raises(TopawrError, match="'front' is what camera wrist shows"):
        topawr.evaluate(arm.profile, policy=camera_policy, yes=True)
    assert not arm.bus.log
