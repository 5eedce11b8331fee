"""Waiting and hesitation, of any length. A policy that is shown them learns to stand still."""

from collections.abc import Iterator

import numpy as np

from topawr.assess.flaws.flaw import Flaw, Found, Outcomes, finished
from topawr.assess.takes import Take, Task
from topawr.labels.findings import Finding, seconds_of
from topawr.support.arrays import Mask, Span

# A stop of this length may be a wait that the task needs. People also make shorter ones at the same places.
_WAIT_S = 1.0
# So much of the last stop is kept, to teach stopping.
_LAST_STOP_S = 0.5
# A stop is listed as a finding from this many seconds. Shorter stops are removed too, but not listed.
_FINDING_S = 1.5


def _find(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    waits = {take: [span for span in take.motion.stops if _may_be_needed(take, span)] for take in task.takes}
    shared = task.shared_seconds(waits, finished(outcomes))
    for take in task.takes:
        needed, brief = dict(zip(waits[take], shared[take], strict=True)), np.zeros(take.length, bool)
        for span in take.motion.stops:
            if span in needed and task.earns(take, span):
                continue
            frames = _spare_frames(take, span, needed.get(span, 0))
            if frames.sum() < take.frames(_FINDING_S):
                brief |= frames
            else:
                yield Found(take, frames, finding=_finding(take, frames))
        yield Found(take, brief)


def _may_be_needed(take: Take, span: Span) -> bool:
    first, stop = span
    return first > 0 and stop < take.length and stop - first >= take.frames(_WAIT_S)


def _spare_frames(take: Take, span: Span, needed_s: float) -> Mask:
    first, stop = span
    if first == 0:
        return take.mask([(0, stop if stop == take.length else stop - 1)])
    if stop == take.length:
        return take.mask([(first + take.frames(_LAST_STOP_S), stop)])
    return take.mask([(first + take.frames(needed_s), stop)]) & take.droppable


def _finding(take: Take, frames: Mask) -> Finding:
    first, last = np.flatnonzero(frames)[[0, -1]].tolist()
    text = f"The arm hardly moves for {(last + 1 - first) / take.fps:.1f} s."
    return Finding(take.index, "idle", seconds_of((first, last + 1), take.fps), text)


IDLE = Flaw("idle", "Idle", _find)
