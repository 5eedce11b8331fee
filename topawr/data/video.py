"""Reads chosen frames of a video without decoding the rest."""

import hashlib
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageOps

from topawr.data import limits
from topawr.support.errors import EpisodeError, first_line

type Frames = NDArray[np.uint8]  # (count, height, width, 3), RGB

# So many frames may be lost at an episode's end, and a camera may stall for so many seconds. More is a broken video.
MAX_LOST_FRAMES, MAX_STALL_S = 5, 1.0
# A seek empties the decoder, so it pays only when it skips more video than this.
_WORTH_A_SEEK_S = 0.12
# Not playlists or the like, whose content names other files and addresses.
_FORMATS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,ogg,ivf,gif", "protocol_whitelist": "file"}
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
    # For footage that stands in for another camera's: the size at which `read` gives it, and whether it is all black.
    shown_size: tuple[int, int] | None = field(default=None, kw_only=True)
    is_black: bool = field(default=False, kw_only=True)

    def __len__(self) -> int:
        return len(self.times)

    def only(self, frames: NDArray[np.int64]) -> "Footage":
        """These frames, as if they had followed one another."""
        fingerprint = f"{self.fingerprint}-{zlib.crc32(frames.tobytes()):08x}-{len(frames)}"
        return replace(self, times=self.times[: len(frames)], stamps=self.stamps[frames], fingerprint=fingerprint)

    def shown_at(self, size: tuple[int, int]) -> "Footage":
        if size == self.size:
            return self
        return replace(self, shown_size=size, fingerprint=f"{self.fingerprint}-{size[0]}x{size[1]}")

    def black(self, size: tuple[int, int]) -> "Footage":
        """As long as this, for a camera that is missing."""
        return replace(self, shown_size=size, is_black=True, fingerprint=f"black-{len(self)}-{size[0]}x{size[1]}")

    def read(
        self,
        frames: Iterable[int],
        container: InputContainer | None = None,
        shrink: Callable[[NDArray], NDArray] = np.asarray,
        small: tuple[int, int] | None = None,
    ) -> Frames:
        """Decode the given frames. A caller that reads often passes the file, already open."""
        stamps = self.stamps[list(frames)]
        if self.is_black and self.shown_size:
            return np.stack([shrink(np.zeros((*self.shown_size, 3), np.uint8))] * len(stamps))
        distinct, result = np.unique(stamps).tolist(), None
        for stamp, frame in zip(distinct, self.decode(distinct, container, small), strict=True):
            shrunk = shrink(_cut_to(frame, self.shown_size) if self.shown_size else frame)
            result = np.empty((len(stamps), *shrunk.shape), shrunk.dtype) if result is None else result
            result[stamps == stamp] = shrunk
        assert result is not None
        return result

    def decode(
        self, stamps: list[int], container: InputContainer | None = None, small: tuple[int, int] | None = None
    ) -> Iterator[Frames]:
        """One picture at a time, for rising `stamps`.

        A caller that reads many videos at once, and will shrink the pictures, gives their `small` height and width.
        A video is then decoded on one thread, and straight to that size.
        """
        (height, width), scaler, turns = small or self.size, VideoReformatter(), None
        for frame in self.frames(stamps, container, one_thread=bool(small)):
            turns = round(frame.rotation / 90) if turns is None else turns  # phones store portrait video on its side
            scaled = scaler.reformat(frame, width, height, "rgb24", interpolation="AREA" if small else None)
            yield np.rot90(scaled.to_ndarray(), turns)

    def frames(
        self, stamps: list[int], container: InputContainer | None = None, one_thread: bool = False
    ) -> Iterator[av.VideoFrame]:
        """As the decoder gives them, for rising `stamps`."""
        with opened_video(self.path, container) as opened:
            stream = opened.streams.video[0]
            if one_thread:
                stream.codec_context.thread_count = 1
            decoded: Iterator[av.VideoFrame] = iter(())
            position = None
            for stamp in stamps:
                key = self.key_before(stamp)
                if position is None or (key - position) * (stream.time_base or 1) > _WORTH_A_SEEK_S:
                    opened.seek(key, stream=stream)
                    decoded = opened.decode(stream)
                frame = next((f for f in decoded if f.pts is not None and f.pts >= stamp), None)
                if frame is None or frame.pts != stamp:
                    raise EpisodeError(f"{self.path} is damaged: a frame does not decode.", _REMEDY)
                position = stamp
                yield frame

    def key_before(self, stamp: int) -> int:
        """The key frame from which that frame is decoded."""
        return self.key_stamps[max(bisect_right(self.key_stamps, stamp) - 1, 0)]


