"""Chooses the reference demonstration for a reward that compares with one, and takes its key frames."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from topawr.data import doubts
from topawr.data.choose import as_ranges
from topawr.data.video import Footage
from topawr.labels.measurement import Measurement
from topawr.rewards.estimates import DEMONSTRATION
from topawr.rewards.fitting import Clip
from topawr.rewards.method import Demonstration, Video
from topawr.rewards.sampling import spread
from topawr.support.console import note, warn
from topawr.support.errors import EpisodeError
from topawr.vlm.model import Reel

# The episodes of a task that are compared, and the frames of a demonstration that its key frames are picked from.
_CANDIDATES, _LOOKED_AT = 50, 49
_SMALL = (96, 128)
# A change of less than this share of a fast move's is a pause. Compression and light also change a still picture.
_PAUSE = 0.3
_SHOWN_TASKS = 5
OWN_GOAL = "A reward that needs one takes the video's own ending as the goal, so a failure can look finished."

# By footage, the frames in which something has moved. Every episode of a task asks for the same ones.
_moving: dict[str, NDArray[np.int64]] = {}


def with_demonstrations(
    clips: Mapping[int, Clip], outcomes: Mapping[int, float], earlier: Iterable[Measurement]
) -> dict[int, Clip]:
    """A known success comes first; then the demonstration used before, so nothing is measured again; then the most
    typical episode. A known failure is never one. Only a known success may be compared with itself.
    """
    used = Counter((each.task, each.notes.get(DEMONSTRATION)) for each in earlier)
    tasks = defaultdict(list)
    for index, clip in clips.items():
        tasks[clip.task].append(index)
    chosen, lonely = dict(clips), []
    for number, (task, indices) in enumerate(tasks.items()):
        good = [index for index in indices if outcomes.get(index) == 1]
        candidates = good or [index for index in indices if index not in outcomes]
        uses = {index: used[task, clips[index].footage.fingerprint] for index in candidates}
        kept = [index for index in candidates if uses[index]]
        if len(kept) < min(2, len(candidates)):
            kept = list(dict.fromkeys([*kept, *_by_typicality({index: clips[index].footage for index in candidates})]))
        ranked = sorted(kept, key=lambda index: -uses[index])
        for index in indices:
            other = next((each for each in ranked if each != index), index if index in good else None)
            if other is None:
                lonely.append(index)
            else:
                chosen[index] = replace(clips[index], demonstration=Demonstration(clips[other].footage))
        if ranked and len(indices) > 1 and number < _SHOWN_TASKS:
            why = "a known success" if good else "a typical one. If it failed, mark a good one with `topawr mark`"
            note(f"The reference demonstration of '{task}' is episode {ranked[0]}, {why}.")
    if lonely:
        warn(f"Episodes {as_ranges(lonely)} have no other episode of their task to be compared with. {OWN_GOAL}")
    return chosen


def is_current(measurement: Measurement, demonstration: Demonstration | None) -> bool:
    return measurement.notes.get(DEMONSTRATION) == (demonstration.footage.fingerprint if demonstration else None)


def with_key_frames(video: Video, count: int) -> tuple[Reel, list[int]]:
    """The video's reel with so many frames of its demonstration added, from start to goal; and their numbers.

    A video with no demonstration stands for its own.
    """
    demonstration = video.demonstration or Demonstration(video.footage)
    moving, (part, parts) = _moving_frames(demonstration.footage), demonstration.part
    places = (np.linspace(part, part + 1, count) / parts * (len(moving) - 1)).round().astype(int)
    own = video.reel.frames
    frames = demonstration.footage.read(moving[places], shrink=lambda frame: resized(frame, own.shape[1:3]))
    return Reel(np.concatenate([own, frames])), list(range(len(own), len(own) + count))


def resized(frame: NDArray[np.uint8], size: tuple[int, ...]) -> NDArray[np.uint8]:
    """To this height and width."""
    return np.asarray(Image.fromarray(frame).resize((size[1], size[0]), Image.Resampling.LANCZOS))


def _moving_frames(footage: Footage) -> NDArray[np.int64]:
    """Without its pauses, or a frame from before the arm sets off would stand for a quarter of the task."""
    if footage.fingerprint not in _moving:
        frames = spread(len(footage), _LOOKED_AT)
        looks, kept = np.array([doubts.coarse(frame) for frame in footage.read(frames, small=_SMALL)]), [0]
        fast = np.quantile(np.abs(np.diff(looks, axis=0)).max(axis=(1, 2, 3)), 0.9)
        for place in range(1, len(frames)):
            if np.abs(looks[place] - looks[kept[-1]]).max() > _PAUSE * fast:
                kept.append(place)
        _moving[footage.fingerprint] = frames[[0, *kept[1:-1], -1]]
    return _moving[footage.fingerprint]


def _by_typicality(footages: Mapping[int, Footage]) -> list[int]:
    """The most typical first: its last picture is most like the others', and its length is nearest to theirs."""
    endings = {}
    for index in np.array(list(footages))[spread(len(footages), _CANDIDATES)].tolist():
        with suppress(EpisodeError):  # it is named, with the reason, when it is measured
            last = footages[index].read([len(footages[index]) - 1], shrink=lambda frame: resized(frame, _SMALL))
            endings[index] = doubts.coarse(last[0])
    if not endings:
        return []
    looks = np.array(list(endings.values()))
    unlike = np.abs(looks - np.median(looks, axis=0)).mean(axis=(1, 2, 3))
    lengths = np.log([len(footages[index]) for index in endings])
    # The ending counts twice: it is the goal that the other episodes are held to.
    ranks = 2 * unlike.argsort().argsort() + np.abs(lengths - np.median(lengths)).argsort().argsort()
    return [list(endings)[place] for place in ranks.argsort(kind="stable")]
