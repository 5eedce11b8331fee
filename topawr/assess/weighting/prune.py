"""The default weighting. A frame keeps its weight unless there is evidence against it.

Speed is no evidence: slow or unusual good work covers states that 50 episodes otherwise lack.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from topawr.assess.weighting.advantage import CLOCK_DOUBT, Curve, Stretches, jitter
from topawr.support.arrays import Array

# What is left of a weight. With more, a policy that strays to where only failed episodes were fails as they did.
FLOOR = 0.003
# As shares of the task: a loss of progress up to the first is no evidence, and from the second on it is sure.
_LOSS = (0.02, 0.08)
# Likewise for an ending below the usual one.
_SHORTFALL = (0.15, 0.3)
# A fall or a rise within this many σ of the reward's jitter does not count.
_SIGMAS = 4.0
# The usual ending is this quantile of the endings, so that it is a success even if most episodes fail.
_USUAL = 0.8
# A stop in the middle of an episode is idling from this length. So much of the last stop is kept, to teach stopping.
_PAUSE_S, _LAST_STOP_S = 1.0, 0.5
# A pause or a detour is work, say pouring or wiping, if progress rises at this share of its usual rate.
_RISING = 0.3
# A wait or a detour is part of the task if this share of the episodes, and three at least, make one within this much
# progress of it.
_MOST, _SAME_STAGE = 0.7, 0.08
# A hand that misses is on its way to the wrong place for this long before it closes.
APPROACH_S = 2.0
# A gripper takes this long to close or to open.
_CLOSING_S = 0.5


def prune_task(curves: Sequence[Curve], trust: float) -> Array:
    """w = (∏ (1 − evidence)) ^ trust, for the episodes of one task."""
    against, noise = evidence(curves), _SIGMAS * jitter(curves)
    first_grasps = [_gain(curve, curve.grasps[0][0]) for curve in curves if curve.grasps]
    # With less progress than the usual grasp has, the hand has taken something else.
    least = np.median(first_grasps or [0]) - _SHORTFALL[0] * against[0].usual
    kept = []
    for curve, found in zip(curves, against, strict=True):
        work = (1 - found.undone) * (1 - found.missed) * (1 - found.failed)
        # A known failure that the reward does not see may have begun anywhere.
        is_unexplained = found.failed > 0 and _shortfall(curve, found.usual, noise) == 0
        if not is_unexplained:
            work = np.maximum(work, _won(curve, least, found.usual, noise))
        kept.append((1 - found.idle) * (1 - found.detour) * (1 - _dropped(curve)) * work)
    return weight_of(np.concatenate(kept), trust)


@dataclass(frozen=True)
class Evidence:
    """Against each frame of one episode, and against all of it. Each is from 0 to 1."""

    idle: Array
    detour: Array
    undone: Array
    missed: Array
    failed: float
    # The progress that an episode of its task usually earns.
    usual: float


def evidence(curves: Sequence[Curve]) -> list[Evidence]:
    """For the episodes of one task."""
    unfailed = [curve for curve in curves if curve.outcome in (None, 1)] or curves
    usual = max(float(np.quantile([_gain(curve) for curve in unfailed], _USUAL)), 1e-9)
    noise = _SIGMAS * jitter(curves)
    pauses = _wasted(curves, [_pauses(curve) for curve in curves], usual, noise)
    detours = _wasted(curves, [curve.detours for curve in curves], usual, noise)
    return [
        Evidence(
            np.maximum(pause, _idle_ends(curve)),
            detour,
            _undone(curve, usual, noise),
            _missed(curve, curve.misses),
            _failed(curve, usual, noise),
            usual,
        )
        for curve, pause, detour in zip(curves, pauses, detours, strict=True)
    ]


def weight_of(kept: Array | float, trust: float) -> Array:
    return np.maximum(kept, FLOOR) ** trust


def _gain(curve: Curve, frame: int = -1) -> float:
    return float(curve.earned[frame] - curve.earned[0])


def _won(curve: Curve, least: float, usual: float, noise: float) -> Array:
    """The way to a firm grasp is good work, whatever goes wrong after it. So only what came before counts against it.

    Where to reach is the hardest thing to learn from 50 episodes, and each episode shows it only once or twice.
    """
    won = np.zeros(len(curve.progress))
    firm = [frame for frame, _ in curve.grasps]
    missed = _missed(curve, [frame for frame in curve.misses if frame not in firm])
    for frame in firm:
        if _gain(curve, frame) >= least:
            stop = frame + round(_CLOSING_S * curve.fps)
            undone = _undone(curve, usual, noise, stop)
            undone[max(0, frame - round(APPROACH_S * curve.fps)) :] = 0  # a reward may take a second try for a setback
            won[:stop] = np.maximum(won[:stop], (1 - undone) * (1 - missed[:stop]))
    return won


def _dropped(curve: Curve) -> Array:
    """What had to be grasped again was let go too early. A reward may take that for the end of the task."""
    dropped, closing = np.zeros(len(curve.progress)), round(_CLOSING_S * curve.fps)
    for first, last in curve.grasps:
        if first in curve.misses:
            dropped[first + closing : last + closing] = 1
    return dropped


def _undone(curve: Curve, usual: float, noise: float, stop: int | None = None) -> Array:
    """By how far progress falls below each frame's before `stop`. The second try after a mistake loses nothing."""
    earned, clock = curve.earned[:stop], curve.clock[:stop]
    lowest_later = np.minimum.accumulate(earned[::-1])[::-1]
    doubt = noise + CLOCK_DOUBT * np.abs(clock[-1] - clock)
    return np.interp((earned - lowest_later - doubt) / usual, _LOSS, [0, 1])


