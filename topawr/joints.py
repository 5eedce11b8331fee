"""The SO-100's and SO-101's joints, and the units that LeRobot has given them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# In the order of their servo ids, 1 to 6.
JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
# As LeRobot names them in datasets, observations and actions.
KEYS = tuple(f"{joint}.pos" for joint in JOINTS)
GRIPPER = 5
STEPS_PER_DEGREE = 4095 / 360

# The five body joints are in degrees, or from -100 to 100 over their calibrated range.
# The gripper is from 0 to 100 in both.
type Units = Literal["degrees", "range"]
UNITS: tuple[Units, ...] = ("degrees", "range")

# One value a joint.
type Pose = NDArray[np.float64]


@dataclass(frozen=True)
class Scale:
    """Maps one arm's joint values to its encoders' steps, as LeRobot's driver does."""

    # Each joint's calibrated range, in steps.
    low: Pose
    high: Pose
    units: Units

    @classmethod
    def of(cls, calibration: Mapping[str, Mapping[str, int]], units: Units) -> "Scale":
        low, high = (np.array([calibration[j][end] for j in JOINTS], float) for end in ("range_min", "range_max"))
        return cls(low, high, units)

    @property
    def steps_per_unit(self) -> Pose:
        span = self.high - self.low
        body = span[:GRIPPER] / 200 if self.units == "range" else np.full(GRIPPER, STEPS_PER_DEGREE)
        return np.append(body, span[GRIPPER] / 100)

    @property
    def zero(self) -> Pose:
        return np.append((self.low + self.high)[:GRIPPER] / 2, self.low[GRIPPER])

    def to_steps(self, pose: Pose) -> Pose:
        return self.zero + pose * self.steps_per_unit

    def from_steps(self, steps: Pose) -> Pose:
        return (steps - self.zero) / self.steps_per_unit


def is_so_arm(names: Sequence[str]) -> bool:
    return tuple(names) == KEYS


def has_old_zero(names: Sequence[str]) -> bool:
    """Recordings from before mid-2025 name their joints main_*, and measure them from another zero."""
    return any(name.startswith("main_") for name in names)


def evident_units(states: NDArray) -> Units | None:
    """Degrees, if a measured body joint is ever beyond ±100. Nothing else can be told from the values."""
    return "degrees" if np.abs(states[:, :GRIPPER]).max() > 100.5 else None
