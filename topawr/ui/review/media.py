"""Videos and first frames, made when the page asks for them."""

import threading
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.images import Pictures
from topawr.data.video import Footage, Frames, opened_video
from topawr.exporting.videos import write_video
from topawr.support.errors import EpisodeError
from topawr.support.files import replacing
from topawr.ui.videos import encode_plain, fitted

_KEPT_VIDEOS, _FRAME_WIDTH = 40, 400
_BROWSER_CODECS = ("h264", "av1", "vp9")
# Out of 255: a pixel that differs from the usual picture by more than this shows something else.
_DIFFERS = 40
# With more than this share of such pixels, the camera or the light has changed, and not only an object.
_OTHER_VIEW = 0.12


class Videos:
    """Keeps the latest few in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._making: dict[Path, threading.Lock] = defaultdict(threading.Lock)
        self._used: dict[Path, None] = {}

    def file(self, name: str, dataset: Dataset, episode: Episode, camera: str, converted: bool) -> Path:
        """In it, frame n is shown at n / fps. `converted` is for a browser that cannot play the recording's codec."""
        path = self._folder / f"{name}-{episode.index}-{dataset.cameras.index(camera)}-{converted:d}.mp4"
        with self._lock:
            making = self._making[path]
            self._used[path] = self._used.pop(path, None)
            for old in list(self._used)[:-_KEPT_VIDEOS]:
                with suppress(OSError):  # Windows keeps a file that is being sent
                    old.unlink(missing_ok=True)
                    del self._used[old]
        with making:
            if not path.exists():
                footage = _footage(dataset, episode, camera)
                with replacing(path) as scratch:
                    if converted or episode.data is None or not _plays_in_browsers(footage):
                        encode_plain(scratch, footage, episode.fps, every_frame=True)
                    else:
                        write_video(footage, episode.fps, scratch)
        return path


def _footage(dataset: Dataset, episode: Episode, camera: str) -> Footage:
    dataset.fetch_videos([episode], camera)
    return episode.footage(camera)


def _plays_in_browsers(footage: Footage) -> bool:
    """Then its frames can mostly be copied, which is some 50 times faster than to encode them."""
    if isinstance(footage, Pictures):
        return False
    with opened_video(footage.path) as container:
        stream = container.streams.video[0]
        return stream.codec.canonical_name in _BROWSER_CODECS and stream.pix_fmt == "yuv420p"


class FirstFrames:
    """Of one dataset."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._episodes = dataset, {episode.index: episode for episode in dataset.episodes}
        self.jpeg = lru_cache(maxsize=4096)(self._jpeg)

    def _jpeg(self, index: int, camera: str) -> bytes:
        frame = _footage(self._dataset, self._episodes[index], camera).read([0])[0]
        return _as_jpeg(fitted(frame, min(1, _FRAME_WIDTH / frame.shape[1]))[..., ::-1])

    def overlaid(self, indices: list[int], camera: str) -> tuple[bytes, list[int]]:
        """One picture with every episode's objects where they began, and the episodes that are in it."""
        frames = {}
        for index in indices:
            with suppress(EpisodeError):
                frames[index] = cv2.imdecode(np.frombuffer(self.jpeg(index, camera), np.uint8), cv2.IMREAD_COLOR)
        shapes = [frame.shape for frame in frames.values() if frame is not None]
        if not shapes:
            raise EpisodeError(
                "No episode has a first frame from this camera.", "Check that its videos are on this computer."
            )
        usual = max(set(shapes), key=shapes.count)
        alike = {index: frame for index, frame in frames.items() if frame is not None and frame.shape == usual}
        picture, places = overlay(np.stack(list(alike.values())))
        return _as_jpeg(picture), [list(alike)[place] for place in places]


def camera_motion(dataset: Dataset, camera: str) -> float:
    """How much the usual pixel changes in an episode: next to nothing for a fixed camera, whatever its name."""
    changes = []
    for episode in dataset.episodes[:3]:
        with suppress(EpisodeError):
            footage = _footage(dataset, episode, camera)
            changes.append(np.median(np.ptp(footage.read([0, len(footage) // 3, len(footage) // 2]), axis=0)))
    return float(np.mean(changes or np.inf))


def overlay(frames: Frames) -> tuple[Frames, list[int]]:
    """Each pixel comes from the frame that differs most from the median there. Also gives the frames that were used."""
    usual = np.median(frames[:: 1 + len(frames) // 50], axis=0).astype(np.uint8)
    picture, most, used = usual.copy(), np.full(usual.shape[:2], _DIFFERS, np.uint8), []
    for place, frame in enumerate(frames):
        difference = cv2.blur(cv2.absdiff(frame, usual).max(axis=2), (5, 5))
        if (difference > _DIFFERS).mean() <= _OTHER_VIEW:
            picture[difference > most] = frame[difference > most]
            most = np.maximum(most, difference)
            used.append(place)
    return picture, used


def _as_jpeg(bgr: Frames) -> bytes:
    return cv2.imencode(".jpg", np.ascontiguousarray(bgr), [cv2.IMWRITE_JPEG_QUALITY, 88])[1].tobytes()
