"""What the default weighting does with rollouts: a policy's own attempts, in which a person may have taken over."""

import numpy as np

from topawr.support.arrays import Array, Mask

# Demonstrations fill at least the first share of a batch, and your corrections at most the second. If there are
# corrections, the policy's own frames fill at most the third.
_DEMONSTRATIONS_AT_LEAST, _CORRECTIONS, _POLICY_AT_MOST = 0.5, 0.35, 0.25
# A correction's frame counts as at most this many of a demonstration's, so that a single one is not learned by heart.
_MOST_BOOST = 6.0
# A policy's chunk counts in full if it gains this share of what a demonstration's usually gains.
_REAL_PROGRESS = 0.5


def weigh_rollouts(weights: Array, is_demo: Mask, is_correction: Mask, advantage: Array) -> Array:
    """For the frames of one task. The demonstrations keep their `weights`.

    Corrections count most. The policy's own frames count as far as they made progress. Together they never outweigh
    the demonstrations.
    """
    if is_demo.all() or not weights.any():
        return weights
    demos, corrections, policy = weights * is_demo, weights * is_correction, weights * ~(is_demo | is_correction)
    usual = np.average(advantage, weights=demos if demos.any() else weights)
    if usual > 0:
        policy *= np.clip(advantage / (_REAL_PROGRESS * usual), 0, 1)
    if not demos.any():
        return policy + corrections
    whole = demos.sum() / _DEMONSTRATIONS_AT_LEAST
    corrections *= min(_MOST_BOOST, _CORRECTIONS * whole / (corrections.sum() or 1))
    room = whole - demos.sum() - corrections.sum()
    if corrections.any():  # without any, the policy's own frames are all that is new
        room = min(room, _POLICY_AT_MOST * whole)
    # Never above a correction's frame, even where those are many.
    return demos + corrections + policy * min(1, room / (policy.sum() or 1), corrections.max() or 1)
