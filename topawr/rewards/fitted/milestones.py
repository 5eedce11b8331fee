"""Checks that the scene changes as it should, and not only the arm.

A milestone is a part of one camera's picture that has changed in the same way in most episodes by some stage: the
object in the gripper, or on its target. An empty-handed episode reaches all of the arm's milestones, and misses
the object's. So only the milestones that an episode misses worst are counted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from topawr.rewards.fitted.encoder import Features
from topawr.rewards.fitted.views import Floats, Projection

# Milestones need medians, which cost more than regressions, so they use fewer folds.
_FOLDS = 5
_CHANNELS = 48
_FEWEST_EPISODES, _FEWEST_FAILURES = 5, 3
# A part of the picture is a milestone if its change differs between episodes by less than this share of its size.
_STEADY = 0.4
# No change is taken to be steadier than this, as a share of its size.
_LEAST_SPREAD = 0.05
# Nor is a change that is smaller than this share of the largest one.
_SMALLEST = 0.1
_WORST = 2
# A milestone that is learned from known failures must be missed by this share of them.
_SHARED = 0.8
# A camera was moved if its first frame is this many times further from the usual one than most are.
_MOVED = 1.6


def passings(positions: Floats, stages: int) -> Floats:
    """For each stage: when the episode last went forwards through it, in anchors. NaN if it never did."""
    marks = ((np.arange(stages) + 0.7) / stages)[:, None]
    crosses = (positions[:-1] < marks) & (positions[1:] >= marks)
    last = len(positions) - 2 - crosses[:, ::-1].argmax(axis=1)
    share = (marks[:, 0] - positions[last]) / np.maximum(positions[last + 1] - positions[last], 1e-9)
    return np.where(crosses.any(axis=1), last + share, np.nan)


def at_passings(rows: np.ndarray, times: Floats) -> Floats:
    """The rows at those times, less the first row. NaN where the time is."""
    before = np.nan_to_num(times).astype(int)
    share = (times - before).astype(np.float32).reshape(-1, *[1] * (rows.ndim - 1))
    return rows[before] * (1 - share) + rows[np.minimum(before + 1, len(rows) - 1)] * share - rows[0]


def median(values: Floats) -> Floats:
    """Over the first axis, without the NaNs. numpy's own is ten times slower, and warns where there are only NaNs."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0, keepdims=True)
    middles = (np.take_along_axis(ordered, x, axis=0)[0] for x in (np.maximum(count - 1, 0) // 2, count // 2))
    return (next(middles) + next(middles)) / 2


@dataclass(frozen=True)
class Sighting:
    """One episode in one camera."""

    fold: int
    features: Features
    passings: Floats
    # Whether to learn the milestones from it, and whether it is known to have failed.
    teaches: bool
    failed: bool


@dataclass(frozen=True)
class Milestones:
    """Of one camera. A milestone is reached by (change · weights − offset): 1 as most episodes do, 0 not at all."""

    # The usual first frame, how far from it each cell usually is, and how far from it a camera counts as moved.
    opening: Floats
    strays: Floats
    moved: float
    channels: Floats
    # (folds + 1, stages, parts, channels) and (folds + 1, stages, parts). The last fold leaves no episode out.
    weights: Floats
    offsets: Floats
    # (stages, parts): how far unseen episodes reach each milestone, and their spread. NaN if it is none.
    usual: Floats
    spread: Floats

    @classmethod
    def fit(cls, sightings: Sequence[Sighting]) -> Self | None:
        """None if too few episodes were filmed from the same place."""
        openings = np.array([x.features[0] for x in sightings], np.float32)
        opening = np.median(openings, axis=0)
        strays = np.linalg.norm(openings - opening, axis=2)
        distances = np.linalg.norm(strays, axis=1)
        moved = _MOVED * float(np.median(distances)) + 1
        sightings = [x for x, distance in zip(sightings, distances, strict=True) if distance <= moved]
        teaches, failed = np.array([x.teaches for x in sightings]), np.array([x.failed for x in sightings])
        if teaches.sum() < _FEWEST_EPISODES:
            return None
        changes = np.array([at_passings(_parts(x.features), x.passings) for x in sightings])
        rows = np.nan_to_num(changes.reshape(-1, changes.shape[-1]))
        channels = Projection.fit(rows[:: max(1, len(rows) // 4000) | 1], _CHANNELS, 0).axes
        changes = (changes.reshape(len(rows), -1) @ channels).reshape(*changes.shape[:-1], -1)
        folds = np.array([x.fold % _FOLDS for x in sightings])
        fitted = [_fit(changes[teaches & (folds != n)], changes[failed & (folds != n)]) for n in range(_FOLDS + 1)]
        weights, offsets = (np.array(by_fold) for by_fold in zip(*fitted, strict=True))

        unseen = np.array([_reached(x, weights[fold], offsets[fold]) for x, fold in zip(changes, folds, strict=True)])
        reached = unseen[teaches]
        usual, count = median(reached), (~np.isnan(reached)).sum(axis=0)
        spread = 1.48 * median(np.abs(reached - usual)) + _LEAST_SPREAD
        is_milestone = (spread < _STEADY * usual) & (count >= _FEWEST_EPISODES)
        # What sets a few failures apart may be only their light or their start. So the unseen ones must miss it too.
        misses, tested = (unseen[failed] < usual / 2).sum(axis=0), (~np.isnan(unseen[failed])).sum(axis=0)
        is_shared = (misses >= _FEWEST_FAILURES) & (misses >= _SHARED * tested)
        is_milestone[:, changes.shape[2] :] &= is_shared[:, changes.shape[2] :]
        spread = np.where(is_milestone, spread, np.nan)
        return cls(opening, np.median(strays, axis=0) + 1, moved, channels, weights, offsets, usual, spread)

    def missed(self, features: Features, times: Floats, fold: int | None) -> Floats:
        """For each stage: the log odds that its worst milestones were missed, not reached. 0 where nothing tells."""
        strays = np.linalg.norm(features[0] - self.opening, axis=1)
        if np.linalg.norm(strays) > self.moved:
            return np.zeros(len(times))
        # Where the scene began otherwise, say with the target elsewhere, the usual change is less to be expected.
        unusual = np.maximum(np.append(strays / self.strays, [1, 1]), 1)
        spread = self.spread * np.tile(unusual, 2)
        left_out = -1 if fold is None else fold % _FOLDS
        reached = _reached(
            at_passings(_parts(features), times) @ self.channels, self.weights[left_out], self.offsets[left_out]
        )
        odds = _surprise((self.usual - reached) / spread) - _surprise(reached / spread)
        return np.sort(np.nan_to_num(odds, nan=-2), axis=1)[:, -_WORST:].mean(axis=1).clip(0)


def _parts(features: Features) -> NDArray:
    """Each cell, and the picture as a whole, for an object that may be anywhere in it."""
    whole = np.stack([features.max(axis=1), 3 * features.mean(axis=1, dtype=np.float32)], axis=1)
    return np.concatenate([features, whole], axis=1, dtype=np.float32)


def _fit(good: Floats, failed: Floats) -> tuple[Floats, Floats]:
    """Each part twice: its usual change against none, and against that of the known failures. NaN if there are none."""
    usual, of_failures = (median(x) if len(x) else np.full(x.shape[1:], np.nan, np.float32) for x in (good, failed))
    missing = np.concatenate([np.zeros_like(usual), of_failures], axis=1)
    direction = np.tile(usual, (1, 2, 1)) - missing
    squares = np.square(direction).sum(axis=-1, keepdims=True)
    least = _SMALLEST**2 * np.nan_to_num(np.square(usual).sum(axis=-1)).max()
    weights = direction / np.where(squares > least, squares, np.nan)
    return weights, (missing * weights).sum(axis=-1)


def _reached(changes: Floats, weights: Floats, offsets: Floats) -> Floats:
    """The better of each stage and the one before, since episodes are not lined up exactly."""
    reached = (np.tile(changes, (1, 2, 1)) * weights).sum(axis=-1) - offsets
    return np.maximum(reached, np.concatenate([reached[:1], reached[:-1]]))


def _surprise(deviations: Floats) -> Floats:
    """−log of Student's t with 3 degrees of freedom, on one side. A normal tail would call every oddity a failure."""
    return 2 * np.log1p(np.maximum(deviations, 0) ** 2 / 3)
