"""LeRobot's leader arm. Its motors make it follow the follower, and let go when a person takes over."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from lerobot.teleoperators.so_leader import SO101Leader, SO101LeaderConfig

from topawr.data.so_arm import GRIPPER, JOINTS, KEYS, Pose
from topawr.hardware.bus import RETRIES, Driven, retried
from topawr.hardware.calibration import Calibration
from topawr.hardware.faults import Stop
from topawr.hardware.guard import Guard, Limits
from topawr.support.console import warn

_HEALTH_INTERVAL_S = 0.2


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

    def pose(self) -> Pose:
        with self._talking():
            action = retried(self._teleop.get_action)
        return np.array([action[key] for key in KEYS])

    def follow(self, target: Pose) -> None:
        """Call it each tick. The leader copies each move of `target`, and slowly makes up any distance from it."""
        pose, now = self.pose(), time.monotonic()
        if self._resisted:
            return
        guard = self._guard or self._take_hold(pose, target)
        seconds, self._followed_at = min(now - self._followed_at, self._period), now
        self._gap -= self._gap.clip(-self._limits.slow_speed * seconds, self._limits.slow_speed * seconds)
        guard.limit(target + self._gap, seconds)
        with self._talking():
            retried(lambda: self._teleop.send_feedback(dict(zip(KEYS, guard.goal.tolist(), strict=True))))
        self._watch(guard, pose, now)

    def let_go(self) -> None:
        self._guard = None
        with self._talking():
            self._bus.disable_torque(num_retry=RETRIES)

    def follow_again(self) -> None:
        """Only a leader that has followed before gets another try. An SO-100's has no gears, and never can."""
        self._resisted &= not self._has_followed

    def _take_hold(self, pose: Pose, target: Pose) -> Guard:
        """The goal comes first. With only the torque switched on, each servo would leap to its goal from before."""
        guard = self._guard = Guard(*self._scale.ends, np.full(len(JOINTS), self._limits.max_speed), self._limits, pose)
        self._held_at, self._gap = pose, guard.goal - target
        with self._talking():
            self._write("Goal_Position", dict(zip(JOINTS, guard.goal.tolist(), strict=True)))
            self._bus.enable_torque(num_retry=RETRIES)
        return guard

    def _watch(self, guard: Guard, pose: Pose, now: float) -> None:
        moved, astray = (np.abs(pose - other)[:GRIPPER].max() for other in (self._held_at, guard.goal))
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