def _missed(curve: Curve, misses: Sequence[int]) -> Array:
    """A hand that comes down beside the object looks like progress, so the joints must tell."""
    missed = np.zeros(len(curve.progress))
    for frame in misses:
        missed[max(0, frame - round(APPROACH_S * curve.fps)) : frame + 1] = 1
    return missed


def _failed(curve: Curve, usual: float, noise: float) -> float:
    return _shortfall(curve, usual, noise) if curve.outcome is None else 1 - curve.outcome


def _shortfall(curve: Curve, usual: float, noise: float) -> float:
    doubt = noise + CLOCK_DOUBT * abs(curve.clock[-1] - curve.clock[0])
    return float(np.interp(1 - (_gain(curve) + doubt) / usual, _SHORTFALL, [0, 1]))


def _wasted(curves: Sequence[Curve], stretches: Sequence[Stretches], usual: float, noise: float) -> list[Array]:
    """The frames of those of each curve's stretches that earn nothing, unless most episodes have one at that stage."""
    rate = usual / np.median([len(curve.progress) / curve.fps for curve in curves])
    barren = [
        [(a, b) for a, b in own if c.earned[b] - c.earned[a] <= _RISING * rate * (b - a) / c.fps + noise]
        for c, own in zip(curves, stretches, strict=True)
    ]
    stages = [np.array([c.earned[first] for first, _ in own]) / usual for c, own in zip(curves, barren, strict=True)]
    every, owners = np.concatenate(stages), np.repeat(np.arange(len(stages)), [len(own) for own in stages])
    masks = [np.zeros(len(curve.progress)) for curve in curves]
    for mask, own, own_stages in zip(masks, barren, stages, strict=True):
        for (first, last), stage in zip(own, own_stages, strict=True):
            alike = len(np.unique(owners[np.abs(every - stage) < _SAME_STAGE]))
            mask[first:last] = alike < max(_MOST * len(curves), 3)
    return masks


def _pauses(curve: Curve) -> Stretches:
    """The long stops between the first move and the last."""
    end = len(curve.progress) - 1
    return [(a, b) for a, b in curve.still if a > 0 and b < end and (b - a) / curve.fps >= _PAUSE_S]


def _idle_ends(curve: Curve) -> Array:
    mask = np.zeros(len(curve.progress))
    for first, last in curve.still:
        if last == len(mask) - 1:
            mask[first + round(_LAST_STOP_S * curve.fps) :] = 1
        elif first == 0:
            mask[:last] = 1
    return mask
