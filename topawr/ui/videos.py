"""The folder beside a report: episodes as H.264 that any browser plays, and with their curves drawn on them."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np

from topawr.data.filming import Film, with_repeats
from topawr.data.video import Footage, Frames, scan_file
from topawr.support.arrays import Array
from topawr.support.console import progress_bar, warn
from topawr.support.errors import EpisodeError
from topawr.support.files import replacing
from topawr.support.threads import threads

_FPS, _SIDE, _OVERLAY_WIDTH, _PANEL = 15, 480, 640, 130
_ENCODING = {"crf": "23", "preset": "veryfast", "g": "15", "bf": "0", "threads": "1"}
_PROGRESS, _WEIGHT, _DIM, _PAPER = (88, 166, 255), (150, 108, 40), (90, 98, 110), (22, 26, 33)


@dataclass
class Media:
    """Sections say which videos they want, and `write` then makes those that are not there yet."""

    folder: Path
    overlays: list[Path] = field(default_factory=list)
    _wanted: dict[Path, Callable[[Path], None]] = field(default_factory=dict)

    def link(self, name: str) -> str:
        return quote(f"{self.folder.name}/{name}")

    def video(self, footage: Footage, fps: float) -> str:
        path = self.folder / f"{footage.fingerprint}.mp4"
        if not _is_whole(path, len(_shown(footage, fps))):
            self._wanted[path] = lambda scratch: encode_plain(scratch, footage, fps)
        return self.link(path.name)

    def overlay(self, name: str, footage: Footage, fps: float, progress: Array, weight: Array) -> str:
        path = self.folder / f"{name}-overlay.mp4"
        self._wanted[path] = lambda scratch: _encode(scratch, footage, fps, _painter(progress, weight))
        self.overlays.append(path)
        return self.link(path.name)

    def write(self) -> None:
        def make(path: Path) -> None:
            try:
                with replacing(path) as scratch:
                    self._wanted[path](scratch)
            except EpisodeError as error:
                warn(f"One video is left out. {error.one_line}")

        if self._wanted:
            with progress_bar("Videos", len(self._wanted)) as advance, threads(min(8, os.cpu_count() or 1)) as pool:
                for _ in pool.map(make, self._wanted):
                    advance(1)


def encode_plain(path: Path, footage: Footage, fps: float, every_frame: bool = False) -> None:
    _encode(path, footage, fps, lambda frame, _: fitted(frame), every_frame)


def _is_whole(path: Path, frames: int) -> bool:
    try:
        return len(scan_file(path)) == frames
    except EpisodeError:
        return False


def _shown(footage: Footage, fps: float) -> np.ndarray:
    return np.unique([*range(0, len(footage), max(1, int(fps // _FPS))), len(footage) - 1])


def _encode(
    path: Path, footage: Footage, fps: float, paint: Callable[[Frames, int], Frames], every_frame: bool = False
) -> None:
    chosen = np.arange(len(footage)) if every_frame else _shown(footage, fps)
    with Film(path, fps, "libx264", _ENCODING) as film:
        for number, frame in zip(chosen.tolist(), with_repeats(footage.decode, footage.stamps[chosen]), strict=True):
            film.add(paint(frame, number), number)


def fitted(frame: Frames, scale: float | None = None) -> Frames:
    """H.264 needs even sides."""
    scale = scale or min(1, _SIDE / max(frame.shape[:2]))
    size = [max(2, 2 * round(side * scale / 2)) for side in frame.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(np.ascontiguousarray(frame), size, interpolation=method), np.uint8)


def _painter(progress: Array, weight: Array) -> Callable[[Frames, int], Frames]:
    xs, floor, reach = np.linspace(12, _OVERLAY_WIDTH - 12, len(progress)), _PANEL - 10, _PANEL - 42
    curve = np.stack([xs, floor - reach * progress], axis=1).round().astype(np.int32)
    area = np.stack([xs, floor - reach * weight / max(2, weight.max())], axis=1).round().astype(np.int32)
    background = np.full((_PANEL, _OVERLAY_WIDTH, 3), _PAPER, np.uint8)
    cv2.fillPoly(
        background, [np.vstack([[xs[0], floor], area, [xs[-1], floor]]).astype(np.int32)], _WEIGHT, cv2.LINE_AA
    )
    cv2.polylines(background, [curve], False, _DIM, 2, cv2.LINE_AA)

    def paint(frame: Frames, number: int) -> Frames:
        panel = background.copy()
        cv2.polylines(panel, [curve[: number + 1]], False, _PROGRESS, 2, cv2.LINE_AA)
        cv2.circle(panel, curve[number].tolist(), 5, _PROGRESS, -1, cv2.LINE_AA)
        texts = {
            12: (f"progress {progress[number]:.2f}", _PROGRESS),
            170: (f"weight {weight[number]:.2f}", (240, 180, 80)),
        }
        for left, (text, colour) in texts.items():
            cv2.putText(panel, text, (left, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)
        return np.vstack([fitted(frame, _OVERLAY_WIDTH / frame.shape[1]), panel])

    return paint
