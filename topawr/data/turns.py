"""A joint that can turn right round is stored within one turn, so 181° reads as −179°. This undoes that."""

import numpy as np
from numpy.typing import NDArray

from topawr.data.joints import Series, all_values, range_of

# One turn in degrees, in radians, and in a servo's steps.
_TURNS = (360.0, 2 * np.pi, 4096.0)
# In LeRobot's units from -100 to 100. They span a whole turn only for the wrist's roll.
_ROLL_TURN = 200.0
# A step that is within this share of a whole turn is a small step, over the place where the numbers start again.
_NEAR = 1 / 12
# A series of so few values is a switch, such as -3 and 3, or a joint at rest. At rest its steps are below this share.
_FEW_LEVELS, _FLICKER = 8, 0.01


def unwound(series: Series, is_roll: bool) -> Series:
    """Continuous within each episode, and on the same turn in all. It is `series` itself if nothing wraps."""
    stored_range, levels = range_of(series), np.unique(all_values(series))
    near = _NEAR if len(levels) > _FEW_LEVELS else _FLICKER
    for turn in (*_TURNS, _ROLL_TURN) if is_roll else _TURNS:
        if stored_range > 1.01 * turn or np.ptp(levels) < (1 - near) * turn:
            continue
        wraps = {index: _wraps(values / turn, near) for index, values in series.items()}
        continuous = _on_one_turn({i: values - turn * np.cumsum(wraps[i]) for i, values in series.items()}, turn)
        # Even if no episode crosses that place, some may lie just before it and others just after.
        if any(map(np.any, wraps.values())) or range_of(continuous) < stored_range / 2:
            return continuous
    return series


def _wraps(turns: NDArray[np.float32], near: float) -> NDArray[np.float32]:
    """For each frame: 1 or -1 if its step is about a whole turn up or down, and else 0."""
    steps = np.diff(turns, prepend=turns[:1])
    return np.sign(steps) * (np.abs(np.abs(steps) - 1) < near)


def _on_one_turn(series: Series, turn: float) -> Series:
    """Each episode is moved by whole turns, to lie around the mean direction. That is 180 rather than -180."""
    direction = np.angle(np.exp(2j * np.pi * all_values(series) / turn).mean()) / (2 * np.pi)
    centre = turn * ((direction + 0.25) % 1 - 0.25)
    shifts = {index: turn * round((centre - values.mean()) / turn) for index, values in series.items()}
    return {index: (values + shifts[index]).astype(np.float32) for index, values in series.items()}
