"""A measurement's raw columns as one reward at each anchor, for the real video or a control."""

from collections.abc import Sequence

import numpy as np

from topawr.labels.measurement import DISTANCE, ESTIMATE, Measurement
from topawr.support.arrays import Array

REAL = "real"
FROZEN, REVERSED, CUT, OTHER_TASK = CONTROLS = ("frozen", "reversed", "cut", "other_task")
# The real joints over a frozen picture, for a reward that reads joints.
FROZEN_PICTURE = "frozen_picture"
# Of TOPReward's values: log P(True) − log P(False), or the paper's log P(True), which saturates.
READINGS = ("margin", "logp")


def column(video: str, name: str) -> str:
    return name if video == REAL else f"{video}_{name}"


def has_control(measurement: Measurement, video: str) -> bool:
    if video == CUT and column(FROZEN, "logp_true") in measurement.values:
        return True
    return any(column(video, name) in measurement.values for name in ("logp_true", ESTIMATE, DISTANCE))


def reading(measurement: Measurement, progress_from: str, video: str = REAL) -> Array:
    if progress_from not in READINGS:
        return measurement.values[column(video, progress_from)].astype(float) * (-1 if progress_from == DISTANCE else 1)
    if video == CUT:  # a prefix is a video cut short; from there on it gains what a frozen one does
        real, frozen = (reading(measurement, progress_from, each) for each in (REAL, FROZEN))
        return (real - frozen)[np.minimum(np.arange(len(real)), (len(real) - 1) // 2)] + frozen
    true, false = (measurement.values[column(video, f"logp_{answer}")].astype(float) for answer in ("true", "false"))
    return true - false if progress_from == "margin" else true


def clock(measurements: Sequence[Measurement], progress_from: str) -> Array:
    """What a frozen video has gained by its kth prefix: the running sum of the controls' mean steps."""
    controlled = [m for m in measurements if progress_from in READINGS and has_control(m, FROZEN)]
    steps = [np.diff(reading(m, progress_from, FROZEN)) for m in controlled]
    longest = max(map(len, steps), default=0)
    return np.cumsum([0.0, *(np.mean([step[k] for step in steps if k < len(step)]) for k in range(longest))])


def voc(curve: Array) -> float:
    """Value-order correlation: Spearman's, of a reward with time. A flat curve has none."""
    ordered = np.sort(curve)  # not scipy.stats, whose import would take a third of the review page's start
    ranks = np.searchsorted(ordered, curve) + np.searchsorted(ordered, curve, "right")
    return float(np.corrcoef(ranks, np.arange(len(curve)))[0, 1]) if np.ptp(curve) > 0 else 0.0


def mean_confidence(anchors: np.ndarray) -> float:
    """Of an episode's later half. In any video, the first frames are easily told from the rest."""
    return float(anchors[len(anchors) // 2 :].mean())
