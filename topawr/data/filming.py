"""Writes videos. In each, frame n is shown at exactly n / fps, which LeRobot's decoders and our pages rely on."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from av.container import OutputContainer
from numpy.typing import NDArray

from topawr.data.video import Frames


class Film:
    """One video, encoded as its pictures come. The first picture decides the size and the colour format."""

    def __init__(self, path: Path, fps: float, encoder: str, options: Mapping[str, str]) -> None:
        os.environ.setdefault("SVT_LOG", "1")  # or the AV1 encoder prints a banner for each video
        self.path = path
        self._file, self._tick = new_mp4(path), frame_time(fps)
        self._stream: Any = self._file.add_stream(encoder, 1 / self._tick, options=dict(options))
        self._length = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, fault: type[BaseException] | None, *_: object) -> None:
        if fault:
            self.abandon()
        else:
            self.finish()

    def add(self, picture: Frames | av.VideoFrame, number: int | None = None) -> None:
        """A later `number` than the next one leaves the last picture on the screen until then."""
        if not isinstance(picture, av.VideoFrame):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
        if not self._length:
            self._begin(picture)
        picture.pts, picture.time_base = self._length if number is None else number, self._tick
        picture.pict_type = av.video.frame.PictureType.NONE  # a decoded frame would force its old type on the encoder
        self._length = picture.pts + 1
        self._file.mux(self._stream.encode(picture))

    def finish(self) -> None:
        try:
            self._file.mux(self._stream.encode())
            self._file.close()
        except BaseException:
            self.abandon()
            raise

    def abandon(self) -> None:
        with suppress(OSError, av.FFmpegError):  # a full disk may be why
            self._file.close()
        self.path.unlink(missing_ok=True)

    def _begin(self, picture: av.VideoFrame) -> None:
        stream = self._stream
        stream.height, stream.width, stream.time_base = picture.height, picture.width, self._tick
        if picture.format.name in [known.name for known in stream.codec_context.codec.video_formats]:
            stream.pix_fmt = picture.format.name
            stream.color_range, stream.colorspace = picture.color_range, picture.colorspace
        else:
            stream.pix_fmt = "yuv444p" if picture.width % 2 or picture.height % 2 else "yuv420p"


def new_mp4(path: Path) -> OutputContainer:
    """With its index at the front, so that a browser can play it before it has all of it."""
    return av.open(str(path.absolute()), "w", "mp4", {"movflags": "faststart"})


def frame_time(fps: float) -> Fraction:
    """In seconds."""
    return 1 / Fraction(fps).limit_denominator(1001)


def with_repeats[T](decode: Callable[[list[int]], Iterator[T]], stamps: NDArray[np.int64]) -> Iterator[T]:
    """A picture for each stamp. A frame that the camera lost has its neighbour's stamp, which decodes only once."""
    distinct, repeats = np.unique(stamps, return_counts=True)
    for picture, times in zip(decode(distinct.tolist()), repeats.tolist(), strict=True):
        yield from [picture] * times
