"""Tells the operator of a fault while the take still runs, when it costs one take and not an evening."""

from collections import deque

import numpy as np

from topawr.data.choose import short_name
from topawr.data.demos import STATE
from topawr.data.so_arm import Joints, Pose
from topawr.policies.card import Card
from topawr.support.console import warn
from topawr.trials.attempt import Moment
from topawr.trials.operator.operator import Operator
from topawr.trials.robots.units import Conversion

# Seconds: over which a camera is frozen, and over which all else is judged.
_FROZEN_S, _WINDOW_S = 0.7, 3.0
# Degrees by which a joint must move meanwhile. At rest, a picture may stay the same, and a joint may lean on its stop.
_MOVES = 10.0
# You are warned if the computer misses more than the first share of the frames, or if a camera repeats more than
# the second share of its pictures.
_MISSED, _REPEATED = 0.1, 0.4
# Degrees. Gravity and the servos' lag keep a joint this far from its goal, but not for long and in both directions.
_OFFSET = 6.0
# Degrees. Two poses are alike within this at all but so many joints.
_ALIKE, _ODD_JOINTS = 8.0, 2
_CALIBRATE = "Calibrate both arms again, each through its whole travel."


class Alerts:
    """For one take. Each fault is told once."""

    def __init__(self, card: Card, units: Conversion, operator: Operator) -> None:
        self._joints, self._units, self._operator = card.joints, units, operator
        self._frozen_ticks, window = max(2, round(_FROZEN_S * card.fps)), max(2, round(_WINDOW_S * card.fps))
        self._ticks: deque[int] = deque(maxlen=window)
        self._poses: deque[Pose] = deque(maxlen=window)
        self._errors: deque[Pose] = deque(maxlen=window)
        # By camera: whether each picture was the same as the one before.
        self._repeats: dict[str, deque[bool]] = {}
        self._last: Moment | None = None
        self._ticks_held = np.zeros(len(card.joints), int)
        self._told: set[str] = set()

    def see(self, moment: Moment, wanted: Pose) -> None:
        """`wanted` is the leader's pose, which the guards may have held back."""
        before, self._last = self._last, moment
        self._ticks.append(moment.tick)
        self._poses.append(pose := self._units.state.to_degrees(moment.observation[STATE]))
        self._errors.append(pose - self._units.action.to_degrees(moment.action))
        if before and self._check_computer():
            for key, picture in moment.observation.items():
                if picture.ndim == 3:
                    self._check_camera(key, np.array_equal(picture[::4, ::4], before.observation[key][::4, ::4]))
        self._check_offset()
        self._check_limits(wanted - self._units.action.to_degrees(moment.action))

    @property
    def _is_full(self) -> bool:
        return len(self._ticks) == self._ticks.maxlen

    def _check_computer(self) -> bool:
        """Whether it keeps up."""
        missed = 1 - len(self._ticks) / (self._ticks[-1] - self._ticks[0] + 1)
        if self._is_full and missed > _MISSED:
            self._tell("computer", f"The computer drops {missed:.0%} of the frames. Close other programs.")
            return False
        return True

    def _check_camera(self, key: str, is_repeated: bool) -> None:
        repeats = self._repeats.setdefault(key, deque(maxlen=self._ticks.maxlen))
        repeats.append(is_repeated)
        poses, latest = np.array(self._poses), list(repeats)[-self._frozen_ticks :]
        name = short_name(key)
        if sum(latest) == self._frozen_ticks and np.ptp(poses[-self._frozen_ticks :], axis=0).max() > _MOVES:
            self._tell(key, f"The camera '{name}' is frozen. Press r, and check its cable.")
        elif len(repeats) == repeats.maxlen and np.mean(repeats) > _REPEATED:
            moving = np.abs(np.diff(poses, axis=0)).max(axis=1) > _MOVES / self._frozen_ticks
            if moving.mean() > 0.5 and (share := np.array(repeats)[1:][moving].mean()) > _REPEATED:
                self._tell(key, f"The camera '{name}' drops {share:.0%} of its frames. Give it more light.")

    def _check_offset(self) -> None:
        if not self._is_full:
            return
        errors, poses = np.array(self._errors), np.array(self._poses)
        least = np.maximum(errors.min(axis=0), -errors.max(axis=0))
        steps = np.diff(poses, axis=0)
        went_both_ways = np.minimum(steps.clip(0).sum(axis=0), -steps.clip(None, 0).sum(axis=0)) > _MOVES
        for joint in np.flatnonzero((least > _OFFSET) & went_both_ways & ~self._joints.is_gripper):
            name, offset = self._joints.names[joint], abs(np.median(errors[:, joint]))
            self._tell(name, f"The follower's {name} stays {offset:.0f} degrees from the leader's. {_CALIBRATE}")

    def _check_limits(self, held_back: Pose) -> None:
        self._ticks_held = (self._ticks_held + 1) * ((np.abs(held_back) > _OFFSET) & ~self._joints.is_gripper)
        if self._ticks_held.max() > self._frozen_ticks:
            name = self._joints.names[self._ticks_held.argmax()]
            remedy = "If the table is lower than the arm's base, raise limits.table_margin in the rig profile."
            self._tell("limits", f"The follower's {name} is held back by its range, or by the table. {remedy}")

    def _tell(self, subject: str, message: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            warn(message)
            self._operator.cue("Look at the screen.")


def warn_of_unlike_poses(gap: Pose, joints: Joints) -> None:
    """Two calibrations that differ show only while both arms lie alike, before the follower obeys the leader."""
    odd = np.flatnonzero((np.abs(gap) > _ALIKE) & ~joints.is_gripper)
    if 0 < len(odd) <= _ODD_JOINTS:
        gaps = " and ".join(f"{abs(gap[joint]):.0f} degrees at {joints.names[joint]}" for joint in odd)
        warn(f"The leader and the follower differ by {gaps}. If they lie alike, that offset will stay. {_CALIBRATE}")
