"""The weights of a run at format version 1, which stored only their hash. These formulas must never change.

They weigh all tasks together and ignore outcomes. The published methods are today's, which papers fix.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from topawr.assess.curves import progress_curves
from topawr.assess.weighting import methods
from topawr.assess.weighting.advantage import Curve, chunk_advantage
from topawr.assess.weighting.methods import Weighting, effective_sample_size
from topawr.labels import foreign
from topawr.labels.file import read_labels
from topawr.labels.match import match
from topawr.support.arrays import Array
from topawr.training.data import DataSource, demos_of

_PUBLISHED = {
    "awr_binned": methods.awr_binned,
    "filter": methods.best_chunks,
    "paper_v1": methods.paper_v1,
    "paper_v2": methods.paper_v2,
    "rabc": methods.rabc,
}


def first_weights(
    sources: list[DataSource], label_files: list[Path | None], horizon: int, options: Weighting
) -> Array | None:
    """None if the labels no longer cover the episodes, or the method is a later one."""
    if options.method == "uniform":
        return np.ones(sum(demo.episode.length for demo in demos_of(sources)))
    curves = _curves(sources, label_files)
    if curves is None or options.method not in ("awr", "shuffled", *_PUBLISHED):
        return None
    low, high = 0.05, 100.0
    for _ in range(14 if options.target_ess else 0):
        options = replace(options, temperature=float(np.sqrt(low * high)))
        too_greedy = effective_sample_size(_weights(curves, horizon, options)) < (options.target_ess or 0)
        low, high = (options.temperature, high) if too_greedy else (low, options.temperature)
    weights = _weights(curves, horizon, options)
    return weights / (weights.mean() or 1)


def _curves(sources: list[DataSource], label_files: list[Path | None]) -> list[Curve] | None:
    files, keys = [], []
    for source, path in zip(sources, label_files, strict=True):
        if path is None or not path.is_file():
            return None
        if source.column or foreign.is_foreign(path):
            files.append(foreign.read_scores(source.dataset, path, source.column, as_progress=True))
        else:
            files.append(read_labels(path))
        matched = match(files[-1], [demo.episode for demo in source.demos]).measurements
        if len(matched) < len(source.demos) or files[-1].progress_from != files[0].progress_from:
            return None
        keys += [measurement.key for measurement in matched.values()]
    every = [measurement for labels in files for measurement in labels.measurements.values()]
    curves = dict(zip((x.key for x in every), progress_curves(every, files[0].progress_from), strict=True))
    return [curves[key] for key in keys]


def _weights(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    if options.method in _PUBLISHED:
        return _PUBLISHED[options.method](curves, horizon, options)
    weights = _awr(curves, horizon, options)
    return np.random.default_rng(0).permutation(weights) if options.method == "shuffled" else weights


def _awr(curves: Sequence[Curve], horizon: int, options: Weighting) -> Array:
    earned = [curve.progress - curve.clock for curve in curves]
    anchors = [curve.anchors for curve in curves]
    advantage, gains = _advantages(earned, horizon), np.array([values[-1] - values[0] for values in earned])
    gets_somewhere = np.interp(gains.mean() / (np.sqrt(np.square(gains).mean()) + 1e-12), [0.3, 0.55], [0, 1])
    reliability = _above_noise(earned, anchors, horizon) * float(gets_somewhere)
    margin = 0.5 * np.abs(_advantages([curve.clock for curve in curves], horizon))
    deviation = advantage - advantage.mean()
    z = (deviation - deviation.clip(-margin, margin)) / max(advantage.std(), abs(advantage.mean()), 1e-9)
    weights = np.exp(np.minimum(reliability * z / options.temperature, np.log(options.max_weight)))

    # No tenth of the better half of the episodes gets less than 0.35 of the mean weight.
    measured = [values[frames] for values, frames in zip(earned, anchors, strict=True)]
    ends = np.array([values[1:][-3:].mean() - values[0] if len(values) > 1 else 0.0 for values in measured])
    better = np.repeat(ends >= np.median(ends), [len(values) for values in earned])
    tenths = np.concatenate([np.arange(len(values)) * 10 // len(values) for values in earned])
    floor = 0.35 * weights.mean()
    for inside in (better & (tenths == tenth) for tenth in np.unique(tenths[better])):
        weights[inside] *= max(1, floor / max(weights[inside].mean(), 1e-300))
    return weights


def _above_noise(earned: list[Array], anchors: list[np.ndarray], horizon: int) -> float:
    pairs = list(zip(earned, anchors, strict=True))
    bends = np.concatenate([np.diff(values[frames], 2) for values, frames in pairs])
    variance = _advantages(earned, horizon).var()
    if len(bends) == 0 or variance == 0:
        return 0.0
    sigma, rng = np.median(np.abs(bends)) / 0.6745 / np.sqrt(6), np.random.default_rng(0)
    drawn = pairs * max(1, 5000 // len(bends))
    noise = [np.interp(np.arange(len(values)), frames, rng.normal(0, sigma, len(frames))) for values, frames in drawn]
    return float(max(0.0, 1 - _advantages(noise, horizon).var() / variance))


def _advantages(curves: Sequence[Array], horizon: int) -> Array:
    return np.concatenate([chunk_advantage(values, horizon) for values in curves])
