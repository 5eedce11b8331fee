"""Work that is done and then lost again. The second try stays."""

from collections.abc import Iterator

import numpy as np

from topawr.assess.flaws.flaw import Flaw, Found, Outcomes, finished
from topawr.assess.signal import confidence
from topawr.assess.takes import Take, Task
from topawr.assess.weighting.advantage import CLOCK_DOUBT
from topawr.labels.findings import Finding, seconds_of
from topawr.labels.measurement import UNSURE
from topawr.labels.motion import APPROACH_S, CLOSING_S
from topawr.support.arrays import Span, Spans, spans_of

# Progress later falls by this share of the task.
_LOSS = 0.05
# A shorter mistake is not worth splitting an episode for.
_SHORTEST_S = 0.5
# Below this mean confidence, a reward does not know the task's stages well enough to see a step back.
_SURE_OF_STAGES = 0.7


def _find(task: Task, outcomes: Outcomes) -> Iterator[Found]:
    sure = confidence([take.evidence.measurement for take in task.takes if take.evidence])
    knows_stages = sure is None or sure >= _SURE_OF_STAGES
    lost = {take: _lost(take, task) for take in task.believed}
    shared = task.shared_seconds(lost, finished(outcomes))
    for take, spans in lost.items():
        for span, seconds in zip(spans, shared[take], strict=True):
            if seconds:
                continue
            if knows_stages and not _is_guessed(take, span) and _is_redone(take, task, span):
                yield Found(take, take.mask([span]), finding=_finding(take, span))
            else:
                yield Found(take, take.mask([span]), is_sure=False)


def _lost(take: Take, task: Task) -> Spans:
    """Where progress is above what it later falls to. What goes wrong after a firm grasp does not count before it."""
    grasps = [first for first, _ in task.firm_grasps(take)]
    is_lost, start = np.zeros(take.length, bool), 0
    for stop in [*(min(frame + take.frames(CLOSING_S), take.length) for frame in grasps), take.length]:
        gained, clock = take.gained[start:stop], take.clock[start:stop]
        lowest_later = np.minimum.accumulate(gained[::-1])[::-1]
        doubt = task.noise + task.successes[1] + CLOCK_DOUBT * np.abs(clock[-1:] - clock)
        is_lost[start:stop] = gained - lowest_later - doubt > _LOSS * task.usual
        start = stop
    # A reward may take the second approach for a setback.
    is_lost &= ~take.mask([(max(0, x - take.frames(APPROACH_S)), x + take.frames(CLOSING_S)) for x in grasps])
    return tuple((first, stop) for first, stop in spans_of(is_lost) if stop - first >= take.frames(_SHORTEST_S))


def _finding(take: Take, span: Span) -> Finding:
    """From where progress passed the level to which it later falls, until it has fallen there."""
    lowest = span[1] - 1 + int(take.gained[span[1] - 1 :].argmin())
    passed = int(np.flatnonzero(take.gained[: span[0]] <= take.gained[lowest]).max(initial=0))
    return Finding(
        take.index, "undone", seconds_of((passed, lowest + 1), take.fps), "Work is done and then lost again."
    )


def _is_guessed(take: Take, span: Span) -> bool:
    unsure = take.mask([(take.frames(start), take.frames(end) + 1) for start, end in take.notes.get(UNSURE, ())])
    return bool(unsure[slice(*span)].mean() >= 0.5)


def _is_redone(take: Take, task: Task, span: Span) -> bool:
    """Work that is not done again may be the task's own end, such as a fold, which the reward has misread."""
    first, stop = span
    is_regained = take.gained[stop:].max(initial=-np.inf) >= take.gained[first:stop].max() - _LOSS * task.usual / 2
    return bool(is_regained) or any(frame >= stop for frame, _ in task.firm_grasps(take))


UNDONE = Flaw("undone", "Work that was undone", _find, spares_corrections=True)
