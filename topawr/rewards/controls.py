"""Episodes that a reward which follows the task must score lower than the real one. Each keeps its timestamps."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from topawr.labels.readings import CUT, FROZEN, OTHER_TASK, REAL, REVERSED
from topawr.rewards.method import Video

_OTHER_TASKS = ("Fold the towel in half.", "Pour the water into a glass.", "Plug a charger into the socket.")


def other_task(task: str) -> str:
    """An instruction that shares no word of meaning with this one. It is fixed, so that every shard takes the same."""
    words = set(re.findall(r"\w{4,}", task.lower()))
    return min(_OTHER_TASKS, key=lambda other: len(words & set(re.findall(r"\w{4,}", other.lower()))))


def control(video: Video, name: str, block: int = 1) -> Video:
    """Reversal keeps each `block` of frames as it is, so that a model need not encode it again."""
    if name == OTHER_TASK:
        other = other_task(video.task)
        return replace(video, task=other, subtasks=(other,) if video.subtasks else ())
    return replace(video, order=video.order[frame_order(len(video.order), name, block)])


def frame_order(count: int, name: str, block: int = 1) -> NDArray[np.int64]:
    """Which of the real frames stands in each place."""
    places = np.arange(count)
    orders = {
        REAL: places,
        FROZEN: np.zeros_like(places),
        REVERSED: places.reshape(-1, block)[::-1].ravel(),
        CUT: np.minimum(places, places[-1] // 2),
    }
    return orders[name]
