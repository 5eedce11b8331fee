"""Frames that were lost: from the whole recording, when the computer fell behind, or from one camera's video."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from topawr.checks.jump import returns, sudden
from topawr.checks.recording import Recording
from topawr.data.choose import short_name
from topawr.labels.findings import Finding
from topawr.support.arrays import spans_of

# A loss counts from so many frames and seconds.
_FRAMES, _LEAST_S = 2, 0.1
# The arm skips ahead by this much, in joints' ranges, and by so many times the most of a usual episode.
_SKIP, _TIMES_USUAL = 0.05, 2.0
# The second joint has at least this share of the first one's jump. Otherwise only one joint jumped.
_TOGETHER = 0.2
_ADVICE = "Close other programs while you record, or use smaller pictures."


def check(recording: Recording) -> Iterator[Finding]:
    yield from _of_cameras(recording)
    skips = {index: _leaps(own) for index, own in recording.arm.poses.items()}
    largest = [np.linalg.norm(sudden(own), axis=1).max() for own in recording.arm.poses.values()]
    usual = np.quantile(largest or [0], 0.5, method="lower")
    for index, episode in recording.episodes.items():
        lost = _lost(recording, index)
        for frame in np.flatnonzero(lost).tolist():
            text = f"{lost[frame]:.0f} frames are missing. {_ADVICE}"
            yield Finding(index, "frames_dropped", recording.seconds(index, frame - 1, frame + 1), text)
        # LeRobot's own timestamps only count the frames, so they never have a gap.
        for frame in _skips(skips[index], max(_SKIP, _TIMES_USUAL * usual), episode.fps) if index in skips else ():
            if not (lost[frame] or recording.covered(index, ["joint_stuck"], margin=0.2)[frame]):
                text = f"The whole arm skips ahead, so frames are missing. {_ADVICE}"
                yield Finding(index, "frames_dropped", recording.seconds(index, frame - 1, frame + 1), text)


def _of_cameras(recording: Recording) -> Iterator[Finding]:
    """Where a video has no frame of its own for a row, the nearest stands in. A few are often lost at its end."""
    for camera, videos in recording.videos.items():
        for index, video in videos.items():
            is_repeat = np.diff(video.footage.stamps, prepend=-np.inf) == 0
            is_repeat &= ~recording.covered(index, ["camera_frozen", "frames_dropped"], camera, margin=0.3)
            # The frames on both sides of a gap each stand in for half of it.
            is_repeat[1:-1] |= is_repeat[:-2] & is_repeat[2:] & (is_repeat.mean() < 0.3)
            for first, stop in spans_of(is_repeat):
                if stop - first >= max(_FRAMES + 1, _LEAST_S * video.episode.fps) and stop < len(is_repeat):
                    text = f"The video of the camera {short_name(camera)} lacks frames. {_ADVICE}"
                    yield Finding(index, "frames_dropped", recording.seconds(index, first, stop), text, camera)


def _lost(recording: Recording, index: int) -> NDArray:
    """How many frames are missing before each, by the timestamps. A pause that was cut out leaves no harm."""
    episode = recording.episodes[index]
    if (times := episode.timestamps()) is None:
        return np.zeros(episode.length)
    step = np.median(np.diff(times))
    lost = np.round(np.diff(times, prepend=times[0]) / step - 1).clip(0)
    lost *= (lost >= _FRAMES) & ((lost + 0.01) / episode.fps >= _LEAST_S)
    if (poses := recording.arm.poses.get(index)) is not None:
        lost *= np.linalg.norm(np.diff(poses, axis=0, prepend=poses[:1]), axis=1) > _SKIP / 3
    return lost


def _leaps(poses: NDArray) -> NDArray:
    """The sudden part of each step that is far longer than the steps on both sides."""
    lengths = np.linalg.norm(np.diff(poses, axis=0, prepend=poses[:1]), axis=1)
    return sudden(poses) * (lengths > _FRAMES * median_filter(lengths, 5, mode="mirror"))[:, None]


def _skips(jumps: NDArray, limit: float, fps: float) -> Iterator[int]:
    """The frames at which several joints jump, and do not jump back as after a false reading."""
    for frame in np.flatnonzero(np.linalg.norm(jumps, axis=1) > limit).tolist():
        largest = np.sort(np.abs(jumps[frame]))[::-1]
        if len(largest) > 1 and largest[1] >= _TOGETHER * largest[0] and not returns(jumps, frame, fps):
            yield frame
