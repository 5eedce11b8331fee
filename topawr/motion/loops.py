"""Detours: the arm goes away and comes back to the same pose. Only a reward can tell whether it did work meanwhile."""

import numpy as np

from topawr.data.arm import Arm
from topawr.motion.grasps import gripping
from topawr.motion.stops import Pace
from topawr.support.arrays import Spans

# In a detour, the arm comes back to within the first share of its joints' ranges, after it went further away than
# the second share.
_BACK, _AWAY = 0.015, 0.04
# A detour lasts from so many seconds to so many.
_SHORTEST_S, _LONGEST_S = 1.0, 4.0
# To pick or place, an arm also comes back. So no detour is this near a gripper that moves. Some recorders write the
# gripper's command late.
_MARGIN_S = 1.0


def find_detours(arm: Arm, index: int, pace: Pace) -> Spans:
    """Each can be left out with no jump."""
    targets, states = arm.targets[index], arm.states(index)
    shortest, longest, margin = (round(seconds * pace.fps) for seconds in (_SHORTEST_S, _LONGEST_S, _MARGIN_S))
    is_gripping = gripping(arm, index, margin)
    found, first = [], 0
    while first + shortest < len(targets):
        away = np.abs(targets[first : first + longest] - targets[first]).max(axis=1)
        length = int(np.flatnonzero(away < _BACK).max(initial=0))
        if length < max(2, shortest):
            first += 1
            continue
        fits = (np.abs(states[first + length] - states[max(first - 1, 0)]) <= pace.top_step).all()
        if fits and away[:length].max() > _AWAY and not is_gripping[first : first + length + margin + 1].any():
            found.append((first, first + length))
        first += length
    return tuple(found)
