"""Chooses the reference demonstration for a reward that compares with one, and takes its key frames."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from topawr.data import doubts
from topawr.data.choose import as_ranges
from topawr.data.video import Footage
from topawr.labels.measurement import Key, Measurement
from topawr.rewards.method import Demonstration, Extras, Video
from topawr.rewards.reward import Clip
from topawr.rewards.sampling import spread
from topawr.rewards.scorer import Scorer
from topawr.support.console import note, warn
from topawr.support.errors import EpisodeError
from topawr.vlm.model import Advance, Reel

# The episodes of a task that are compared, and the frames of a demonstration that its key frames are picked from.
_CANDIDATES, _LOOKED_AT = 50, 49
_SMALL = (96, 128)
# A change of less than this share of a fast move's is a pause. Compression and light also change a still picture.
_PAUSE = 0.3
_SHOWN_TASKS = 5
# A note: the fingerprint of the demonstration that the episode was compared with.
_NOTE = "demonstration"
_ITS_ENDING = "A reward that needs one takes the video's own ending as the goal, so a failure can look finished."

# By footage, the frames in which something has moved. Every episode of a task asks for the same ones.
_moving: dict[str, NDArray[np.int64]] = {}


class Comparing(Scorer):
    """It is shown a demonstration of the task beside each episode."""

    _references: Mapping[Clip, Footage]

    def resume(self, clips: Sequence[Clip], earlier: Mapping[Key, Measurement]) -> dict[Clip, Measurement]:
        self._references = _choose(clips, earlier.values())
        found = super().resume(clips, earlier)
        return {clip: old for clip, old in found.items() if old.notes.get(_NOTE) == self._fingerprint(clip)}

    def measure(self, clip: Clip, extras: Extras, advance: Advance) -> Measurement:
        measurement, fingerprint = super().measure(clip, extras, advance), self._fingerprint(clip)
        return replace(measurement, notes=measurement.notes | {_NOTE: fingerprint}) if fingerprint else measurement

    def watch_clip(self, clip: Clip) -> Video:
        reference = self._references.get(clip)
        return replace(super().watch_clip(clip), demonstration=Demonstration(reference) if reference else None)

    def watch_file(self, footage: Footage, task: str, subtasks: tuple[str, ...] = ()) -> Video:
        warn(f"One video has no demonstration to be compared with. {_ITS_ENDING}")
        return super().watch_file(footage, task, subtasks)

    def _fingerprint(self, clip: Clip) -> str | None:
        return self._references[clip].fingerprint if clip in self._references else None


def _choose(clips: Sequence[Clip], earlier: Iterable[Measurement]) -> dict[Clip, Footage]:
    """A known success comes first; then the demonstration used before, so nothing is measured again; then the most
    typical episode. A known failure is never one. Only a known success may be compared with itself.
    """
    used = Counter((measurement.task, measurement.notes.get(_NOTE)) for measurement in earlier)
    tasks = defaultdict(list)
    for clip in clips:
        tasks[clip.task].append(clip)
    references = {}
    for number, (task, peers) in enumerate(tasks.items()):
        successes = [clip for clip in peers if clip.outcome == 1]
        candidates = successes or [clip for clip in peers if clip.outcome is None]
        uses = {clip: used[task, clip.footage.fingerprint] for clip in candidates}
        kept = [clip for clip in candidates if uses[clip]]
        if len(kept) < min(2, len(candidates)):
            kept = list(dict.fromkeys([*kept, *_by_typicality(candidates)]))
        ranked = sorted(kept, key=lambda clip: -uses[clip])
        for clip in peers:
            itself = clip if clip.outcome == 1 else None
            if reference := next((other for other in ranked if other is not clip), itself):
                references[clip] = reference.footage
        if ranked and len(peers) > 1 and number < _SHOWN_TASKS:
            why = "a known success" if successes else "a typical one. If it failed, mark a good one with `topawr mark`"
            note(f"The reference demonstration of '{task}' is episode {ranked[0].index}, {why}.")
    if lonely := [clip.index for clip in clips if clip not in references]:
        warn(f"Episodes {as_ranges(lonely)} have no other episode of their task to be compared with. {_ITS_ENDING}")
    return references


def with_key_frames(video: Video, count: int) -> tuple[Reel, list[int]]:
    """The video's reel with so many frames of its demonstration added, from start to goal; and their numbers.

    A video with no demonstration stands for its own.
    """
    demonstration = video.demonstration or Demonstration(video.footage)
    moving, (part, parts) = _moving_frames(demonstration.footage), demonstration.part
    places = (np.linspace(part, part + 1, count) / parts * (len(moving) - 1)).round().astype(int)
    shown = video.reel.frames
    frames = demonstration.footage.read(moving[places], shrink=lambda frame: resized(frame, shown.shape[1:3]))
    return Reel(np.concatenate([shown, frames])), list(range(len(shown), len(shown) + count))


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


def _by_typicality(clips: Sequence[Clip]) -> list[Clip]:
    """The most typical first: its last picture is most like the others', and its length is nearest to theirs."""
    endings = {}
    for clip in (clips[place] for place in spread(len(clips), _CANDIDATES)):
        with suppress(EpisodeError):  # it is named, with the reason, when it is measured
            last = clip.footage.read([len(clip.footage) - 1], shrink=lambda frame: resized(frame, _SMALL))
            endings[clip] = doubts.coarse(last[0])
    if not endings:
        return []
    looks = np.array(list(endings.values()))
    unlike = np.abs(looks - np.median(looks, axis=0)).mean(axis=(1, 2, 3))
    lengths = np.log([len(clip.footage) for clip in endings])
    # The ending counts twice: it is the goal that the other episodes are held to.
    ranks = 2 * unlike.argsort().argsort() + np.abs(lengths - np.median(lengths)).argsort().argsort()
    return [list(endings)[place] for place in ranks.argsort(kind="stable")]
