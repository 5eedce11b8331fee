"""Whether the scene changes while the arm is still, as when a cup fills. Such a wait is part of the task."""

from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from topawr.data.video import Footage
from topawr.support.arrays import Span

# So many pictures of a stop are compared, with their longest side shrunk to this many pixels.
_SAMPLES, _SIDE = 6, 96
# A pixel has changed from this many grey levels, and a scene from this share of its pixels.
_LEVELS, _PIXELS = 25, 0.002


def settled_from(footage: Footage, span: Span, poses: NDArray, same_pose: float) -> int:
    """The frame from which the scene looks as it does at the end of this stop.

    Only pictures with the arm in the same pose are compared, or its own trembling would pass for a change.
    """
    frames = np.arange(*span)
    *earlier, latest = np.array_split(frames, min(_SAMPLES, len(frames)))
    last = _nearest(latest[::-1], poses, np.median(poses[frames], axis=0))
    samples = [_nearest(part, poses, poses[last]) for part in earlier]
    samples = [frame for frame in samples if np.linalg.norm(poses[frame] - poses[last]) <= same_pose]
    scale = min(0.5, _SIDE / max(footage.size))  # by half at least, or compression would pass for a change
    size = max(1, round(scale * footage.size[0])), max(1, round(scale * footage.size[1]))
    *pictures, settled = footage.read([*samples, last], shrink=partial(_small, size), small=size)
    changed = [place for place, picture in enumerate(pictures) if _differ(picture, settled)]
    return [*samples, span[1]][changed[-1] + 1] if changed else span[0]


def _nearest(frames: NDArray, poses: NDArray, pose: NDArray) -> int:
    return int(frames[np.linalg.norm(poses[frames] - pose, axis=1).argmin()])


def _small(size: tuple[int, int], picture: NDArray) -> NDArray:
    """Pictures in Parquet come at their full size."""
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)


def _differ(one: NDArray, other: NDArray) -> bool:
    """A shift by one pixel is no change: a camera on the arm trembles with it."""
    neighbours = np.ones((3, 3), np.uint8)

    def beyond(picture: NDArray, around: NDArray) -> NDArray:
        darkest, brightest = cv2.erode(around, neighbours), cv2.dilate(around, neighbours)
        return np.maximum(cv2.subtract(darkest, picture), cv2.subtract(picture, brightest)).max(axis=2)

    return bool((np.maximum(beyond(one, other), beyond(other, one)) > _LEVELS).mean() > _PIXELS)
