"""The rig's cameras, through LeRobot's classes, under the names that a policy knows them by."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import cv2
import draccus
import numpy as np
from lerobot.cameras import Camera, CameraConfig, make_cameras_from_configs, opencv, realsense, zmq
from numpy.typing import NDArray

from topawr.data.choose import short_name
from topawr.hardware.faults import Stop
from topawr.hardware.profile import Rig
from topawr.support.errors import TopawrError, first_line, unknown_choice

# Height and width.
type Size = tuple[int, int]
# LeRobot's, with the camera's `type`.
type Settings = Mapping[str, Any]

_ADDRESS = ("index_or_path", "serial_number_or_name", "server_address", "port", "camera_name")
_CONFIGS: dict[str, type[CameraConfig]] = {
    "opencv": opencv.OpenCVCameraConfig,
    "intelrealsense": realsense.RealSenseCameraConfig,
    "zmq": zmq.ZMQCameraConfig,
}
# Out of 255: a covered lens shows only its sensor's noise.
_BLACK = 12
_MAX_AGE_MS = 500
_LOOKS, _LOOK_INTERVAL_S = 25, 0.02
_TIMED_FRAMES, _TIMING_S = 15, 1.5
# Nearly every camera has this rate.
_USUAL_FPS = 30


class _NetworkCamera(zmq.ZMQCamera):
    """LeRobot's closes a silent camera's socket while its thread still reads it, which can abort the process."""

    def _stop_read_thread(self) -> None:
        if self.stop_event and self.thread:
            self.stop_event.set()
            self.thread.join()  # for at most its timeout_ms
        super()._stop_read_thread()

    def _cleanup(self) -> None:
        self._stop_read_thread()
        super()._cleanup()


def camera_settings(rig: Rig, name: str, source: str | None, size: Size | None) -> Settings:
    """`source` is one of the rig's cameras, an OpenCV index or a device. Default: the rig's camera of this name."""
    if (source or name) in rig.cameras:
        listed = rig.cameras[source or name]
        settings = dict(listed) if isinstance(listed, Mapping) else {"index_or_path": listed}
    elif source and (source.isdecimal() or "/" in source):
        settings = {"index_or_path": source}
    else:
        of_rig = f", or a camera of the rig: {', '.join(rig.cameras)}" if rig.cameras else ""
        raise TopawrError(
            f"The policy or its judge needs the camera '{name}', and the rig has no '{source or name}'.",
            f"Add --camera {name}=SOURCE. That is a number from `lerobot-find-cameras`{of_rig}.",
        )
    if str(settings.get("index_or_path")).isdecimal():  # as text, LeRobot would take it for a file's name
        settings["index_or_path"] = int(settings["index_or_path"])
    return {"type": "opencv"} | ({"height": size[0], "width": size[1]} if size else {}) | settings


def device_of(settings: Settings) -> list[object]:
    """Is the same for two settings of one camera."""
    return [settings.get(key) for key in _ADDRESS]


def snapshot(name: str, settings: Settings) -> NDArray[np.uint8]:
    """One picture of a camera that may not be there."""
    before = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        with opened(name, settings, None) as camera:
            return picture(name, camera)
    finally:
        cv2.utils.logging.setLogLevel(before)


def picture(key: str, camera: Camera) -> NDArray[np.uint8]:
    """As `read`, for the checks before anything moves."""
    try:
        return read(key, camera)
    except Stop as stop:
        raise TopawrError(stop.cause, stop.remedy) from stop


@contextmanager
def opened(key: str, settings: Settings, size: Size | None, fps: float | None = None) -> Iterator[Camera]:
    """A connected camera whose picture has the wanted size and is not black. It is asked for `fps`."""
    name = short_name(key)
    camera = _connected(name, settings, fps)
    try:
        first = picture(key, camera)
        if size and first.shape[:2] != size:
            raise TopawrError(
                f"The camera '{name}' gives {first.shape[1]}×{first.shape[0]}, "
                f"but the policy was trained on {size[1]}×{size[0]}.",
                "Set that width and height in the rig profile. If it is the wrong camera, correct that with --camera.",
            )
        if np.quantile(first, 0.99) < _BLACK:
            raise TopawrError(f"The camera '{name}' shows only black.", "Uncover its lens, or switch on a light.")
        yield camera
    finally:
        with suppress(Exception):  # it may be dead already
            camera.disconnect()


def frame_rate(camera: Camera) -> float:
    """The pictures a second that really arrive. A camera's own claim holds only in good light and on a free cable."""
    with suppress(OSError, RuntimeError):  # it has stopped
        camera.async_read(timeout_ms=1000 * _TIMING_S)  # the one that was waiting
        camera.async_read(timeout_ms=1000 * _TIMING_S)
        started, frames = time.perf_counter(), 0
        while frames < _TIMED_FRAMES and time.perf_counter() - started < _TIMING_S:
            camera.async_read(timeout_ms=1000 * _TIMING_S)
            frames += 1
        return frames / max(time.perf_counter() - started, 1e-3)
    return 0.0


def faster(name: str, settings: Settings, fps: float) -> str:
    """The remedy for a slow camera."""
    light = "Give it more light, since cameras slow down in the dark, and a USB port of its own."
    if settings["type"] != "opencv" or settings.get("fourcc") == "MJPG":
        return f"{light} If that does not help, this camera is too slow."
    line = (
        f"{name}: {{index_or_path: {settings.get('index_or_path')}, fourcc: MJPG, fps: {max(_USUAL_FPS, round(fps))}}}"
    )
    return (
        f"Most webcams are fast only when they compress, as MJPG. In the rig profile, under cameras: `{line}`. {light}"
    )


def _connected(name: str, settings: Settings, fps: float | None) -> Camera:
    """LeRobot refuses a camera that lacks the exact rate. A faster one serves as well, so others are tried."""
    options = dict(settings)
    kind = options.pop("type")
    if kind not in _CONFIGS:
        raise unknown_choice("camera type", kind, _CONFIGS)
    rates = [round(fps), max(_USUAL_FPS, round(fps))] if fps and kind != "zmq" and "fps" not in options else []
    errors: list[Exception] = []
    for rate in [*({"fps": rate} for rate in dict.fromkeys(rates)), {}]:
        try:
            config = draccus.decode(_CONFIGS[kind], options | rate)
            camera = _NetworkCamera(config) if kind == "zmq" else make_cameras_from_configs({name: config})[name]
            camera.connect()
        except Exception as error:  # each of LeRobot's backends raises its own kinds
            errors.append(error)
            if kind == "opencv" and "fps" not in str(error):
                break
        else:
            return camera
    remedy = f"Check its cable and settings. `lerobot-find-cameras` lists cameras; choose with --camera {name}=N."
    cause = errors[-1 if kind == "opencv" else 0]
    remedy = faster(name, settings, fps or 0) if "failed to set fps" in str(cause) else remedy
    raise TopawrError(f"Cannot open the camera '{name}': {first_line(cause)}.", remedy) from cause


def read(key: str, camera: Camera) -> NDArray[np.uint8]:
    """A pause of this process stops the camera's thread too, so an old picture is given time to be replaced."""
    try:
        for _ in range(_LOOKS):
            with suppress(TimeoutError):
                return camera.read_latest(max_age_ms=_MAX_AGE_MS)
            time.sleep(_LOOK_INTERVAL_S)
        return camera.read_latest(max_age_ms=_MAX_AGE_MS)
    except (OSError, RuntimeError) as error:
        raise Stop(f"The camera '{short_name(key)}' stopped.", "Check its cable.", "park") from error
