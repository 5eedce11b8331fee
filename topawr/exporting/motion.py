"""Tells whether anything moved between two frames. A pause may be closed only where nothing did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from topawr.data.video import Footage

# In standard deviations of a joint: a step that is no jump, and a range within which it has not moved.
_STEP, _RANGE = 0.05, 0.25
# Nor is a step a jump if a quarter of the joint's own are as large.
_ORDINARY = 0.75
# An unused joint flickers among few values, over less than this share of the widest joint's range. A gripper
# that is switched between 0 and 1 looks the same, but changes at most this often in an episode.
_FEW_VALUES, _UNUSED, _SWITCHES = 64, 0.02, 6
_WINDOW_S = 0.5
# Pictures are compared at this size. A pixel has changed from this many levels, and a scene from this share of pixels.
_SMALL, _LEVELS, _PIXELS = (48, 64), 40, 0.003


@dataclass(frozen=True)
class Motion:
    # By episode: (frames, numbers), its joints and its actions. A gripper may be among the actions alone.
    poses: Mapping[int, NDArray[np.float32]]
    # For each of those numbers, in its own unit: the largest step that is no jump, and the widest range at rest.
    step: NDArray[np.float64]
    rest: NDArray[np.float64]
    # The smallest move that may be careful work.
    nudge: NDArray[np.float64]

    @classmethod
    def of(cls, poses: Mapping[int, NDArray[np.float32]]) -> Self:
        every = np.concatenate(list(poses.values()))
        steps = np.abs(np.concatenate([np.diff(own, axis=0) for own in poses.values()]))
        spread, span = every.std(axis=0, dtype=float), np.ptp(every, axis=0)
        is_unused = [len(np.unique(joint)) <= _FEW_VALUES for joint in every.T] & (span < _UNUSED * span.max())
        is_unused &= np.count_nonzero(steps, axis=0) > _SWITCHES * len(poses)
        step = np.where(is_unused, np.inf, np.maximum(_STEP * spread, np.quantile(steps, _ORDINARY, axis=0)))
        return cls(poses, step, np.maximum(_RANGE * spread, step), _STEP * np.maximum(spread, spread.max() / 2))

    def stays(self, episode: int, first: int, last: int) -> bool:
        return bool((np.ptp(self.poses[episode][first : last + 1], axis=0) <= self.rest).all())

    def can_join(self, episode: int, last: int, following: int) -> bool:
        """An arm that went away and came back may have moved the object, so it must have stayed all along."""
        is_near = (np.abs(self.poses[episode][following] - self.poses[episode][last]) <= self.step).all()
        return bool(is_near) and self.stays(episode, last, following)

    def moving(self, episode: int, first: int, stop: int, fps: float) -> NDArray[np.bool_]:
        """For each frame of a stretch: whether it is within half a second of a move inside the stretch.

        Many tasks end with a slow, small correction. So at an episode's end, all is kept up to the last of them.
        """
        poses, window = self.poses[episode], round(_WINDOW_S * fps) + 1
        own = min(stop - first, window)
        moves = (np.ptp(sliding_window_view(poses[first:stop], own, axis=0), axis=2) > self.rest).any(axis=1)
        frames = np.convolve(moves, np.ones(own)) > 0
        if stop == len(poses) and first:
            later = np.arange(first, stop)
            nudged = (np.abs(poses[later] - poses[np.maximum(later - window + 1, 0)]) > self.nudge).any(axis=1)
            frames[: np.flatnonzero(nudged).max(initial=-1) + 1] = True
        return frames


def scene_stays(footage: Footage, pairs: Sequence[tuple[int, int]]) -> NDArray[np.bool_]:
    """For each pair of frames: whether they differ no more than the episode's neighbouring frames usually do."""
    ordinary = [(frame, frame + 1) for frame in np.linspace(0, len(footage) - 2, 7).astype(int)[1:-1]]
    frames, places = np.unique([*pairs, *ordinary], return_inverse=True)
    pictures = footage.read(frames, small=_SMALL).astype(np.int16)
    changed = np.array([(np.abs(pictures[a] - pictures[b]).max(axis=2) > _LEVELS).mean() for a, b in places])
    return changed[: len(pairs)] <= max(_PIXELS, np.median(changed[len(pairs) :]))
