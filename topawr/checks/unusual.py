"""An episode unlike all the others of its task: in the arm's path, in its pictures, or in its length."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from topawr.checks.recording import Recording
from topawr.data.choose import short_name
from topawr.labels.findings import Finding

_LEAST_EPISODES = 8
# Its nearest neighbour is so many times further than that of the usual episode, and than that of nine in ten.
_TIMES_USUAL, _TIMES_MOST = 2.2, 1.6
# However alike the others are, it is at least this far: in joints' ranges, and in shares of the mean grey level.
_LEAST_PATH, _LEAST_LOOK = 0.1, 0.15
# So many times longer or shorter than every other one.
_LENGTH = 3.0
_POINTS = 24
# These explain an odd path already.
_JOINT_FAULTS = ("joint_stuck", "joint_not_following", "joint_jump")


def check(recording: Recording) -> Iterator[Finding]:
    for task in recording.by_task:
        reasons = dict(_odd_lengths({index: recording.episodes[index].length for index in task}))
        for camera in recording.videos:
            videos = recording.sound_videos(camera)
            means = {index: videos[index].stats.thumbnails.mean(axis=0) for index in task if index in videos}
            for index in _far({index: mean / (mean.mean() + 1) for index, mean in means.items()}, _LEAST_LOOK):
                if not any(recording.earlier(index, ["camera_moved"], camera)):
                    reasons[index] = f"The camera {short_name(camera)} shows a scene that no other episode has"
        sound = [x for x in task if x in recording.arm.poses and not any(recording.earlier(x, _JOINT_FAULTS))]
        paths = {index: _path(recording.arm.poses[index]) for index in sound}
        reasons |= dict.fromkeys(_far(paths, _LEAST_PATH), "The arm takes a path that no other episode comes near")
        for index, reason in reasons.items():
            yield Finding(index, "unusual", None, f"{reason}. Check that it shows the same task.")


def _path(poses: NDArray) -> NDArray:
    """Points at equal distances along it, so that speed and pauses do not count."""
    along = np.cumsum(np.linalg.norm(np.diff(poses, axis=0, prepend=poses[:1]), axis=1))
    return poses[np.searchsorted(along, np.linspace(0, along[-1], _POINTS)).clip(max=len(poses) - 1)]


def _far(values: Mapping[int, NDArray], least: float) -> list[int]:
    if len(values) < _LEAST_EPISODES:
        return []
    points = np.array([own.ravel() / np.sqrt(own.size) for own in values.values()])
    nearest = KDTree(points).query(points, 2)[0][:, 1]
    usual, most = np.quantile(nearest, [0.5, 0.9], method="lower")
    limit = max(_TIMES_USUAL * usual, _TIMES_MOST * most, least)
    return [index for index, distance in zip(values, nearest, strict=True) if distance > limit]


def _odd_lengths(lengths: Mapping[int, int]) -> Iterator[tuple[int, str]]:
    if len(order := sorted(lengths, key=lengths.__getitem__)) >= _LEAST_EPISODES:
        if _LENGTH * lengths[order[0]] < lengths[order[1]]:
            yield order[0], "It is far shorter than every other episode"
        if lengths[order[-1]] > _LENGTH * lengths[order[-2]]:
            yield order[-1], "It is far longer than every other episode"
