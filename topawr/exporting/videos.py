"""Puts chosen frames of a video in a new file, by copying their packets where that is possible.

Decoding starts at a key frame, so a copy may begin some frames early. An episode's `from_timestamp` skips them.
"""

import os
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from numpy.typing import NDArray

from topawr.data.video import Footage, opened_video
from topawr.support.errors import EpisodeError

type Indices = NDArray[np.int64]

# For each codec that LeRobot and MP4 both take: its encoder, set well above a recording's usual quality.
_ENCODERS = {
    "h264": ("libx264", {"crf": "12", "preset": "veryfast", "bf": "0"}),
    # With LeRobot's own settings otherwise, since its merge keeps only the first HEVC file's header.
    "hevc": ("libx265", {"crf": "14", "x265-params": "log-level=none"}),
    "av1": ("libsvtav1", {"crf": "12", "preset": "8"}),
    "vp9": ("libvpx-vp9", {"crf": "16", "b": "0", "cpu-used": "5"}),
}
# LeRobot's own distance between key frames. Training reads frames at random.
_KEY_INTERVAL = "2"
# So that a browser can play a video before it has all of it.
_MP4 = {"movflags": "faststart"}


@dataclass(frozen=True)
class Written:
    path: Path
    # How many frames come before the episode's first.
    lead_in: int
    is_copy: bool


def cut_points(footage: Footage) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each frame: whether a copy can end with it, and whether one can begin with it, with no frame to spare."""
    with opened_video(footage.path) as container:
        codec = container.streams.video[0].codec_context.codec.canonical_name
        packets = _packets(container, footage, footage.stamps)
    stamps, is_start = np.array([each.pts for each in packets]), np.array([_resets(each, codec) for each in packets])
    # Some codecs store a frame before those that are shown earlier, since they are predicted from it.
    latest, earliest_later = np.maximum.accumulate(stamps), np.minimum.accumulate(stamps[::-1])[::-1]
    is_whole = np.append(latest[:-1] < earliest_later[1:], True)
    starts = stamps[is_start & np.append(True, is_whole[:-1])]
    return np.isin(footage.stamps, latest[is_whole]), np.isin(footage.stamps, starts)


def write_video(footage: Footage, frames: Indices, fps: float, path: Path) -> Written:
    """The new file has a frame at every 1/fps, exactly, which LeRobot's decoders rely on."""
    rate, wanted = Fraction(fps).limit_denominator(1001), footage.stamps[frames]
    joins, (can_end, can_begin) = np.flatnonzero(np.diff(frames) > 1), cut_points(footage)
    joins_fit = bool(can_end[frames[joins]].all() and can_begin[frames[joins + 1]].all())
    runs = np.split(wanted, joins + 1)
    # Not at just any key frame: one that does not reset the decoder spoils the video that a merge puts before it.
    runs[0] = np.append(footage.stamps[np.flatnonzero(can_begin[: frames[0] + 1]).max(initial=0)], runs[0])
    with opened_video(footage.path) as container:
        codec = container.streams.video[0].codec_context.codec.canonical_name
        delay = _delay(container, footage)
        packets = [packet for run in runs for packet in _packets(container, footage, run)]
        stored = np.array([packet.pts for packet in packets])
        shown = np.sort(stored)
        lead_in = int(np.searchsorted(shown, wanted[0]))
        is_exact = np.array_equal(shown[lead_in : lead_in + len(wanted)], wanted)
        can_copy = is_exact and joins_fit and codec in _ENCODERS and bool(np.diff(shown).all())
        if can_copy:
            output = av.open(str(path.absolute()), "w", "mp4", _MP4)
            stream = output.add_stream_from_template(container.streams.video[0], opaque=True)
    if can_copy:  # outside the block above, where a full disk would pass for a damaged video
        with output:
            stream.time_base = 1 / rate
            _mux(packets, np.searchsorted(shown, stored), rate, delay, output, stream)
        return Written(path, lead_in, True)
    with av.open(str(path.absolute()), "w", "mp4", _MP4) as output:
        _encode(footage, wanted, codec if codec in _ENCODERS else "h264", rate, delay, output)
    return Written(path, 0, False)


