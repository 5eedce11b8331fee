"""Idling, undone work and unfinished episodes: the reasons for which the default weighting takes weight away.

A finding needs more than a lower weight does. Short rests lose their weight too, and so does what an unsure reward
holds against an episode, but neither is worth the user's time.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from topawr.assess.curves import curves_of
from topawr.assess.signal import confidence, means_nothing, signal_of
from topawr.assess.weighting.advantage import Curve
from topawr.assess.weighting.methods import evidence_by_task
from topawr.assess.weighting.prune import weight_of
from topawr.checks.recording import runs
from topawr.labels.file import Labels
from topawr.labels.findings import Finding, seconds_of
from topawr.labels.measurement import FINISHED, GIVEN_WEIGHT, OUTCOME_GIVEN, Measurement

# Evidence counts where it leaves less than this share of the weight.
_LEFT = 0.5
_IDLE_S, _UNDONE_S = 1.5, 0.5
# A pause is this much longer than what is usual within this share of the task from it.
_BEYOND_S, _NEAR = 1.2, 0.12
# Below this mean confidence, a reward does not know the task's stages well enough to see a step back.
_SURE_OF_STAGES = 0.7


def progress_findings(labels: Labels) -> Iterator[Finding]:
    if labels.progress_from == GIVEN_WEIGHT or means_nothing(labels, signal_of(labels)):
        return
    curves = curves_of(labels)
    for against, trust in evidence_by_task(curves):
        own = {index: curves[index] for index in against}
        usual, measurements = next(iter(against.values())).usual, {index: labels.measurements[index] for index in own}
        pauses, sees_endings = _Pauses(own, usual), _sees_endings(measurements)
        sure = confidence(list(measurements.values()))
        for (index, curve), each in zip(own.items(), against.values(), strict=True):
            idle, undone = (weight_of(1 - frames, trust) < _LEFT for frames in (each.idle, each.undone))
            failed = weight_of(1 - each.failed, trust) < _LEFT
            yield from _idle(index, curve, idle, pauses)
            if sure is None or sure >= _SURE_OF_STAGES:
                yield from _undone(index, curve, undone)
            notes = measurements[index].notes
            if failed and curve.outcome is not None and not notes.get(OUTCOME_GIVEN):
                yield Finding(index, "unfinished", None, "The dataset itself says that it did not succeed.")
            elif failed and curve.outcome is None and sees_endings:
                share = np.clip((curve.earned[-1] - curve.earned[0]) / usual, 0, 1)
                yield Finding(index, "unfinished", None, f"It ends with about {share:.0%} of the task done.")


def _sees_endings(measurements: Mapping[int, Measurement]) -> bool:
    """False if the reward itself says of every episode that it cannot tell."""
    return any(each.notes.get(FINISHED, True) is not None for each in measurements.values())


class _Pauses:
    """The stops in the middle of one task's episodes. Most may wait at one stage, as for a slow gripper."""

    def __init__(self, curves: Mapping[int, Curve], usual: float) -> None:
        self._places, self._usual = {index: place for place, index in enumerate(curves)}, usual
        rows = [
            (place, curve.earned[(first + last) // 2], (last - first) / curve.fps)
            for place, curve in enumerate(curves.values())
            for first, last in curve.still
            if first > 0 and last < len(curve.earned) - 1
        ]
        self._owners, self._stages, self._seconds = np.reshape(rows, (-1, 3)).T

    def beyond_usual(self, index: int, stage: float) -> float:
        """By how many seconds this episode waits longer near this stage than half of the others."""
        near = np.abs(self._stages - stage) <= _NEAR * self._usual
        waits = np.bincount(self._owners[near].astype(int), self._seconds[near], len(self._places))
        others = np.delete(waits, self._places[index])
        return float(waits[self._places[index]] - (np.median(others) if len(others) > 1 else 0))


def _idle(index: int, curve: Curve, idle: NDArray[np.bool_], pauses: _Pauses) -> Iterator[Finding]:
    for first, last in runs(idle):
        if (seconds := (last + 1 - first) / curve.fps) < _IDLE_S:
            continue
        is_at_an_end = first == 0 or last == len(idle) - 1
        if is_at_an_end or pauses.beyond_usual(index, curve.earned[(first + last) // 2]) >= _BEYOND_S:
            text = f"The arm hardly moves for {seconds:.1f} s."
            yield Finding(index, "idle", seconds_of(first, last, curve.fps), text)


def _undone(index: int, curve: Curve, undone: NDArray[np.bool_]) -> Iterator[Finding]:
    """From where progress passed the level to which it later falls, until it has fallen there."""
    earned, end = curve.earned, -1
    for first, last in runs(undone):
        if first > end and last + 1 - first >= _UNDONE_S * curve.fps:
            end = last + int(earned[last:].argmin())
            start = int(np.flatnonzero(earned[:first] <= earned[end]).max(initial=0))
            yield Finding(index, "undone", seconds_of(start, end, curve.fps), "Work is done and then lost again.")
