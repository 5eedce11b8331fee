"""Weighs groups of episodes apart from each other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from topawr.assess.weighting.advantage import Curve
from topawr.support.arrays import Array


def by_task(curves: Sequence[Curve], weigh: Callable[[Sequence[Curve]], Array]) -> Array:
    return by_group(curves, [curve.task for curve in curves], weigh)


def by_group(curves: Sequence[Curve], groups: Sequence[Hashable], weigh: Callable[[Sequence[Curve]], Array]) -> Array:
    """Each group's weights get a mean of 1, so that it keeps its share of the training."""
    places = defaultdict(list)
    for place, group in enumerate(groups):
        places[group].append(place)
    found: dict[int, Array] = {}
    for own in places.values():
        members = [curves[place] for place in own]
        weights = weigh(members)
        found |= zip(own, by_episode(weights / (weights.mean() or 1), members), strict=True)
    return np.concatenate([found[place] for place in range(len(curves))])


def by_episode(weights: Array, curves: Sequence[Curve]) -> list[Array]:
    return np.split(weights, np.cumsum([len(curve.progress) for curve in curves])[:-1])
