"""Loops: stretches that end in the pose in which they began. The joints alone show them.

In a pause the arm stays in that pose. In a detour it goes away and comes back.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from topawr.assess.weighting.advantage import Stretches
from topawr.data.arm import Arm, range_of
from topawr.data.episode import Episode

# In joints' ranges. An arm is back within the first, so that the commands before and after a loop join with no jump.
# One that gets no further than the second only waits.
_BACK, _AWAY = 0.015, 0.04
_SHORTEST_S, _LONGEST_S = 1.0, 4.0
# To pick or place, an arm also comes back, and waits for its gripper. So no loop is this near a gripper that moves by
# this share of its range. Some recorders write the gripper's command late.
_MARGIN_S, _GRIPS = 1.0, 0.3


def loops(arm: Arm, episodes: Sequence[Episode]) -> dict[int, Stretches]:
    """By episode. Only the reward can tell whether work was done in one."""
    grippers = [(series, range_of(series) or np.inf) for series in arm.grippers.values()]
    found: dict[int, Stretches] = {each.index: [] for each in episodes}
    for each in (each for each in episodes if each.index in arm.targets):
        openings = [series[each.index] / size for series, size in grippers if each.index in series]
        own = _loops(arm.targets[each.index], each.fps)
        found[each.index] = [loop for loop in own if not any(_grips(x, loop, each.fps) for x in openings)]
    return found


def detours(arm: Arm, found: Mapping[int, Stretches]) -> dict[int, Stretches]:
    """Those of the loops in which the arm goes away."""
    return {
        index: [[a, b] for a, b in own if np.abs(arm.targets[index][a:b] - arm.targets[index][a]).max() > _AWAY]
        for index, own in found.items()
    }


def _loops(targets: NDArray, fps: float) -> Stretches:
    found, first, shortest = [], 0, max(2, round(_SHORTEST_S * fps))
    while first + shortest < len(targets):
        away = np.abs(targets[first : first + round(_LONGEST_S * fps)] - targets[first]).max(axis=1)
        if (length := int(np.flatnonzero(away < _BACK).max(initial=0))) >= shortest:
            found.append([first, first + length])
            first += length
        else:
            first += 1
    return found


def _grips(opening: NDArray, loop: Sequence[int], fps: float) -> bool:
    margin = round(_MARGIN_S * fps)
    return bool(np.ptp(opening[max(0, loop[0] - margin) : loop[1] + margin + 1]) > _GRIPS)
