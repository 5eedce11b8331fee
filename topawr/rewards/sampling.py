"""Picks an episode's frames and decodes them."""

import numpy as np
from numpy.typing import NDArray

from topawr.data import doubts
from topawr.data.video import Footage
from topawr.rewards.method import FRAME_BUDGET, Video
from topawr.support.arrays import Array
from topawr.vlm.model import Reel, Vlm

SAMPLE_FPS = 2.0


def sample_frames(times: Array, fps: float, limit: int) -> NDArray[np.int64]:
    """Frames about 1/fps apart, from the first to the very last; at most `limit`, spread evenly."""
    steps = max(1, round(times[-1] * fps))
    wanted = np.append(np.arange(steps) / fps, times[-1]) if steps < limit else np.linspace(0, times[-1], limit)
    return np.unique(np.interp(wanted, times, np.arange(len(times))).round().astype(np.int64))


def spread(count: int, most: int) -> NDArray[np.int64]:
    """At most so many of `count` places, evenly from the first to the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(np.int64))


def watch(
    footage: Footage, task: str, vlm: Vlm | None, fps: float = SAMPLE_FPS, count: int | None = None, still: bool = False
) -> Video:
    """At `fps` within the frame budget, or else `count` frames. With `still`, an unchanged frame is the one before."""
    limit = min(count or FRAME_BUDGET, vlm.max_frames(*footage.size) if vlm else FRAME_BUDGET)
    seconds = footage.times[-1]
    sampled = sample_frames(footage.times, limit / seconds if count else fps, limit)
    lowered = not count and min(round(seconds * fps), len(footage) - 1) >= limit
    frames = footage.read(sampled, shrink=vlm.shrink if vlm else np.asarray)
    order = np.arange(len(frames))
    if still:
        looks = [doubts.coarse(frame) for frame in frames]
        for number in range(1, len(frames)):
            if doubts.is_still(looks[number], looks[order[number - 1]]):
                order[number] = order[number - 1]
    return Video(task, footage.times[sampled], order, Reel(frames), sampled, footage, model=vlm, lowered=lowered)


def lowered_rate(video: Video) -> float | None:
    """Frames a second, if the budget allowed fewer than were asked for."""
    return round((len(video.times) - 1) / video.times[-1], 2) if video.lowered else None
