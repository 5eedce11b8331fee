"""One of LeRobot's follower arms, with every goal guarded. Body joints are in degrees, the gripper in percent."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from lerobot.robots.so_follower import SO100Follower, SO100FollowerConfig

from topawr.data.so_arm import GRIPPER, JOINTS, KEYS, Pose
from topawr.hardware.bus import RETRIES, Driven, retried
from topawr.hardware.calibration import Calibration, require_near_range
from topawr.hardware.faults import Stop
from topawr.hardware.guard import Guard, Limits

# Each of these reads costs the bus about a millisecond, so they are not made on every tick.
_ALARM_INTERVAL_S, _TEMPERATURE_INTERVAL_S = 0.1, 1.0
# Degrees. Poses this close are the same place.
SAME_PLACE = 3.0


class GuardedArm(Driven):
    def __init__(
        self, port: str, calibration: Calibration, limits: Limits, speeds: Pose, floor: float, fps: float
    ) -> None:
        """`speeds` are each joint's limit, and `floor` is the least height of the hand."""
        # LeRobot would cut the torque on any disconnect, even when the object is collected.
        config = SO100FollowerConfig(
            port=port, use_degrees=True, disable_torque_on_disconnect=False, num_read_retries=0
        )
        self._robot = SO100Follower(config)
        super().__init__(self._robot.bus, calibration)
        self._limits = limits
        self.speeds = speeds
        self._floor = floor
        self._fps = fps
        self._sent_at = self._alarms_at = self._temperatures_at = 0.0
        self._guard: Guard | None = None
        self._was_holding = False
        # Whether a goal has been written, so that the servos may be holding the arm up.
        self.engaged = False
        # False once a servo has stayed mute through all retries.
        self.answers = True

    @property
    def guard(self) -> Guard:
        assert self._guard, "not connected"
        return self._guard

    def open(self) -> None:
        """Find out where the arm is. Nothing is written."""
        with self._talking():
            retried(self._bus.connect)
            pose, holding = self._read("Present_Position"), self._read("Torque_Enable") > 0
            # A holding joint sags below its goal; replacing that goal with its position would sag it again.
            goal = self._read("Goal_Position")
            start = np.where(holding & (np.abs(goal - pose) < 2 * SAME_PLACE), goal, pose)
            require_near_range(self._scale, self._scale.to_steps(pose))  # it may have been moved since the check
            self._guard = Guard(self._low, self._high, self.speeds, self._limits, start, self._floor)
            self._was_holding = bool(holding.any())

    def take_hold(self) -> None:
        """Where the arm is. The stock `connect` would drop an arm that is holding a pose."""
        self.engaged = True
        with self._talking():
            self._write("Goal_Position", dict(zip(JOINTS, self._rounded_goal(), strict=True)))
            if self._was_holding:
                self._bus.enable_torque(num_retry=RETRIES)
            else:
                retried(self._robot.configure)
        self._sent_at = time.perf_counter()

    def sense(self) -> Pose:
        """The present pose. Raises `Stop` for a lost servo, an alarm, heat or a lasting tracking error."""
        now = time.perf_counter()
        with self._talking():
            observation = retried(self._robot.get_observation)
            pose = np.array([observation[key] for key in KEYS])
            self.guard.watch_tracking(pose, now)
            if now - self._alarms_at >= _ALARM_INTERVAL_S:
                self._alarms_at = now
                self.guard.watch_alarms(self._read("Status").astype(int).tolist(), pose)
            if now - self._temperatures_at >= (_ALARM_INTERVAL_S if self.guard.seems_hot else _TEMPERATURE_INTERVAL_S):
                self._temperatures_at = now
                self.guard.watch_temperatures(self._read("Present_Temperature").astype(int).tolist())
        return pose

    def position(self) -> Pose:
        """The present pose, whatever the guard would say of it."""
        with self._talking():
            return self._read("Present_Position")

    def hottest(self) -> tuple[str, int]:
        """The joint, and its °C. It never raises: a mute servo counts as cold."""
        temperatures = dict.fromkeys(JOINTS, 0)
        for joint in JOINTS:
            with suppress(OSError, RuntimeError):
                temperatures[joint] = int(self._bus.read("Present_Temperature", joint))
        return self.guard.hottest(list(temperatures.values()))

    def command(self, goal: Pose) -> bool:
        """Send as much of `goal` as the limits allow. Returns whether it was clamped."""
        now = time.perf_counter()
        clamped = self.guard.limit(goal, min(now - self._sent_at, 1 / self._fps))
        self._sent_at = now
        with self._talking():
            retried(lambda: self._robot.send_action(dict(zip(KEYS, self._rounded_goal(), strict=True))))
        return clamped

    def goal_without_pushing(self) -> Pose:
        """Where each body joint stands. It never raises: a mute servo keeps its goal."""
        goal = self.guard.goal.copy()
        for index, joint in enumerate(JOINTS[:GRIPPER]):
            with suppress(ConnectionError, RuntimeError):
                position = self._bus.read("Present_Position", joint, num_retry=1)
                if abs(position - goal[index]) > SAME_PLACE:  # less is only sag
                    goal[index] = position
        return goal

    def release(self) -> bool:
        """Switch the torque off. Returns whether every servo confirmed it."""
        try:
            self._bus.disable_torque(num_retry=RETRIES)
        except (OSError, RuntimeError):
            return False
        return True

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            self.answers = False
            remedy = "Check the power, the USB cable and the servo cables."
            raise Stop("A servo does not answer.", remedy, "hold") from error

    def _rounded_goal(self) -> list[float]:
        """The driver truncates to whole steps, which at the range's lower end could fall one step outside."""
        return (self.guard.goal + 0.5 / self._scale.steps_per_unit).tolist()