def video_info(path: Path, fps: float) -> dict[str, Any]:
    """What LeRobot's info.json says of a video."""
    with opened_video(path) as container:
        stream = container.streams.video[0]
        return {
            "video.height": stream.height,
            "video.width": stream.width,
            "video.codec": stream.codec_context.codec.canonical_name,
            "video.pix_fmt": stream.pix_fmt,
            "video.fps": fps,
            "has_audio": False,
        }


def _resets(packet: av.Packet, codec: str) -> bool:
    """Whether the decoder forgets all that came before. In H.264 and HEVC, only some key frames (IDR) make it."""
    if not packet.is_keyframe or codec not in ("h264", "hevc"):
        return packet.is_keyframe
    content, place = bytes(packet), 0
    while place + 4 < len(content):  # each unit begins with its length, and then its type
        if (content[place + 4] & 31 == 5) if codec == "h264" else (content[place + 4] >> 1 in (19, 20)):
            return True
        place += 4 + int.from_bytes(content[place : place + 4])
    return False


def _delay(container: InputContainer, footage: Footage) -> int:
    """By how many frames decoding runs ahead of showing. LeRobot can merge two files only if they agree in it."""
    first = next(container.demux(container.streams.video[0]))
    if first.pts is None or first.dts is None:
        return 0
    return max(0, round((first.pts - first.dts) / (float(np.median(np.diff(footage.stamps))) or 1)))


def _packets(container: InputContainer, footage: Footage, stamps: Indices) -> list[av.Packet]:
    """The fewest from which these frames decode, in the order in which they are stored."""
    stream, key, lacking = container.streams.video[0], footage.key_before(int(stamps[0])), set(stamps.tolist())
    container.seek(key, stream=stream)
    packets: list[av.Packet] = []
    for packet in container.demux(stream):
        if packet.pts is not None and (packet.pts == key or (packets and packet.pts > key)):
            packets.append(packet)
            lacking.discard(packet.pts)
            if not lacking:
                return packets
    raise EpisodeError(f"{footage.path} is damaged: a frame cannot be found.", "Restore the file.")


def _mux(
    packets: list[av.Packet], places: Indices, rate: Fraction, delay: int, output: OutputContainer, stream: Any
) -> None:
    delay = max(delay, int((np.arange(len(places)) - places).max()))  # no frame is decoded after it is shown
    for number, (packet, place) in enumerate(zip(packets, places.tolist(), strict=True)):
        packet.stream = stream
        packet.time_base, packet.pts, packet.dts, packet.duration = 1 / rate, place, number - delay, 1
        output.mux(packet)


def _encode(footage: Footage, stamps: Indices, codec: str, rate: Fraction, delay: int, output: OutputContainer) -> None:
    """In the source's codec, since a LeRobot dataset states one for each camera."""
    os.environ.setdefault("SVT_LOG", "1")  # or the AV1 encoder prints a banner for each video
    name, options = _ENCODERS[codec]
    stream: Any = None
    packets: list[av.Packet] = []
    distinct, repeats = np.unique(stamps, return_counts=True)
    places = iter(range(len(stamps)))
    for frame, times in zip(footage.frames(distinct.tolist()), repeats, strict=True):
        if stream is None:
            if frame.format.name == "gray12le":  # LeRobot's depth, in which a small error is a wrong distance
                options = options | {"x265-params": f"{options['x265-params']}:lossless=1"}
            stream = output.add_stream(name, rate, options=options | {"g": _KEY_INTERVAL})
            stream.height, stream.width = footage.size
            stream.pix_fmt = _pixel_format(frame, stream.codec_context.codec)
            if stream.pix_fmt == frame.format.name:
                stream.color_range, stream.colorspace = frame.color_range, frame.colorspace
        for _ in range(times):  # a frame that the camera lost repeats its neighbour
            frame.pts, frame.time_base, frame.pict_type = next(places), 1 / rate, av.video.frame.PictureType.NONE
            packets += stream.encode(frame)
    packets += stream.encode()
    _mux(packets, np.array([packet.pts for packet in packets]), rate, delay, output, stream)


def _pixel_format(frame: av.VideoFrame, encoder: av.Codec) -> str:
    if frame.format.name in [each.name for each in encoder.video_formats or ()]:
        return frame.format.name
    return "yuv444p" if frame.width % 2 or frame.height % 2 else "yuv420p"