def _cut_to(frame: NDArray, size: tuple[int, int]) -> NDArray:
    """Its middle, as a camera gives it at another shape. Stretching would change how things look."""
    return np.array(ImageOps.fit(Image.fromarray(frame), size[::-1]))


def open_video(path: Path) -> InputContainer:
    return av.open(str(path.absolute()), container_options=_FORMATS, metadata_errors="ignore")


def first_frame(path: Path) -> av.VideoFrame:
    with opened_video(path) as container:
        stream = container.streams.video[0]
        limits.require_frame_size(path, stream.height, stream.width)
        stream.codec_context.thread_count = 1
        if (frame := next(container.decode(stream), None)) is None:
            raise EpisodeError(f"{path} holds no frames.", _REMEDY)
        return frame


def frame_size(path: Path) -> tuple[int, int]:
    """Height and width, as its frames are shown."""
    frame = first_frame(path)
    return (frame.width, frame.height) if round(frame.rotation / 90) % 2 else (frame.height, frame.width)


def scan_file(path: Path) -> Footage:
    """Every frame of a video file, at its own timestamps."""
    return scan_between(path, -np.inf, np.inf)


def scan_span(path: Path, offset: float, length: int, fps: float, end: float | None = np.inf) -> Footage:
    """The `length` frames of an episode from `offset` seconds into a file, up to `end`. None: it is alone in it."""
    times, whole = np.arange(length) / fps, None
    if end is None and offset == 0:
        whole = scan_file(path)
    elif end is not None and MAX_LOST_FRAMES + 0.5 < abs((end - offset) * fps - length) < np.inf:
        margin = min(0.5 / fps, 0.5 * (end - offset) / length)
        whole = scan_between(path, offset - margin, end - margin)
    if whole is not None:
        # A video with about this many frames holds them in order, whatever rate or timestamps its writer gave it.
        off_rate = abs(whole.times[-1] - times[-1]) * fps > MAX_LOST_FRAMES + 0.5
        if len(whole) == length or (off_rate and abs(len(whole) - length) <= MAX_LOST_FRAMES):
            stamps = whole.stamps[np.minimum(np.arange(length), len(whole) - 1)]
            return replace(whole, times=times, stamps=stamps, fingerprint=f"{whole.fingerprint}-{length}")
    found = scan_between(path, offset - 0.5 / fps, min(offset + length / fps, end or np.inf) - 0.5 / fps)
    nearest = np.interp(times, found.times, np.arange(len(found))).round().astype(int)
    lost, stall = (times[-1] - found.times[-1]) * fps, np.diff(found.times).max(initial=0) - 1 / fps
    if lost > MAX_LOST_FRAMES + 0.5 or stall > max(MAX_STALL_S, MAX_LOST_FRAMES / fps):
        raise EpisodeError(f"{path} holds only {len(found)} of the episode's {length} frames.", _REMEDY)
    return replace(found, times=times, stamps=found.stamps[nearest], fingerprint=f"{found.fingerprint}-{length}")


def scan_between(path: Path, start: float, end: float) -> Footage:
    """Index the packets shown from `start` to `end` seconds. Nothing is decoded."""
    stamps, key_stamps, digest = [], [], hashlib.sha256()
    with opened_video(path) as container:
        stream = container.streams.video[0]
        tick, size = float(stream.time_base or 1), (stream.height, stream.width)
        limits.require_frame_size(path, *size)
        if end == np.inf:
            limits.require_length(path, stream.frames, (container.duration or 0) / av.time_base)
        origin = max(0, stream.start_time or 0) * tick  # some writers begin with the camera's own clock
        start, end = start + origin, end + origin
        if start > origin:
            container.seek(min(int(start / tick), 2**62), stream=stream)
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
                limits.require_length(path, len(stamps), 0)
    if not stamps or not key_stamps:
        where = f"ends before the episode's start at {start - origin:.1f} s" if start > origin else "holds no frames"
        raise EpisodeError(f"{path} {where}.", _REMEDY)
    ordered = np.unique(stamps)
    times = (ordered - ordered[0]) * tick
    return Footage(path, size, times, ordered, tuple(sorted(key_stamps)), digest.hexdigest()[:20])


@contextmanager
def opened_video(path: Path, container: InputContainer | None = None) -> Iterator[InputContainer]:
    try:
        if container is not None:
            yield container
            return
        limits.require_file(path, "video")
        with open_video(path) as opened:
            if not opened.streams.video or opened.streams.video[0].codec_context is None:
                raise EpisodeError(f"{path} holds no video.", "Give a video file, such as an MP4.")
            yield opened
    except av.FFmpegError as error:
        raise EpisodeError(f"{path} cannot be read: {error.strerror or first_line(error)}.", _REMEDY) from error
