"""Did an episode succeed? A lost success costs more than a kept failure, so a failure needs two signs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from topawr.assess.takes import OTHER_STAGE, Take, Task
from topawr.assess.weighting.advantage import CLOCK_DOUBT
from topawr.labels.measurement import FINISHED
from topawr.motion.grasps import MOST

# "success" and "failure" are known or sure. The reward saw a "finished" episode reach its end.
type Outcome = Literal["success", "failure", "in doubt", "finished", "unknown"]

# The first sign of a failure: progress ends more than this share of the task below the usual ending.
_SHORTFALL = 0.22
# A second sign: the ending is this many standard deviations below the successes' endings. The reward's own verdict
# or a proven threshold can take its place.
_OUTLIER = 6.0
# With few episodes, an ending must be even lower: so low that a success would end there only with this chance.
_SELDOM = 1e-4
# After the last release, an episode that moves for less than this share of the usual time was stopped early.
_STOPPED_EARLY = 0.7


@dataclass(frozen=True)
class Threshold:
    """Of a task's success score, from the outcomes that are known."""

    score: float
    # Each known episode's score less the threshold that was set without it, and whether it succeeded.
    margins: list[float]
    successes: list[bool]
    # Whether the successes have the higher mean.
    points_up: bool

    @property
    def is_proven(self) -> bool:
        return all((margin >= 0) == success for margin, success in zip(self.margins, self.successes, strict=True))


def fit_threshold(scores: Mapping[Take, float]) -> Threshold | None:
    """Midway between the successes' mean and the others'. It takes two of each, so that each can be left out."""
    values = np.array([score for take, score in scores.items() if take.known is not None])
    is_good = np.array([take.known == 1 for take in scores if take.known is not None], bool)
    if min(is_good.sum(), (~is_good).sum()) < 2:
        return None

    def midway(used: np.ndarray) -> float:
        return float(values[used & is_good].mean() + values[used & ~is_good].mean()) / 2

    places = np.arange(len(values))
    margins = [float(values[place]) - midway(places != place) for place in places]
    threshold = midway(places >= 0)
    return Threshold(threshold, margins, is_good.tolist(), bool(values[is_good].mean() > threshold))


def outcomes_of(task: Task, scores: Mapping[Take, float], threshold: Threshold | None) -> dict[Take, Outcome]:
    outcomes: dict[Take, Outcome] = dict.fromkeys(task.takes, "unknown")
    (median, sigma, count), stopped_early = task.successes, _stopped_after_the_work(task)
    lowest = median - sigma * max(_OUTLIER, stdtrit(count - 1, 1 - _SELDOM)) if count > 1 else -np.inf
    empty_handed = _empty_handed(task)
    for take in task.attempts:
        if take.corrections.all():
            continue
        finished = take.notes.get(FINISHED)
        doubt = task.noise + CLOCK_DOUBT * abs(take.clock[-1] - take.clock[0])
        is_short = take.gained[-1] + doubt < (1 - _SHORTFALL) * task.usual
        is_below = bool(threshold and threshold.is_proven and scores[take] < threshold.score)
        is_outlier = FINISHED not in take.notes and take.gained[-1] < lowest
        if finished and take not in empty_handed:
            outcomes[take] = "finished"
        elif is_short and (finished is False or is_below or is_outlier):
            outcomes[take] = "failure" if task.sees_object and take not in stopped_early else "in doubt"
        elif is_short or finished is False or take in empty_handed:
            outcomes[take] = "in doubt"
    for take in task.takes:
        if take.known is not None:
            outcomes[take] = "success" if take.known == 1 else "failure"
    return outcomes


def _empty_handed(task: Task) -> set[Take]:
    """Those that never hold anything, although most do. A reward can take their usual moves for the task."""
    empty = {take for take in task.attempts if not take.motion.grasps}
    return empty if len(empty) <= (1 - MOST) * len(task.attempts) else set()


def _stopped_after_the_work(task: Task) -> set[Take]:
    """Those that let go at the usual stage, and end before the arm is home. Their last pictures look like no other."""
    releases = {take: take.motion.release for take in task.attempts if take.motion.release is not None}
    if not releases:
        return set()
    reached = {take: task.stages(take)[: frame + 1].max() for take, frame in releases.items()}
    after = {take: take.moving[-1] - take.moving[frame] for take, frame in releases.items()}
    stage, seconds = np.median(list(reached.values())), np.median(list(after.values()))
    return {
        take for take in releases if reached[take] >= stage - OTHER_STAGE and after[take] < _STOPPED_EARLY * seconds
    }
