"""Which frames to remove, and why. It asks the default weighting, so that the two agree.

A weight can be lowered a little, but a frame is in or out. So where the reward is in doubt, the frame stays.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from topawr.assess.weighting.advantage import Curve, Stretches
from topawr.assess.weighting.methods import evidence_by_task
from topawr.assess.weighting.prune import evidence, weight_of
from topawr.exporting.motion import Motion
from topawr.labels.marks import NO_MARK, Marks
from topawr.labels.measurement import FINISHED, UNSURE, Measurement
from topawr.support.arrays import Array, spans_of

BAD, CUT, FAILED, CAMERA, UNDONE, IDLE = "bad", "cut", "failed", "camera", "undone", "idle"
KEPT = ""
# The reasons that are not the user's own.
OPTIONAL = (FAILED, CAMERA, UNDONE, IDLE)

# For each frame of an episode: why it is removed, or KEPT.
type Reasons = NDArray[np.object_]

# As shares of the full weight: a frame is removed below the first, and a whole episode below the second.
_LOW, _VERY_LOW = 0.5, 0.25
# A shorter mistake is not worth splitting an episode for.
_MISTAKE_S = 0.5
# Work was done again if progress later comes this near to where it had been.
_REGAINED = 0.02


@dataclass(frozen=True)
class Facts:
    """All that is known of the episodes, by their index."""

    fps: float
    motion: Motion
    still: Mapping[int, Stretches]
    marks: Marks
    outcomes: Mapping[int, float]
    # The episodes in which a camera failed.
    camera_faults: Collection[int] = ()
    # Only of a reward that can be believed.
    curves: Mapping[int, Curve] = field(default_factory=dict)
    measurements: Mapping[int, Measurement] = field(default_factory=dict)


@dataclass(frozen=True)
class _Weights:
    """What the default weighting would leave of an episode's frames, for each reason alone."""

    idle: Array
    undone: Array
    failed: float


def judge(facts: Facts, keep: Collection[str]) -> tuple[dict[int, Reasons], dict[int, Reasons]]:
    """What to remove, and what would be removed if the reward were surer. `keep` names reasons to pass over."""
    curves = {
        index: replace(curve, fps=facts.fps, still=facts.still[index], outcome=facts.outcomes.get(index))
        for index, curve in facts.curves.items()
    }
    weights = _weights(curves)
    removed, doubted = {}, {}
    for index, poses in facts.motion.poses.items():
        mark, length = facts.marks.get(index, NO_MARK), len(poses)
        idle, undone, doubt = _idle_ends(facts, index), np.zeros(length, bool), np.full(length, KEPT, object)
        outcome = facts.outcomes.get(index)
        has_failed = outcome is not None and outcome < 1
        if index in curves:
            measurement, own = facts.measurements[index], weights[index]
            lost = own.undone < _LOW
            guessed = _guessed(measurement, facts.fps)
            pauses = (own.idle < _LOW) & ~lost & ~idle
            undone = _sure(_redone(lost, curves[index]), guessed)
            idle |= _sure(pauses, guessed)
            doubt[pauses & ~idle], doubt[_long(lost, facts.fps) & ~undone] = IDLE, UNDONE
            if outcome is None and own.failed < _LOW:
                is_sure = measurement.notes.get(FINISHED, False) is False  # None: the reward says that it cannot tell
                has_failed = is_sure and own.failed < _VERY_LOW
                doubt[:] = FAILED
        for first, stop in spans_of(idle):
            idle[first:stop] = ~facts.motion.moving(index, first, stop, facts.fps)
        has_fault = index in facts.camera_faults and mark.verdict != "good"
        reasons = np.full(length, KEPT, object)
        found = {IDLE: idle, UNDONE: undone, CAMERA: np.full(length, has_fault), FAILED: np.full(length, has_failed)}
        for reason in (reason for reason in found if reason not in keep):
            reasons[found[reason]] = reason
        restored = mark.restored_frames(length, facts.fps)
        reasons[restored] = KEPT
        reasons[mark.cut_frames(length) & ~np.isin(reasons, (FAILED, CAMERA))] = CUT
        if mark.is_bad:
            reasons[:] = BAD
        doubt[restored | np.isin(doubt, list(keep)) | (reasons != KEPT).all()] = KEPT
        removed[index], doubted[index] = reasons, doubt
    return removed, doubted


def _weights(curves: Mapping[int, Curve]) -> dict[int, _Weights]:
    weights = {}
    for own, trust in evidence_by_task(curves):
        for index, against in own.items():
            idle, undone, failed = (weight_of(1 - x, trust) for x in (against.idle, against.undone, against.failed))
            weights[index] = _Weights(idle, undone, float(failed))
    return weights


def _idle_ends(facts: Facts, index: int) -> NDArray[np.bool_]:
    """These need no reward. A stop in the middle does, since a still arm may be at work, say pouring."""
    flat = np.zeros(len(facts.motion.poses[index]))
    ends = [(first, last) for first, last in facts.still[index] if first == 0 or last == len(flat) - 1]
    return evidence([Curve(flat, flat, flat, np.arange(0), fps=facts.fps, still=ends)])[0].idle > _LOW


def _long(lost: NDArray[np.bool_], fps: float) -> NDArray[np.bool_]:
    return _only(lost, lambda first, stop: stop - first >= _MISTAKE_S * fps)


def _redone(lost: NDArray[np.bool_], curve: Curve) -> NDArray[np.bool_]:
    """Work that is not done again may be the task's own end, which the reward has misread."""

    def is_regained(first: int, stop: int) -> bool:
        return bool(curve.earned[stop:].max(initial=-np.inf) >= curve.earned[first:stop].max() - _REGAINED)

    return _only(_long(lost, curve.fps), is_regained)


def _guessed(measurement: Measurement, fps: float) -> NDArray[np.bool_]:
    frames = np.zeros(measurement.length, bool)
    for start, end in measurement.notes.get(UNSURE, ()):
        frames[round(start * fps) : round(end * fps) + 1] = True
    return frames


def _sure(frames: NDArray[np.bool_], guessed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return _only(frames, lambda first, stop: float(guessed[first:stop].mean()) < 0.5)


def _only(frames: NDArray[np.bool_], holds: Callable[[int, int], bool]) -> NDArray[np.bool_]:
    """Those stretches of `frames` that pass a test of their first frame and their stop."""
    passed = frames.copy()
    for first, stop in spans_of(frames):
        passed[first:stop] = holds(first, stop)
    return passed
