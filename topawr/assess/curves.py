"""From stored measurements to progress. No model is needed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from topawr.assess.weighting.advantage import Curve
from topawr.labels import readings
from topawr.labels.file import Labels
from topawr.labels.measurement import ESTIMATE, FOREIGN, GIVEN_WEIGHT, Measurement


def progress_curves(measurements: Sequence[Measurement], progress_from: str) -> list[Curve]:
    """p = (r − min r) / (max r − min r), with min and max over all episodes of the same task.

    The paper scales each episode by itself, on which every failure also reaches 1. An estimate that is already
    a share of the task stays as it is.
    """
    if progress_from == GIVEN_WEIGHT:
        return _given_weights(measurements)
    values = [readings.reading(measurement, progress_from) for measurement in measurements]
    raw_from = "logp" if progress_from in readings.READINGS else progress_from
    bounds: dict[str, tuple[float, float]] = {}
    for measurement, own in zip(measurements, values, strict=True):
        low, high = bounds.get(measurement.task, (np.inf, -np.inf))
        bounds[measurement.task] = min(low, own.min()), max(high, own.max())
    if is_share(measurements, progress_from):
        bounds = dict.fromkeys(bounds, (0.0, 1.0))
    clock = readings.clock(measurements, progress_from)
    curves = []
    for measurement, own in zip(measurements, values, strict=True):
        low, high = bounds[measurement.task]
        span = high - low or np.inf
        frames, anchors = np.arange(measurement.length), measurement.anchors
        own_clock = clock[np.minimum(np.arange(len(anchors)), len(clock) - 1)]
        raw = readings.reading(measurement, raw_from)
        dense = [np.interp(frames, anchors, x) for x in ((own - low) / span, own_clock / span, raw)]
        curves.append(Curve(dense[0], dense[1], dense[2], anchors, measurement.task))
    return curves


def is_share(measurements: Sequence[Measurement], progress_from: str) -> bool:
    """Whether the values are shares of the task, so that 1 is finished."""
    if progress_from != ESTIMATE:
        return False
    return all(each.values[ESTIMATE].min() >= 0 and each.values[ESTIMATE].max() <= 1 for each in measurements)


def _given_weights(measurements: Sequence[Measurement]) -> list[Curve]:
    """Flat curves that carry the weights, at a mean of 1."""
    weights = [np.interp(np.arange(m.length), m.anchors, m.values[GIVEN_WEIGHT]) for m in measurements]
    mean, curves = np.concatenate(weights).mean() or 1, []
    for measurement, own in zip(measurements, weights, strict=True):
        flat = np.zeros(measurement.length)
        curves.append(Curve(flat, flat, flat, measurement.anchors, measurement.task, weight=own / mean))
    return curves


def is_flat(curves: Sequence[Curve]) -> bool:
    """Whether there is nothing to weight by."""
    return all(curve.weight is None and np.ptp(curve.progress) == 0 for curve in curves)


def curves_of(labels: Labels) -> dict[int, Curve]:
    curves = progress_curves(list(labels.measurements.values()), labels.progress_from)
    return dict(zip(labels.measurements, curves, strict=True))


def curves_together(files: Sequence[Labels]) -> dict[Measurement, Curve]:
    """Our labels of one camera share a scale. Other programs' scores do only if they look like the same program's."""
    peers: dict[object, list[Labels]] = defaultdict(list)
    for labels in files:
        peers[scale_of(labels)].append(labels)
    curves: dict[Measurement, Curve] = {}
    for group in peers.values():
        measurements = [each for labels in group for each in labels.measurements.values()]
        curves |= zip(measurements, progress_curves(measurements, group[0].progress_from), strict=True)
    return curves


def scale_of(labels: Labels) -> tuple[str, bool] | None:
    if labels.settings.is_fitted:  # its values are shares of the task, whichever cameras it saw
        return None
    if labels.settings.reward != FOREIGN:
        return labels.settings.camera, False
    return labels.settings.model, is_share(list(labels.measurements.values()), labels.progress_from)
