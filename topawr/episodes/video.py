"""Reads chosen frames of a video without decoding the rest."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from topawr.errors import EpisodeError, first_line

type Frames = NDArray[np.uint8]  # (count, height, width, 3), RGB

# Recorders sometimes lose a frame at the end of an episode; a longer hole is a broken video.
_MAX_GAP_FRAMES = 2.5
_REMEDY = "Restore the file, or record the episode again."


@dataclass(frozen=True)
class Footage:
    """Where each frame of one episode lies in a video file."""

    path: Path
    # Height and width, as stored.
    size: tuple[int, int]
    # Seconds since the episode began, for each frame.
    times: NDArray[np.float64]
    # The file's own timestamp of each frame, and of the key frames that decoding can start from.
    stamps: NDArray[np.int64]
    key_stamps: tuple[int, ...]
    # A hash of the compressed frames: it survives copying, renumbering and repacking.
    fingerprint: str

    def __len__(self) -> int:
        return len(self.times)

    def read(self, frames: Iterable[int], container: InputContainer | None = None) -> Frames:
        """Decode the given frames. A caller that reads often passes the file, already open."""
        wanted = [int(self.stamps[frame]) for frame in frames]
        with _opened(self.path, container) as opened:
            images = dict(self._decode(opened, sorted(set(wanted))))
        return np.stack([images[stamp] for stamp in wanted])

    def _decode(self, container: InputContainer, stamps: list[int]) -> Iterator[tuple[int, Frames]]:
        stream = container.streams.video[0]
        decoded: Iterator[av.VideoFrame] = iter(())
        position = None
        for stamp in stamps:
            key = self.key_stamps[max(bisect_right(self.key_stamps, stamp) - 1, 0)]
            if position is None or key > position:  # seeking only pays when it skips something
                container.seek(key, stream=stream)
                decoded = container.decode(stream)
            frame = next((f for f in decoded if f.pts is not None and f.pts >= stamp), None)
            if frame is None or frame.pts != stamp:
                raise EpisodeError(f"{self.path} is damaged: a frame does not decode.", _REMEDY)
            position = stamp
            # Phones store portrait video on its side.
            yield stamp, np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def scan_file(path: Path) -> Footage:
    """Every frame of a video file, at its own timestamps."""
    return _scan(path, -np.inf, np.inf)


def scan_span(path: Path, offset: float, length: int, fps: float) -> Footage:
    """The `length` frames of an episode that starts `offset` seconds into a file."""
    found = _scan(path, offset - 0.5 / fps, offset + (length - 0.5) / fps)
    times = np.arange(length) / fps
    nearest = np.interp(times, found.times, np.arange(len(found))).round().astype(int)
    if np.abs(found.times[nearest] - times).max() * fps > _MAX_GAP_FRAMES:
        raise EpisodeError(f"{path} holds only {len(found)} of the episode's {length} frames.", _REMEDY)
    fingerprint = f"{found.fingerprint}-{length}"
    return replace(found, times=times, stamps=found.stamps[nearest], fingerprint=fingerprint)


def _scan(path: Path, start: float, end: float) -> Footage:
    """Index the packets shown from `start` to `end` seconds. Nothing is decoded."""
    stamps, key_stamps, digest = [], [], hashlib.sha256()
    with _opened(path) as container:
        stream = container.streams.video[0]
        tick, size = float(stream.time_base or 1), (stream.height, stream.width)
        if start > 0:
            container.seek(int(start / tick), stream=stream)
        for packet in container.demux(stream):
            if packet.pts is None or packet.is_corrupt:
                continue
            if (packet.pts if packet.dts is None else packet.dts) * tick >= end:
                break
            if packet.is_keyframe:
                key_stamps.append(packet.pts)
            if start <= packet.pts * tick < end and not packet.is_discard:
                stamps.append(packet.pts)
                digest.update(bytes(packet))
    if not stamps or not key_stamps:
        where = f"ends before the episode's start at {start:.1f} s" if start > 0 else "holds no frames"
        raise EpisodeError(f"{path} {where}.", _REMEDY)
    ordered = np.unique(stamps)
    times = (ordered - ordered[0]) * tick
    return Footage(path, size, times, ordered, tuple(sorted(key_stamps)), digest.hexdigest()[:20])


@contextmanager
def _opened(path: Path, container: InputContainer | None = None) -> Iterator[InputContainer]:
    try:
        if container is not None:
            yield container
            return
        if not path.is_file():
            raise EpisodeError(f"The video {path} is missing.", "Check the path, or restore the file.")
        with av.open(str(path.absolute())) as opened:
            if not opened.streams.video:
                raise EpisodeError(f"{path} holds no video.", "Give a video file, such as an MP4.")
            yield opened
    except av.FFmpegError as error:
        raise EpisodeError(f"{path} cannot be read: {error.strerror or first_line(error)}.", _REMEDY) from error
