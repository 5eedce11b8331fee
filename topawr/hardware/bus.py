"""One arm's six servos, through LeRobot's driver. Body joints are in degrees, the gripper in percent."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
from lerobot.motors import MotorCalibration, SerialMotorsBus

from topawr.data.so_arm import Pose
from topawr.hardware.calibration import Calibration

RETRIES = 2
_LATE_REPLY_S = 0.05
# Degrees. A servo that overshoots the end of its encoder reads the other end, and turns all the way round.
_FURTHEST = 178.0


class Driven:
    """What a follower and a leader have in common. The driver's faults are `OSError` and `RuntimeError`."""

    def __init__(self, bus: SerialMotorsBus, calibration: Calibration) -> None:
        bus.calibration = {joint: MotorCalibration(**entry) for joint, entry in calibration.joints.items()}
        self._bus = bus
        self._scale = calibration.scale()
        self._low, self._high = np.clip(self._scale.ends, -_FURTHEST, _FURTHEST)

    def close(self) -> None:
        """Leaves the torque as it is."""
        self._bus.disconnect(disable_torque=False)

    def _read(self, register: str) -> Pose:
        return np.array(list(retried(lambda: self._bus.sync_read(register)).values()), float)

    def _write(self, register: str, by_joint: Mapping[str, float]) -> None:
        """Each servo confirms it, which a write to all at once does not."""
        for joint, value in by_joint.items():
            self._bus.write(register, joint, value, num_retry=RETRIES)


def retried[T](step: Callable[[], T]) -> T:
    """Try again after the bus has gone quiet.

    The driver's own retries start at once, while the other servos are still answering. They then fail too, or
    leave a reply behind that the next read takes for its own: a temperature for an alarm.
    """
    with suppress(ConnectionError, RuntimeError):
        return step()
    for _ in range(RETRIES):
        time.sleep(_LATE_REPLY_S)
        with suppress(ConnectionError, RuntimeError):
            result = step()
            time.sleep(_LATE_REPLY_S)  # if that was the late reply, ours is still to come, and is then flushed
            return result
    return step()
