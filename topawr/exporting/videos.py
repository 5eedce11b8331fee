"""Puts some frames of a video in a new file, which holds nothing of any other frame.

Most frames are stored as differences from others, back to a key frame. A frame is copied if all that it needs is kept
too, and else it is encoded again.
"""

from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from topawr.data.filming import Film, frame_time, new_mp4, with_repeats
from topawr.data.video import Footage, Frames, first_frame, open_video, opened_video

# By their frames' numbers in the new video, in the order in which they are stored.
type Packets = dict[int, av.Packet]

# For each codec that LeRobot and MP4 both take: its encoder, set well above a recording's usual quality.
# `g` is the distance between key frames. Each works on one thread, since several videos are written at once.
_ENCODERS = {
    "h264": ("libx264", {"g": "2", "crf": "14", "preset": "ultrafast", "threads": "1"}),
    # With LeRobot's own settings otherwise, since its merge keeps only the first HEVC file's header.
    "hevc": ("libx265", {"g": "2", "crf": "14", "x265-params": "log-level=none"}),
    # Their new frames go between copied ones, so each must stand alone.
    "av1": ("libsvtav1", {"g": "1", "crf": "12", "preset": "9", "svtav1-params": "lp=1"}),
    "vp9": ("libvpx-vp9", {"g": "1", "crf": "16", "b": "0", "cpu-used": "5", "threads": "1"}),
}
# In these, each key frame brings all of the encoder's settings, so copied and new frames can share a file.
_SPLICED = ("av1", "vp9")


def write_video(footage: Footage, fps: float, path: Path) -> bool:
    """Returns whether any frame had to be encoded. It keeps its codec, since a dataset states one for each camera."""
    example = first_frame(footage.path)
    with open_video(footage.path) as source, TemporaryDirectory(dir=path.parent) as scratch:
        with opened_video(footage.path, source):  # only here is a fault the video's, and not a full disk
            stream, delay = source.streams.video[0], _delay(source, footage)
            codec = stream.codec.canonical_name
            # LeRobot would show a phone's video on its side, so that is turned and encoded.
            copies = _copies(source, footage) if codec in _ENCODERS and not example.rotation else {}
        if len(copies) == len(footage):
            _mux(path, stream, copies, fps, delay)
            return False
        if codec not in _SPLICED or stream.pix_fmt != "yuv420p":
            copies = {}
        lacking = np.setdiff1d(np.arange(len(footage)), list(copies))
        _encode(footage, lacking, example, codec, fps, new := Path(scratch, "new.mp4"))
        with open_video(new) as encoded:
            packets = [packet for packet in encoded.demux(video=0) if packet.pts is not None]
            numbers = lacking[np.argsort(np.argsort([packet.pts or 0 for packet in packets]))]
            fresh = dict(zip(numbers.tolist(), packets, strict=True))
            if copies:
                _mux(path, stream, dict(sorted((copies | fresh).items())), fps, delay)
            else:
                _mux(path, encoded.streams.video[0], fresh, fps, delay)
    return True


def _copies(source: InputContainer, footage: Footage) -> Packets:
    """Those that decode without any frame that is removed."""
    stamps, numbers, repeats = np.unique(footage.stamps, return_index=True, return_counts=True)
    kept = dict(zip(stamps[repeats == 1].tolist(), numbers[repeats == 1].tolist(), strict=True))
    codec = source.streams.video[0].codec.canonical_name
    copies: Packets = {}
    for group in _groups(source, footage):
        usable = list(takewhile(lambda packet: packet.pts in kept, group))
        if codec in _SPLICED and len(usable) < len(group):
            usable = usable[:1]  # their later packets may hide a frame that is shown only after the cut
        copies |= {kept[packet.pts]: packet for packet in usable}
    return copies


def _groups(source: InputContainer, footage: Footage) -> Iterator[list[av.Packet]]:
    """The packets from one reset of the decoder to the next. Each needs only those before it in its group."""
    stream = source.streams.video[0]
    source.seek(footage.key_before(int(footage.stamps[0])), stream=stream)
    group: list[av.Packet] = []
    for packet in source.demux(stream):
        if packet.pts is None:
            continue
        if _resets(packet, stream.codec.canonical_name):
            if packet.pts > footage.stamps[-1]:
                break
            yield group
            group = [packet]
        elif group:
            group.append(packet)
    yield group


def _resets(packet: av.Packet, codec: str) -> bool:
    """Whether the decoder forgets all that came before. In H.264 and HEVC, only some key frames (IDR) make it."""
    if not packet.is_keyframe or codec in _SPLICED:
        return packet.is_keyframe
    content, place = bytes(packet), 0
    while place + 4 < len(content):  # each unit begins with its length, and then its type
        if (content[place + 4] & 31 == 5) if codec == "h264" else (content[place + 4] >> 1 in (19, 20)):
            return True
        place += 4 + int.from_bytes(content[place : place + 4])
    return False


def _delay(source: InputContainer, footage: Footage) -> int:
    """By how many frames decoding runs ahead of showing. LeRobot can merge two files only if they agree in it."""
    first = next(source.demux(video=0))
    if first.pts is None or first.dts is None:
        return 0
    return round((first.pts - first.dts) / (float(np.median(np.diff(footage.stamps))) or 1))


def _encode(
    footage: Footage, frames: NDArray[np.int64], example: av.VideoFrame, codec: str, fps: float, path: Path
) -> None:
    encoder, options = _ENCODERS.get(codec, _ENCODERS["h264"])
    if example.format.name == "gray12le":  # LeRobot's depth, in which a small error is a wrong distance
        options = options | {"x265-params": "log-level=none:lossless=1"}
    decode: Callable[[list[int]], Iterator[Frames | av.VideoFrame]] = footage.frames
    if example.rotation:
        decode = footage.decode
    with Film(path, fps, encoder, options) as film:
        for picture in with_repeats(decode, footage.stamps[frames]):
            film.add(picture)


def _mux(path: Path, template: av.VideoStream, packets: Packets, fps: float, delay: int) -> None:
    delay = max(delay, *(order - number for order, number in enumerate(packets)))  # none is decoded after it is shown
    with new_mp4(path) as output:
        stream = output.add_stream_from_template(template, opaque=True)
        stream.time_base = frame_time(fps)
        for order, (number, packet) in enumerate(packets.items()):
            packet.stream = stream
            packet.time_base, packet.pts, packet.dts, packet.duration = frame_time(fps), number, order - delay, 1
            output.mux(packet)
