"""The audit of the model on held-out episodes and wordings, before and after tuning."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from topawr.assess.curves import progress_curves
from topawr.assess.signal import Signal, check_signal
from topawr.labels.measurement import Measurement
from topawr.labels.readings import OTHER_TASK, REAL, reading
from topawr.research.audit.wording import Reworded, on_scale, wording_metrics
from topawr.research.tune.targets import Target

_READING = "margin"


@dataclass(frozen=True)
class Audit:
    signal: Signal
    # The mean distance from the progress that tuning aims at, in points of 100.
    progress_error: float
    # The rest are about an episode's final score, from 1 to 5. The share of episodes that one wording calls a success
    # and another a failure; None if no two wordings gave a verdict.
    crossing_rate: float | None
    # The standard deviation over an episode's wordings.
    spread: float
    # The distance of the wordings' mean from the episode's outcome, or else from its final progress.
    score_error: float
    # Mean scores: of the episodes that are not known to have failed, of those under another task's instruction, and
    # of the known failures, if any were held out.
    score: float
    other_task_score: float
    failure_score: float | None


def audit_of(measurements: Mapping[int, Measurement], targets: Mapping[int, Target], failed: Collection[int]) -> Audit:
    measured, wanted = list(measurements.values()), [targets[index] for index in measurements]
    pairs = zip(progress_curves(measured, _READING), wanted, strict=True)
    errors = [np.average(abs(curve.progress - target.progress), weights=target.weight) for curve, target in pairs]
    scores = [[on_scale(share) for share in episode.notes["wording_scores"]] for episode in measured]
    scored = [
        Reworded(episode.task, row[0], [("other", score) for score in row[1:]], on_scale(target.progress[-1]))
        for episode, row, target in zip(measured, scores, wanted, strict=True)
    ]
    (wordings,) = wording_metrics(scored)
    # The signal check asks whether real videos gain, which a failure need not.
    sound = [episode for index, episode in measurements.items() if index not in failed]
    failures = [episode for index, episode in measurements.items() if index in failed]
    return Audit(
        signal=check_signal(sound, _READING),
        progress_error=100 * float(np.mean(errors)),
        crossing_rate=wordings.crossing_rate,
        spread=float(np.mean([np.std(row) for row in scores])),
        score_error=wordings.mean_error or 0.0,
        score=_final_score(sound),
        other_task_score=_final_score(sound, OTHER_TASK),
        failure_score=_final_score(failures) if failures else None,
    )


def _final_score(measurements: Collection[Measurement], video: str = REAL) -> float:
    return float(np.mean([on_scale(expit(reading(episode, _READING, video)[-1])) for episode in measurements]))


def has_helped(before: Audit, after: Audit) -> bool:
    if after.signal.verdict != "follows_task":
        return False
    return before.signal.verdict != "follows_task" or after.progress_error < before.progress_error
