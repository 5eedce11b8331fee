"""The papers' metrics. Each can be taken on the real videos, on a control, or on a clock, against the same truth."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from topawr.assess.curves import is_share
from topawr.labels.file import Labels
from topawr.labels.readings import READINGS, REAL, has_control, reading
from topawr.research.audit.benchmarks.layouts import Part
from topawr.research.audit.finding import RewardAudit
from topawr.research.statistics import kendall_tau_a
from topawr.support.arrays import Array

# In place of a control's name: a reward that sees nothing, and rises evenly from 0 to 1.
CLOCK = "clock"


@dataclass(frozen=True)
class Measured:
    """One reward on one dataset of a benchmark."""

    part: Part
    outcomes: Mapping[int, float]
    labels: Labels
    audit: RewardAudit


def voc(measured: Measured, video: str) -> float | None:
    found = measured.audit.voc.get(video)
    return 1.0 if video == CLOCK else found.mean if found else None


def progress_error(measured: Measured, video: str) -> float | None:
    """Mean |estimate − true progress| over an episode's frames, in points of 100; then the mean over episodes."""
    errors = []
    for index, curve in _curves(measured.labels, video).items():
        measurement, true = measured.labels.measurements[index], measured.part.progress[index]
        dense = np.interp(np.linspace(0, measurement.length - 1, len(true)), measurement.anchors, curve)
        errors.append(100 * np.abs(dense - true).mean())
    return float(np.mean(errors)) if errors else None


def ranking(measured: Measured, video: str) -> float | None:
    """Kendall's τₐ of the final score against the outcome, among the episodes of each instruction."""
    finals = {index: x for index, x in _finals(measured.labels, video).items() if index in measured.outcomes}
    tasks = [measured.labels.measurements[index].task for index in finals]
    return kendall_tau_a(list(finals.values()), [measured.outcomes[index] for index in finals], tasks)


def grade_error(measured: Measured, video: str) -> float | None:
    """Mean |grade − label| on the scale of 1 to 5 within each subset; then the mean over the subsets."""
    errors = defaultdict(list)
    for index, final in _finals(measured.labels, video).items():
        if index in measured.outcomes:
            errors[measured.part.subsets.get(index)].append(abs(round(4 * final) - 4 * measured.outcomes[index]))
    return float(np.mean([np.mean(subset) for subset in errors.values()])) if errors else None


def crossing_rate(measured: Measured, video: str) -> float | None:
    """Over all kinds of wording together. The controls are not run under other wordings."""
    rows = measured.audit.wordings
    return 0.0 if video == CLOCK else rows[-1].crossing_rate if rows and video == REAL else None


def wording_error(measured: Measured, video: str) -> float | None:
    rows = measured.audit.wordings
    if video == CLOCK:
        return float(np.mean(errors)) if (errors := _errors_of_a_five(measured)) else None
    return rows[-1].mean_error if rows and video == REAL else None


def _errors_of_a_five(measured: Measured) -> list[float]:
    return [4 * (1 - measured.outcomes[index]) for index in measured.labels.measurements if index in measured.outcomes]


def _finals(labels: Labels, video: str) -> dict[int, float]:
    """From 0 to 1. TOPReward's is P(True) against P(False), since every episode reaches 1 on its curve."""
    if labels.progress_from in READINGS and video != CLOCK:
        return {index: float(expit(curve[-1])) for index, curve in _readings(labels, "margin", video).items()}
    return {index: float(curve[-1]) for index, curve in _curves(labels, video).items()}


def _curves(labels: Labels, video: str) -> dict[int, Array]:
    """From 0 to 1 at each anchor. TOPReward's log P(True) is scaled within each video, as the papers do it."""
    measurements, source = labels.measurements, labels.progress_from
    if video == CLOCK:
        return {index: measurement.anchors / (measurement.length - 1) for index, measurement in measurements.items()}
    if source in READINGS:
        return {index: _scaled(curve, curve) for index, curve in _readings(labels, "logp", video).items()}
    curves, real = _readings(labels, source, video), _readings(labels, source, REAL)
    if is_share(list(measurements.values()), source):
        return {index: curve.clip(0, 1) for index, curve in curves.items()}
    by_task: dict[str, list[float]] = defaultdict(list)
    for index, curve in real.items():
        by_task[measurements[index].task].extend(curve)
    return {index: _scaled(curve, np.array(by_task[measurements[index].task])) for index, curve in curves.items()}


def _readings(labels: Labels, source: str, video: str) -> dict[int, Array]:
    return {
        i: reading(measurement, source, video)
        for i, measurement in labels.measurements.items()
        if has_control(measurement, video)
    }


def _scaled(curve: Array, among: Array) -> Array:
    return ((curve - among.min()) / (np.ptp(among) or np.inf)).clip(0, 1)
