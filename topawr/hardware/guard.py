"""What stands between a policy and the servos. Body joints are in degrees, the gripper in percent."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from topawr.data.so_arm import GRIPPER, JOINTS, Pose
from topawr.hardware.faults import Stop, require_numbers
from topawr.hardware.table import RAISING, above, hand_height
from topawr.support.errors import TopawrError

# Bits of an STS3215's alarm register.
VOLTAGE, SENSOR, OVERHEAT, OVERCURRENT, OVERLOAD = 1, 2, 4, 8, 32
ALARMS = {
    VOLTAGE: "voltage",
    SENSOR: "angle sensor",
    OVERHEAT: "overheat",
    OVERCURRENT: "overcurrent",
    OVERLOAD: "overload",
}
# Metres. A goal that is this far under the floor is no longer a policy's small error.
_DEEP = 0.02
# Homing and parking pass this many metres over the floor, and climb to that by this many for each degree.
_CLEARANCE, _CLIMB = 0.02, 0.001
# How far past its position an overloaded gripper may still be told to close, in percent.
_EASED_GRIP = 1.5
# About one temperature reading in 120 is far too high, with a valid checksum. So heat, and the alarms that a servo
# derives from one reading of its own, count only once this many readings in a row agree.
_CONFIRMATIONS = 5
FLEETING = OVERHEAT | VOLTAGE


@dataclass
class Limits:
    # A joint may go this many times as fast as it did in the demonstrations.
    speed_factor: float = 1.25
    # Degrees a second. It may always go this fast.
    min_speed: float = 30.0
    # Degrees a second. It never goes faster.
    max_speed: float = 240.0
    # Degrees a second, for homing and parking.
    slow_speed: float = 40.0
    # A body joint that stays this many degrees from its goal has met something.
    tracking_error: float = 20.0
    # It must stay there for this long.
    tracking_seconds: float = 0.75
    # Celsius. The servos cut their own torque at 70, which would drop the arm.
    max_temperature: float = 62.0
    # Before the arm moves, a policy may ask for this many degrees outside the range of its demonstrations.
    rehearsal_margin: float = 10.0
    # The hand may go this many centimetres lower than it did in the demonstrations.
    table_margin: float = 0.3
    # Percent of its full torque, for the shoulder of a leader that follows. Its other joints get less.
    leader_torque: float = 50.0

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            if not 0 < value < np.inf:
                raise TopawrError(f"limits.{key} is {value}.", "Give a number above 0.")

    def speeds(self, demonstrated: Pose) -> Pose:
        return np.minimum(np.maximum(demonstrated * self.speed_factor, self.min_speed), self.max_speed)


class Guard:
    """Keeps every goal within the range and the speed limit and above the table, and watches how the servos follow."""

    def __init__(self, low: Pose, high: Pose, speeds: Pose, limits: Limits, goal: Pose, floor: float = -np.inf) -> None:
        """`floor` is the least height of the hand, in metres."""
        self._floor = floor
        self._low, self._high = low, high
        self.speeds = speeds
        self._limits = limits
        # The last goal that was let through.
        self.goal = goal.clip(low, high)
        self._grip_floor = -np.inf
        self._astray_since: float | None = None
        # Each servo's latest readings, the newest last.
        self._temperatures = deque([[0] * len(JOINTS)] * _CONFIRMATIONS, _CONFIRMATIONS)
        self._alarms = self._temperatures.copy()

    def limit(self, wanted: Pose, seconds: float) -> bool:
        """Move `goal` towards `wanted` as far as `seconds` allow. Returns whether it was clamped."""
        require_numbers(wanted)
        eased = wanted.copy()
        if wanted[GRIPPER] > self._grip_floor + 2 * _EASED_GRIP:  # it has let go
            self.forget_grip()
        eased[GRIPPER] = max(wanted[GRIPPER], self._grip_floor)
        reach = self.speeds * seconds
        low, high = np.maximum(self._low, self.goal - reach), np.minimum(self._high, self.goal + reach)
        self.goal = self._step(eased, low, high)
        # A leader arm's recorded goals stray a little outside the follower's range; that is no news.
        return bool(np.abs(self.goal - eased).max() > 0.5)

    def clear_of_floor(self, pose: Pose, ends: Pose) -> Pose:
        """A point of the path between two poses, raised so that the hand does not drag over the table."""
        near_ends = hand_height(ends) + _CLIMB * np.abs(ends - pose)[:, RAISING].max(axis=1)
        # The wrist must not help: it would turn one way before the hand points straight down, and the other way after.
        low, high = np.where(np.array(JOINTS) == "wrist_flex", pose, [self._low, self._high])
        raised = above(min(self._floor + _CLEARANCE, *near_ends), pose, low, high)
        return pose if raised is None else raised

    def lower_floor_to(self, pose: Pose) -> None:
        """For the rest pose, in which the hand may lie lower than in any demonstration."""
        self._floor = min(self._floor, float(hand_height(pose.clip(self._low, self._high))))

    def forget_grip(self) -> None:
        self._grip_floor = -np.inf

    def watch_tracking(self, pose: Pose, now: float) -> None:
        errors = np.abs(pose - self.goal)[:GRIPPER]
        if errors.max() <= self._limits.tracking_error:
            self._astray_since = None
        elif self._astray_since is None:
            self._astray_since = now
        elif now - self._astray_since > self._limits.tracking_seconds:
            cause = f"{JOINTS[errors.argmax()]} stays {errors.max():.0f} degrees from its goal."
            raise Stop(cause, "Clear what blocks it.", "hold", by_policy=True)

    def watch_alarms(self, alarms: list[int], pose: Pose) -> None:
        strained = OVERLOAD | OVERCURRENT
        if alarms[GRIPPER] & strained:  # normal in a firm grasp
            self._grip_floor = pose[GRIPPER] - _EASED_GRIP
        for joint, bits in zip(JOINTS, alarms, strict=True):
            if bits & strained and joint != JOINTS[GRIPPER]:
                raise Stop(f"{joint} is overloaded.", "Clear what blocks it.", "hold", by_policy=True)
            if bits & SENSOR:
                raise Stop(f"{joint}'s angle sensor failed.", "Switch the power off and on.", "hold")
        self._alarms.append(alarms)
        for joint, bits in zip(JOINTS, np.bitwise_and.reduce(np.array(self._alarms)), strict=True):
            if bits & OVERHEAT:
                raise Stop(f"{joint} is overheating.", "Let it cool.", "park")
            if bits & VOLTAGE:
                raise Stop(f"{joint}'s voltage is out of range.", "Check the power supply.", "park")

    @property
    def seems_hot(self) -> bool:
        """Whether the last reading, which may be false, was over the limit."""
        return max(self._temperatures[-1]) >= self._limits.max_temperature

    def hottest(self, temperatures: list[int]) -> tuple[str, int]:
        """Take in a reading. Returns a joint, and the °C that its latest readings all reach."""
        self._temperatures.append(temperatures)
        confirmed = np.min(self._temperatures, axis=0)
        return JOINTS[confirmed.argmax()], int(confirmed.max())

    def watch_temperatures(self, temperatures: list[int]) -> None:
        joint, celsius = self.hottest(temperatures)
        if celsius >= self._limits.max_temperature:
            raise Stop(f"{joint} is at {celsius} °C.", "Let it cool.", "park")

    def _step(self, wanted: Pose, low: Pose, high: Pose) -> Pose:
        """Towards `wanted`, within these bounds and above the floor."""
        step = wanted.clip(low, high)
        height = hand_height(step)
        if height >= self._floor:
            return step
        before = hand_height(self.goal)
        floor = min(self._floor, float(before))  # a hand that is under it already, as at rest, may only rise
        # It stops where it meets the floor. If it slid on, a fingertip could jam on the table.
        if height < floor and hand_height(wanted.clip(self._low, self._high)) < floor - _DEEP:
            step[RAISING] = (self.goal + (step - self.goal) * (before - floor) / (before - height))[RAISING]
        raised = above(floor, step, low, high)
        return self.goal if raised is None else raised
