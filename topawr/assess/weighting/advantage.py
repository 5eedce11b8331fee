"""How much progress each action chunk makes, and how much of that is noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from topawr.support.arrays import Array

# An episode's own clock may differ from the controls' mean by about this share.
CLOCK_DOUBT = 0.5


@dataclass(frozen=True)
class Curve:
    """One episode, frame by frame."""

    # From 0 to 1, on one scale for the whole task.
    progress: Array
    # The part of `progress` that a frozen video also gains, only by growing longer.
    clock: Array
    # The reward in its own units: log P(True) for a VLM.
    raw: Array
    # The frames at which progress was measured; the rest is interpolated.
    anchors: NDArray[np.int64]
    task: str = ""
    # How the episode is known to have ended: 1 is success, 0 failure.
    outcome: float | None = None
    # Another program's weights, given in place of progress.
    weight: Array | None = None

    @property
    def earned(self) -> Array:
        return self.progress - self.clock

    @property
    def final_gain(self) -> float:
        """What the last three prefixes have earned over the first: how done the task looks."""
        measured = self.earned[self.anchors]
        return float(measured[1:][-3:].mean() - measured[0]) if len(measured) > 1 else 0.0


def chunk_advantage(progress: Array, horizon: int) -> Array:
    """A_t = p[t + H] − p[t].

    Near the end the last full window stands in: a cut one would starve the final release.
    An episode shorter than H is one window, scaled up to H frames.
    """
    window = min(horizon, len(progress) - 1)
    starts = np.minimum(np.arange(len(progress)), len(progress) - 1 - window)
    return (progress[starts + window] - progress[starts]) * (horizon / window)


def reliability(curves: Sequence[Curve], horizon: int) -> float:
    """From 0, for a reward that is only noise, to 1."""
    return _above_jitter(curves, horizon) * climbs(curves)


def climbs(curves: Sequence[Curve]) -> float:
    """From 0, for curves that only wander, to 1."""
    return max(_gets_somewhere(curves), _successes_agree(curves))


def jitter(curves: Sequence[Curve]) -> float:
    """The σ of one anchor's noise, from second differences: Var(Δ²p) = 6σ². A few real jumps do not move the median."""
    bends = _bends(curves)
    return float(np.median(np.abs(bends)) / 0.6745 / np.sqrt(6)) if len(bends) else 0.0


def _bends(curves: Sequence[Curve]) -> Array:
    return np.concatenate([np.diff(curve.earned[curve.anchors], 2) for curve in curves])


def _gets_somewhere(curves: Sequence[Curve]) -> float:
    """Noise that wanders slowly looks smooth, but unlike progress it ends no higher than it began.

    The episodes' mean gain over its root mean square is 1 if all gain alike, 0.55 if 70% gain nothing,
    and near 0 for noise.
    """
    gains = np.array([curve.earned[-1] - curve.earned[0] for curve in curves])
    return float(np.interp(gains.mean() / (np.sqrt(np.square(gains).mean()) + 1e-12), [0.3, 0.55], [0, 1]))


def _successes_agree(curves: Sequence[Curve]) -> float:
    """Failures that end below their start cancel the mean gain. The successes still climb alike, and stay up.

    Among the episodes that gain, the median gain over a large range (the 90th percentile) is near 1 for progress,
    and under 0.5 for noise, whose gains are mostly small.
    """
    gaining = [curve.earned for curve in curves if curve.earned[-1] > curve.earned[0]]
    if len(gaining) < 3:
        return 0.0
    gain, span = np.median([x[-1] - x[0] for x in gaining]), np.quantile([np.ptp(x) for x in gaining], 0.9)
    return float(np.interp(gain / span, [0.55, 0.75], [0, 1]))


def _above_jitter(curves: Sequence[Curve], horizon: int) -> float:
    """The share of the advantages' variance that is not measurement noise: 1 − Var(noise) / Var(A).

    Noise of the size of the jitter is sent through the same windows.
    """
    bends = _bends(curves)
    variance = np.concatenate([chunk_advantage(curve.earned, horizon) for curve in curves]).var()
    if len(bends) == 0 or variance == 0:
        return 0.0
    sigma, rng = jitter(curves), np.random.default_rng(0)
    draws = max(1, 5000 // len(bends))
    noise = [
        np.interp(np.arange(len(curve.progress)), curve.anchors, rng.normal(0, sigma, len(curve.anchors)))
        for curve in list(curves) * draws
    ]
    noise_variance = np.concatenate([chunk_advantage(values, horizon) for values in noise]).var()
    return float(max(0.0, 1 - noise_variance / variance))
