"""Where the arm is still, and how to get through such a stop with no jump. No units are assumed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from topawr.data.arm import Arm
from topawr.labels.motion import CLOSING_S
from topawr.motion.grasps import gripping
from topawr.support.arrays import Mask, Span, Spans, mask_of, spans_of

# The arm is at rest if, for this many seconds, it moves less than this share of what a fast move covers in that
# time. Both the joints and their commands count.
REST_S, _REST_SHARE = 0.5, 0.1
# The arm hesitates if, for this many seconds, its commands and its gripper move less than this share of a fast
# move. The other joints do not count, because they lag behind their commands.
_HESITATION_S, _HESITATION_SHARE = 0.1, 0.04
# Slow work is no rest. An arm is working if it creeps this many times as far as a rest allows. At an episode's
# end, it is working until it is within this share of that distance from its last pose.
_CREEP, _NUDGE = 2.5, 0.5
# A rest this near an episode's start or end reaches it. The arm settles there, and many recorders write a stale value.
_EDGE_S = 0.3
# In a joint's range: a step that is only noise.
_NOISE = 0.005


@dataclass(frozen=True)
class Pace:
    """How fast the arm moves in one recording, in joints' ranges."""

    fps: float
    # How far it may move in a rest, and in a hesitation.
    rest: float
    hesitation: float
    # For each of `Arm.states`: an ordinary step from one frame to the next, and the largest that was demonstrated.
    step: NDArray
    top_step: NDArray

    @classmethod
    def of(cls, arm: Arm, fps: float) -> Self:
        """Without the grippers, some of which are switched in one frame."""

        def fast_move(seconds: float) -> float:
            moves = np.concatenate([_moves(poses, _frames(seconds, fps)) for poses in arm.poses.values()])
            return float(np.quantile(moves, 0.9)) if len(moves) else 0.0

        steps = np.concatenate([np.abs(np.diff(arm.states(index), axis=0)) for index in arm.poses])
        brisk = np.quantile(steps.max(axis=1), 0.7)
        top = np.maximum(np.quantile(steps, 0.999, axis=0), _NOISE)
        is_command = np.arange(len(top)) >= len(arm.joints)  # a joint may be catching up with its command
        step = np.where(is_command, top.clip(max=max(brisk, _NOISE)), top)
        rest, hesitation = _REST_SHARE * fast_move(REST_S), _HESITATION_SHARE * fast_move(_HESITATION_S)
        return cls(fps, rest, hesitation, step, top)


def find_stops(arm: Arm, index: int, pace: Pace) -> Spans:
    if not pace.rest:  # the joints were not recorded
        return ()
    targets, rest = arm.targets[index], _frames(REST_S, pace.fps)
    is_slow = _stays(targets, rest, pace.rest) & _stays(arm.poses[index], rest, pace.rest)
    rests = [span for slow in spans_of(is_slow) if (span := _without_slow_work(slow, arm.poses[index], pace))]
    brief = _frames(_HESITATION_S, pace.fps)
    grippers = [joint.positions[index] / joint.range for joint in arm.joints if joint.is_gripper]
    is_still = mask_of(rests, len(targets)) | _stays(np.column_stack([targets, *grippers]), brief, pace.hesitation)
    # A move of one frame parts two stops, unless it is the settling at an episode's start or end.
    is_move, edge = _moves(targets, 1) > pace.rest / 2, _frames(_EDGE_S, pace.fps)
    is_move[:edge] = is_move[-edge:] = False
    is_still[1:] &= ~(is_still[:-1] & is_move)
    # A gripper that is switched takes time to follow, whatever its reading says.
    switched = np.flatnonzero(gripping(arm, index, brief)).tolist()
    is_still &= ~mask_of([(frame, frame + _frames(CLOSING_S, pace.fps)) for frame in switched], len(targets))
    return tuple((first, stop) for first, stop in spans_of(is_still) if stop - first > 1)


def bridges_through(span: Span, states: NDArray, pace: Pace) -> list[int]:
    """The fewest frames of a stop that lead through it at an ordinary speed. Its first frame is one of them."""
    frames, stop = [span[0]], span[1]
    while frames[-1] < stop - 1:
        steps = np.abs(states[frames[-1] + 1 : stop] - states[frames[-1]])
        reachable = np.flatnonzero((steps <= pace.step).all(axis=1))
        frames.append(frames[-1] + 1 + int(reachable.max(initial=0)))
    if len(frames) > 1 and stop < len(states) and (np.abs(states[stop] - states[frames[-2]]) <= pace.top_step).all():
        frames.pop()  # it would be the same pose once more
    return frames


def _without_slow_work(span: Span, poses: NDArray, pace: Pace) -> Span | None:
    """Such as a careful carry, or the last nudge that puts a thing in place."""
    (first, stop), edge = span, _frames(_EDGE_S, pace.fps)
    slow, is_first = poses[first:stop], first <= edge
    if stop >= len(poses) - edge:
        is_away = np.linalg.norm(slow - np.median(slow[-5:], axis=0), axis=1) > _NUDGE * pace.rest
        if is_first and not is_away.any():
            return 0, len(poses)
        return first + int(np.flatnonzero(is_away).max(initial=-1)) + 1, len(poses)
    is_away = np.linalg.norm(slow - slow[0], axis=1) > _CREEP * pace.rest
    if is_first:
        return 0, first + int(np.flatnonzero(is_away).min(initial=len(slow)))
    return None if is_away[-1] else span


def _stays(values: NDArray, window: int, limit: float) -> Mask:
    """The frames of every window in which the values move by `limit` at most."""
    if len(values) <= window:
        return np.zeros(len(values), bool)
    return np.convolve(_moves(values, window) <= limit, np.ones(window + 1)) > 0


def _moves(values: NDArray, window: int) -> NDArray:
    if len(values) <= window:
        return np.zeros(0)
    return np.linalg.norm(np.ptp(sliding_window_view(values, window + 1, axis=0), axis=2), axis=1)


def _frames(seconds: float, fps: float) -> int:
    return max(1, round(seconds * fps))
