"""Stretches in which nothing happens: the arm is still, and the reward earns nothing and loses nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from topawr.assess.weighting.advantage import Curve, Stretches

# Idle: for this long, earned progress stays within this share of what an episode usually earns in that time.
_IDLE_S, _IDLE_RATE = 1.5, 0.2
# Still: for this long, the joints stay within this share of a fast move of that length.
_STILL_S, _STILL_SHARE = 0.5, 0.1
# In such shares: an arm that gets further than the first is doing slow work, and so is one that has further than the
# second to go to its last pose.
_CREEP, _NUDGE = 2.5, 0.5


@dataclass(frozen=True)
class Idle:
    episode: int
    # Seconds.
    start: float
    end: float


def still_stretches(joints: Mapping[int, NDArray], fps: float) -> dict[int, Stretches]:
    """By episode, from its (frames, joints). All the episodes together say what a fast move is, in any units."""
    window = max(1, round(_STILL_S * fps))
    spread = np.concatenate(list(joints.values())).std(axis=0)
    spread = np.maximum(spread, 0.1 * spread.max() + 1e-9)  # a joint that only jitters stays small
    moves = {
        index: np.linalg.norm(np.ptp(sliding_window_view(own / spread, window + 1, axis=0), axis=2), axis=1)
        for index, own in joints.items()
        if len(own) > window
    }
    limit = _STILL_SHARE * np.quantile(np.concatenate(list(moves.values())), 0.9) if moves else 0
    slow = {index: _stretches(_covered(own <= limit, window)) for index, own in moves.items()}
    return {index: _at_rest(slow.get(index, []), own / spread, limit) for index, own in joints.items()}


def _at_rest(slow: Stretches, poses: NDArray, limit: float) -> Stretches:
    """Without the slow work: a careful carry, or the last nudge that puts a thing in place."""
    found = []
    for first, last in slow:
        own = poses[first : last + 1]
        if last == len(poses) - 1:
            is_away = np.linalg.norm(own - np.median(own[-5:], axis=0), axis=1) > _NUDGE * limit
            found.append([min(first + int(np.flatnonzero(is_away).max(initial=-1)) + 1, last), last])
        elif first == 0:
            is_away = np.linalg.norm(own - own[0], axis=1) > _CREEP * limit
            found.append([0, int(np.flatnonzero(is_away).min(initial=len(own))) - 1])
        elif np.linalg.norm(own[-1] - own[0]) <= _CREEP * limit:
            found.append([first, last])
    return found


def idle_stretches(
    curves: Mapping[int, Curve], rates: Mapping[int, float], still: Mapping[int, Stretches]
) -> list[Idle]:
    """The longest first. For an episode that is not in `still`, the joints are unknown and the reward decides."""
    usual = np.median([np.ptp(curve.earned) * rates[index] / len(curve.earned) for index, curve in curves.items()])
    found = []
    for index, curve in curves.items():
        window, first = max(2, round(_IDLE_S * rates[index])), int(curve.anchors[0])
        if len(curve.earned) - first <= window:
            continue
        is_quiet = np.ptp(sliding_window_view(curve.earned, window + 1), axis=1) <= _IDLE_RATE * usual * _IDLE_S
        is_quiet[:first] = False  # nothing is known before the first anchor
        idle = _covered(is_quiet, window)
        if index in still:
            is_still = np.zeros_like(idle)
            for start, end in still[index]:
                is_still[start : end + 1] = True
            idle &= is_still
        long = [(start, end) for start, end in _stretches(idle) if end - start >= window]
        found += [Idle(index, start / rates[index], end / rates[index]) for start, end in long]
    return sorted(found, key=lambda idle: idle.start - idle.end)


def _covered(starts: NDArray[np.bool_], window: int) -> NDArray[np.bool_]:
    """The frames of all the windows that begin at `starts`."""
    return np.convolve(starts, np.ones(window + 1)) > 0


def _stretches(frames: NDArray[np.bool_]) -> Stretches:
    edges = np.flatnonzero(np.diff(frames, prepend=False, append=False)).reshape(-1, 2)
    return [[start, end - 1] for start, end in edges.tolist()]
