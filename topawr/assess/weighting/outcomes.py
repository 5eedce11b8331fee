"""Where it is known how an episode ended, that overrules the reward."""

from collections.abc import Sequence

import numpy as np

from topawr.assess.weighting.advantage import Curve
from topawr.assess.weighting.groups import by_episode
from topawr.support.arrays import Array

# Shares of the usual weight: the least that a success has on average, and the most that a failure has.
_SUCCESS, _FAILURE = 0.7, 0.2


def respect_outcomes(weights: Array, curves: Sequence[Curve]) -> Array:
    """Scale whole episodes, so that a pause still counts for less than the work around it.

    The usual weight is the mean over the episodes that are not known to have failed.
    """
    episodes = by_episode(weights, curves)
    unfailed = [own for own, curve in zip(episodes, curves, strict=True) if curve.outcome in (None, 1)]
    usual = np.concatenate(unfailed or episodes).mean() or 1.0
    highest = max(weights.max(), usual)
    result = []
    for own, curve in zip(episodes, curves, strict=True):
        if curve.outcome == 1:
            own = _raised(own, _SUCCESS * usual, highest)
        elif curve.outcome is not None:
            own = _lowered(own, max(_FAILURE, _SUCCESS * curve.outcome) * usual)
        result.append(own)
    return np.concatenate(result)


def _raised(weights: Array, mean: float, highest: float) -> Array:
    """A few frames must not get it all, so what the cap takes away is spread evenly."""
    if weights.mean() >= mean:
        return weights
    scaled = np.minimum(weights * mean / (weights.mean() or 1), highest)
    return scaled + (mean - scaled.mean())


def _lowered(weights: Array, mean: float) -> Array:
    return weights * mean / weights.mean() if weights.mean() > mean else weights
