"""LeRobot's leader arm. Its motors make it follow the follower, and let go when a person takes over.

A hand may be on it at any time, and a finger in its trigger. So its motors never have their full torque.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress

import numpy as np
from lerobot.teleoperators.so_leader import SO101Leader, SO101LeaderConfig

from topawr.data.so_arm import GRIPPER, JOINTS, KEYS, ROLL, Pose
from topawr.hardware.bus import RETRIES, Driven, retried
from topawr.hardware.calibration import Calibration
from topawr.hardware.faults import Stop
from topawr.hardware.guard import Guard, Limits
from topawr.support.console import warn

_HEALTH_INTERVAL_S = 0.2
# Each body joint's share of `Limits.leader_torque`: the shoulder and the elbow carry the arm's weight.
_SHARES = np.array([0.6, 1.0, 0.8, 0.6, 0.4])
# In thousandths of the full torque, as the servos count it. A finger easily holds the trigger against this.
_TRIGGER_TORQUE = 75
# Degrees. A wrist that is found this near to the end of its encoder may have passed it.
_NEAR_THE_END = 135.0


class Leader(Driven):
    """Body joints are in degrees and the gripper in percent, each by this arm's own calibration."""

    def __init__(self, port: str, calibration: Calibration, limits: Limits, fps: float, side: str = "") -> None:
        self._teleop = SO101Leader(SO101LeaderConfig(port=port, use_degrees=True, num_read_retries=0))
        super().__init__(self._teleop.bus, calibration)
        self._limits = limits
        self._period = 1 / fps
        self.name = f"The {side} leader arm" if side else "The leader arm"
        # There is a guard while the motors are on.
        self._guard: Guard | None = None
        # The joints whose motors are on, while there is a guard.
        self._driven = np.ones(len(JOINTS), bool)
        self._gentle_torque = np.append(10 * limits.leader_torque * _SHARES, _TRIGGER_TORQUE).round()
        self._usual_torque = self._gentle_torque
        # The wrist's last angle. It counts on past ±180°, where the encoder's own starts again.
        self._roll: float | None = None
        self._trigger_followed_at = 0.0
        # Where the motors took hold, and how far the leader's goal is from the follower's.
        self._held_at, self._gap = np.zeros((2, len(JOINTS)))
        self._followed_at = self._checked_at = 0.0
        self._has_followed = self._resisted = False
        # True once a servo has stayed mute through all retries.
        self.lost = False

    @property
    def catching_up(self) -> bool:
        return self._guard is not None and not self.lost and bool(self._gap.any())

    def connect(self) -> None:
        """The stock `connect` would drop a leader that an earlier run left holding, or ask to calibrate it."""
        with self._talking():
            retried(self._bus.connect)
            if not any(self._read("Torque_Enable")):
                retried(self._teleop.configure)
            found = self._read("Torque_Limit")
            is_left_over = found == self._gentle_torque  # from a run that ended with the leader holding
            self._usual_torque = np.where(is_left_over, self._read("Max_Torque_Limit"), found)

    def pose(self) -> Pose:
        with self._talking():
            action = retried(self._teleop.get_action)
        pose = np.array([action[key] for key in KEYS])
        if self._roll is not None:
            pose[ROLL] = _nearest_turn(pose[ROLL], self._roll)
        self._roll = pose[ROLL]
        return pose

    def follow(self, target: Pose) -> None:
        """Call it each tick. The leader copies each move of `target`, and slowly makes up any distance from it."""
        is_first = self._roll is None
        pose, now = self.pose(), time.perf_counter()
        if is_first and abs(pose[ROLL]) > _NEAR_THE_END:
            self._roll = pose[ROLL] = _nearest_turn(pose[ROLL], target[ROLL])
        if self._resisted:
            return
        guard = self._guard or self._take_hold(pose, target, now)
        self._free_wrist_or_trigger(guard, pose, now)
        seconds, self._followed_at = min(now - self._followed_at, self._period), now
        self._gap -= self._gap.clip(-self._limits.slow_speed * seconds, self._limits.slow_speed * seconds)
        guard.limit(target + self._gap, seconds)
        # A goal would switch a free joint's motor on again.
        goals = dict(compress(zip(KEYS, guard.goal.tolist(), strict=True), self._driven))
        with self._talking():
            retried(lambda: self._teleop.send_feedback(goals))
        self._watch(guard, np.where(self._driven, pose, guard.goal), now)

    def let_go(self) -> None:
        """Switch the motors off, and give the servos their own settings back."""
        self._guard = None
        with self._talking():
            self._bus.disable_torque(num_retry=RETRIES)
            self._write("Torque_Limit", dict(zip(JOINTS, self._usual_torque.tolist(), strict=True)))

    def follow_again(self) -> None:
        """Only a leader that has followed before gets another try. An SO-100's has no gears, and never can."""
        self._resisted &= not self._has_followed

    def _take_hold(self, pose: Pose, target: Pose, now: float) -> Guard:
        """The goal comes before the torque, or each servo would leap to its goal from before."""
        speeds = np.full(len(JOINTS), self._limits.max_speed)
        guard = self._guard = Guard(self._low, self._high, speeds, self._limits, pose)
        self._held_at, self._gap, self._trigger_followed_at = pose, guard.goal - target, now
        self._driven[:] = True
        torque = np.minimum(self._gentle_torque, self._usual_torque)
        with self._talking():
            self._write("Torque_Limit", dict(zip(JOINTS, torque.tolist(), strict=True)))
        self._free_wrist_or_trigger(guard, pose, now)
        goals = dict(compress(zip(JOINTS, guard.goal.tolist(), strict=True), self._driven))
        with self._talking():
            self._write("Goal_Position", goals)
            self._bus.enable_torque(list(goals), num_retry=RETRIES)
        return guard

    def _free_wrist_or_trigger(self, guard: Guard, pose: Pose, now: float) -> None:
        """Until the next hand-back. The other motors stay on, since nobody may be holding the arm up."""
        if abs(pose[GRIPPER] - guard.goal[GRIPPER]) <= self._limits.tracking_error:
            self._trigger_followed_at = now
        elif now - self._trigger_followed_at > self._limits.tracking_seconds:
            self._free(GRIPPER)
        # Its servo cannot pass the encoder's end. It would go the other way round, and twist the hand and the cable.
        if abs(pose[ROLL]) > 180 and self._driven[ROLL]:
            self._free(ROLL)
            warn(
                f"{self.name}'s wrist is turned past 180°, so that motor is off. Turn it back when you next take over."
            )

    def _free(self, joint: int) -> None:
        if self._driven[joint]:
            self._driven[joint], self._gap[joint] = False, 0
            with self._talking():
                self._bus.disable_torque(JOINTS[joint], num_retry=RETRIES)

    def _watch(self, guard: Guard, pose: Pose, now: float) -> None:
        moved = (np.abs(pose - self._held_at) * self._driven)[:GRIPPER].max()
        astray = np.abs(pose - guard.goal)[:GRIPPER].max()
        self._has_followed |= bool(astray < self._limits.tracking_error / 2 < moved)
        alarms = temperatures = None
        if now - self._checked_at >= _HEALTH_INTERVAL_S:
            self._checked_at = now
            with self._talking():
                alarms = self._read("Status").astype(int).tolist()
                temperatures = self._read("Present_Temperature").astype(int).tolist()
        try:
            guard.watch_tracking(pose, now)
            if alarms and temperatures:
                guard.watch_alarms(alarms, pose)
                guard.watch_temperatures(temperatures)
        except Stop as stop:
            if not stop.by_policy:
                raise Stop(f"{self.name}: {stop.cause}", stop.remedy, stop.response) from stop
            self._resisted = True  # it must never fight a hand
            self.let_go()
            warn(
                f"{self.name} does not follow, so its motors are off. Something holds it, or it has no gears. "
                "Hold it in about the follower's pose before you take over."
            )

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            self.lost = True
            raise Stop(f"{self.name} does not answer.", "Check its power and its cables.", "hold") from error


def _nearest_turn(angle: float, near: float) -> float:
    return angle + 360 * round((near - angle) / 360)
