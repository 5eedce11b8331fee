"""What the default weighting does with rollouts: a policy's own attempts, in which a person may have taken over."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from topawr.assess.weighting.advantage import Curve, chunk_advantage
from topawr.assess.weighting.groups import by_episode
from topawr.assess.weighting.prune import evidence
from topawr.support.arrays import Array

# A person takes over this long after the mistake began.
_REACTION_S = 1.5
# Of what training draws. Corrections fill half of each batch in IWR (arXiv 2012.06733).
_DEMONSTRATIONS_AT_LEAST, _CORRECTIONS, _POLICY_AT_MOST = 0.5, 0.35, 0.25
# A correction's frame counts as at most this many of a demonstration's, so that a single one is not learned by heart.
_MOST_BOOST = 6.0
# A policy's chunk counts in full if it gains this share of what a demonstration's usually gains.
_REAL_PROGRESS = 0.5


def weigh_rollouts(weights: Array, curves: Sequence[Curve], horizon: int) -> Array:
    """For one task. The demonstrations keep their `weights`.

    Corrections count most. The policy's own frames count as far as they made progress, and not at all just before
    a take-over. Together they never outweigh the demonstrations.
    """
    if all(curve.intervening is None for curve in curves):
        return weights
    is_demo = np.concatenate([np.full(len(c.progress), c.intervening is None) for c in curves])
    masks = [np.zeros(len(c.progress), bool) if c.intervening is None else c.intervening for c in curves]
    demos = weights * is_demo
    useful = np.concatenate([(1 - each.idle) * (1 - each.detour) for each in evidence(curves)])
    corrections = np.concatenate(masks) * useful
    gains = np.concatenate([chunk_advantage(curve.earned, horizon) for curve in curves])
    usual = np.average(gains, weights=demos if demos.any() else weights)
    own = weights * ~is_demo * (np.clip(gains / (_REAL_PROGRESS * usual), 0, 1) if usual > 0 else 1)
    for part, mask, curve in zip(by_episode(own, curves), masks, curves, strict=True):
        # A chunk that begins earlier still reaches into the mistake.
        part[_within(mask, round(_REACTION_S * curve.fps) + horizon)] = 0
    if not demos.any():
        return own + corrections
    whole = demos.sum() / _DEMONSTRATIONS_AT_LEAST
    corrections *= min(_MOST_BOOST, _CORRECTIONS * whole / (corrections.sum() or 1))
    room = whole - demos.sum() - corrections.sum()
    if corrections.any():  # without any, the policy's own frames are all that is new
        room = min(room, _POLICY_AT_MOST * whole)
    # Never above a correction's frame, even where those are many.
    return demos + corrections + own * min(1, room / (own.sum() or 1), corrections.max() or 1)


def _within(mask: NDArray[np.bool_], frames: int) -> NDArray[np.bool_]:
    """The frames of a take-over, and so many before it."""
    return np.convolve(mask, np.ones(frames + 1))[frames:] > 0
