"""Compares how an episode ends with how most do.

This serves a task whose episodes all take another way, as when the object starts anywhere on the table. Its stages
cannot be recognised, but its goal can.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from topawr.rewards.fitted.encoder import Features
from topawr.rewards.fitted.views import Floats

_FOLDS = 5
_FEWEST_EPISODES = 10
# The best frame of this last share of an episode counts, so an odd last pose does no harm.
_LAST_SHARE = 0.15
# A camera tells nothing if the endings' σ is above this share of the change from the usual first frame.
_STEADY = 0.2
# Good endings differ by this much, as the arm stops anywhere. A σ from 50 episodes is often too small by chance.
_LEAST_SPREAD = 0.11
# An ending is usual down to the first number of σ below the median, and surely not from the second.
_SIGMAS = (2.0, 3.0)
# A camera was moved if a first frame is this many times further from the usual one than most are.
_MOVED = 1.6
# The most progress that an episode keeps if it surely missed the ending.
_MOST_LEFT = 0.6


@dataclass(frozen=True)
class Arrival:
    # The chance that an episode did not get to the usual ending, and the share of the way that it got.
    missed: float
    share: float

    def applied(self, progress: Floats, effort: Floats) -> Floats:
        """Progress that ends where the pictures say. What it lacks is spread over the episode's movement."""
        last = (1 - self.missed) + self.missed * min(self.share, _MOST_LEFT)
        if progress[-1] > last:
            return progress * last / progress[-1]
        return np.minimum(progress + (last - progress[-1]) * effort.cumsum() / (effort.sum() + 1e-9), 1)


@dataclass(frozen=True)
class Ending:
    """Of one camera. A frame's `features · weights − offset` is 0 for the usual first frame and 1 for the last."""

    opening: Floats
    moved: float
    # (folds + 1, cells, channels) and (folds + 1,). The last fold leaves no episode out.
    weights: Floats
    offsets: Floats
    # The median and σ of how far unseen episodes get.
    usual: float
    spread: float

    @classmethod
    def fit(cls, episodes: Sequence[Features], folds: Sequence[int]) -> Self | None:
        """None if they do not end alike."""
        if len(episodes) < _FEWEST_EPISODES:
            return None
        first, last = (np.array([features[place] for features in episodes], np.float32) for place in (0, -1))
        opening, fold_of = np.median(first, axis=0), np.array(folds) % _FOLDS
        changes = np.array([np.median(last[fold_of != fold], axis=0) - opening for fold in range(_FOLDS + 1)])
        weights = changes / (np.square(changes).sum(axis=(1, 2), keepdims=True) + 1)
        offsets = (weights * opening).sum(axis=(1, 2))
        reached = np.array([_best(x, weights[fold]) - offsets[fold] for x, fold in zip(episodes, fold_of, strict=True)])
        # Failures all lie below the successes, so the upper half gives the successes' own figures.
        usual, high = np.quantile(reached, [0.6, 0.9])
        spread = max(float(high - usual), _LEAST_SPREAD)
        moved = _MOVED * float(np.median(np.linalg.norm(first - opening, axis=(1, 2)))) + 1
        return cls(opening, moved, weights, offsets, float(usual), spread) if spread < _STEADY * usual else None

    def __call__(self, features: Features, fold: int | None) -> Arrival | None:
        """None if the camera has moved."""
        if np.linalg.norm(features[0] - self.opening) > self.moved:
            return None
        left_out = -1 if fold is None else fold % _FOLDS
        reached = _best(features, self.weights[left_out]) - self.offsets[left_out]
        chance = np.interp((self.usual - reached) / self.spread, _SIGMAS, [0, 1])
        return Arrival(float(chance), float(np.clip(reached / self.usual, 0, 1)))


def _best(features: Features, weights: Floats) -> float:
    last = features[-max(1, round(_LAST_SHARE * len(features))) :]
    return float((last * weights).sum(axis=(1, 2)).max())
