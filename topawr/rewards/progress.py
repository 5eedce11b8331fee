"""From stored measurements to progress, and from there to a label file. No model is needed."""

from collections.abc import Sequence

import numpy as np

from topawr.console import warn
from topawr.episodes.dataset import Dataset
from topawr.labels.file import Labels
from topawr.labels.measurement import Measurement
from topawr.labels.store import Store
from topawr.rewards import topreward
from topawr.weighting.advantage import Curve
from topawr.weighting.methods import Weighting, advantages, effective_sample_size, frame_weights

# The graph reward's only measurement, and the `progress_from` of its labels.
DISTANCE = "distance"


def progress_curves(measurements: Sequence[Measurement], progress_from: str) -> list[Curve]:
    """p = (r − min r) / (max r − min r), with min and max over all episodes of the same task.

    The paper scales each episode by itself, on which every failure also reaches 1.
    """
    if progress_from == DISTANCE:
        readings = raws = [-measurement.values[DISTANCE].astype(float) for measurement in measurements]
    else:
        readings = [topreward.reading(measurement, progress_from) for measurement in measurements]
        raws = [topreward.reading(measurement, "logp") for measurement in measurements]
    bounds: dict[str, tuple[float, float]] = {}
    for measurement, values in zip(measurements, readings, strict=True):
        low, high = bounds.get(measurement.task, (np.inf, -np.inf))
        bounds[measurement.task] = min(low, values.min()), max(high, values.max())
    clock = topreward.clock(measurements, progress_from)
    curves = []
    for measurement, values, raw in zip(measurements, readings, raws, strict=True):
        low, high = bounds[measurement.task]
        span = high - low or np.inf
        frames, anchors = np.arange(measurement.length), measurement.anchors
        own_clock = clock[np.minimum(np.arange(len(anchors)), len(clock) - 1)]
        dense = [np.interp(frames, anchors, x) for x in ((values - low) / span, own_clock / span, raw)]
        curves.append(Curve(progress=dense[0], clock=dense[1], raw=dense[2], anchors=anchors))
    return curves


def publish(store: Store, dataset: Dataset, labels: Labels) -> float:
    """Derive progress and weights over all episodes and write them. Returns the effective sample size."""
    curves = progress_curves(list(labels.measurements.values()), labels.progress_from)
    derived = {
        "progress": np.concatenate([curve.progress for curve in curves]),
        "advantage": advantages(curves, labels.horizon),
        "weight": frame_weights(curves, labels.horizon, Weighting()),
    }
    if np.ptp(derived["progress"]) == 0:
        warn("Progress is flat: every frame got the same score. These labels cannot weight training.")
    store.publish(dataset, labels, derived)
    return effective_sample_size(derived["weight"])
