"""The joints of one SO-100 or SO-101 or of two, and the units that LeRobot has given them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from topawr.support.errors import TopawrError

# In the order of their servo ids, 1 to 6.
JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
# As LeRobot names them in datasets, observations and actions.
KEYS = tuple(f"{joint}.pos" for joint in JOINTS)
ROLL, GRIPPER = 4, 5
STEPS_PER_DEGREE = 4095 / 360

# The five body joints are in degrees, or from -100 to 100 over their calibrated range.
# The gripper is from 0 to 100 in both. LeRobot has no others, but some programs record all six in radians.
type Units = Literal["degrees", "range", "radians"]
LEROBOT_UNITS: tuple[Units, ...] = ("degrees", "range")
UNITS: tuple[Units, ...] = (*LEROBOT_UNITS, "radians")
# LeRobot calibrates the wrist's roll as a full turn. Its value passes from this to minus this.
HALF_TURNS: dict[Units, float] = {"degrees": 180.0, "range": 100.0, "radians": np.pi}
# No joint turns further than this many radians from its zero, or faster than that many a second.
_MOST_RADIANS, _MOST_RADIANS_A_SECOND = 2 * np.pi, 15.0

# One value a joint.
type Pose = NDArray[np.float64]


@dataclass(frozen=True)
class Joints:
    """All the joints of a robot: one arm's six, or the left arm's and then the right arm's."""

    # A single arm's side is "".
    sides: tuple[str, ...]
    # LeRobot's, for a recording.
    robot_type: str
    # These two are for messages.
    noun: str
    count: str

    def __len__(self) -> int:
        return len(self.sides) * len(JOINTS)

    @staticmethod
    def name(side: str, joint: str) -> str:
        return f"{side}_{joint}" if side else joint

    @property
    def names(self) -> list[str]:
        return [self.name(side, joint) for side in self.sides for joint in JOINTS]

    @property
    def keys(self) -> list[str]:
        """As LeRobot names them in datasets, observations and actions."""
        return [f"{name}.pos" for name in self.names]

    @property
    def is_gripper(self) -> NDArray[np.bool_]:
        return _is_gripper(len(self))

    def split(self, pose: Pose) -> list[Pose]:
        """Each arm's part."""
        return np.split(pose, len(self.sides))


ONE_ARM = Joints(("",), "so_follower", "the arm", "six")
TWO_ARMS = Joints(("left", "right"), "bi_so_follower", "both arms", "twelve")


def joints_for(size: int) -> Joints:
    """The only ones that an action of this size could be. Its names must still confirm it."""
    return TWO_ARMS if size == len(TWO_ARMS) else ONE_ARM


def on_side(side: str, message: str) -> str:
    return f"{side.capitalize()} arm: {message}" if side else message


@dataclass(frozen=True)
class Scale:
    """Maps joint values to the encoders' steps, as LeRobot's driver does."""

    # Each joint's calibrated range, in steps.
    low: Pose
    high: Pose
    units: Units

    @classmethod
    def of(cls, calibration: Mapping[str, Mapping[str, int]], units: Units) -> "Scale":
        low, high = (np.array([calibration[j][end] for j in JOINTS], float) for end in ("range_min", "range_max"))
        return cls(low, high, units)

    @classmethod
    def joined(cls, arms: Sequence["Scale"]) -> "Scale":
        return cls(np.hstack([arm.low for arm in arms]), np.hstack([arm.high for arm in arms]), arms[0].units)

    @property
    def steps_per_unit(self) -> Pose:
        span = self.high - self.low
        return np.where(_is_gripper(len(span)), span / 100, span / 200 if self.units == "range" else STEPS_PER_DEGREE)

    @property
    def zero(self) -> Pose:
        return np.where(_is_gripper(len(self.low)), self.low, (self.low + self.high) / 2)

    @property
    def ends(self) -> tuple[Pose, Pose]:
        """Of each joint's range, in its units."""
        return self.from_steps(self.low), self.from_steps(self.high)

    def to_steps(self, pose: Pose) -> Pose:
        return self.zero + pose * self.steps_per_unit

    def from_steps(self, steps: Pose) -> Pose:
        return (steps - self.zero) / self.steps_per_unit


def places(names: Sequence[str], wanted: Sequence[str] = KEYS) -> NDArray[np.intp] | None:
    """Where each of `wanted` is among `names`, or None unless they are the same names in some order."""
    if sorted(names) != sorted(wanted) or len(set(names)) != len(names):
        return None
    return np.array([names.index(name) for name in wanted], np.intp)


def as_keys(names: Sequence[str]) -> list[str]:
    """Spelt as LeRobot does: "Shoulder pan" and "shoulder_pan" are both "shoulder_pan.pos"."""
    return [f"{'_'.join(str(name).lower().removesuffix('.pos').replace('-', ' ').split())}.pos" for name in names]


def stated_keys(stated: Sequence[str]) -> list[str]:
    """The joints as a user listed them, by LeRobot's names."""
    keys = as_keys(stated)
    joints = TWO_ARMS if any(key.startswith(TWO_ARMS.sides) for key in keys) else joints_for(len(keys))
    if places(keys, joints.keys) is None:
        raise TopawrError(
            f"`joints` lists {', '.join(map(str, stated)) or 'nothing'}, not each of the {joints.count} joints once.",
            f"List these in the order in which the recording's action has them: {', '.join(joints.names)}.",
        )
    return keys


def has_old_zero(names: Sequence[str], are_stated: bool = False) -> bool:
    """Recordings from before mid-2025 measure from another zero.

    They name one arm's joints main_*, and two arms' without `.pos`. So do other programs, which only the user can tell.
    """
    return any(name.startswith("main_") for name in names) or (set(names) == set(TWO_ARMS.names) and not are_stated)


def evident_units(states: NDArray) -> Units | None:
    """Degrees, if a measured body joint is ever beyond ±100. Nothing else can be told from the values."""
    return "degrees" if np.abs(states[:, ~_is_gripper(states.shape[1])]).max() > 100.5 else None


def may_be_radians(values: ArrayLike) -> bool:
    return bool(np.abs(np.asarray(values)).max() <= _MOST_RADIANS)


def look_like_radians(start_pose: Sequence[float], top_speed: Sequence[float], action_range: ArrayLike | None) -> bool:
    """In degrees, this would be an arm that starts with every joint at zero, and then hardly moves."""
    hardly_moves = max(top_speed) <= _MOST_RADIANS_A_SECOND if action_range is None else may_be_radians(action_range)
    return may_be_radians(start_pose) and hardly_moves


def _is_gripper(size: int) -> NDArray[np.bool_]:
    return np.arange(size) % len(JOINTS) == GRIPPER
