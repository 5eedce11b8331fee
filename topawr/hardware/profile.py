"""A rig profile: a file in `hardware/` that says how to reach one arm or two, and the cameras."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from topawr.data.dataset import SIMULATED_ROBOT
from topawr.data.so_arm import JOINTS, LEROBOT_UNITS, ONE_ARM, TWO_ARMS, Joints
from topawr.hardware.guard import Limits
from topawr.support import config
from topawr.support.console import note
from topawr.support.errors import TopawrError, unknown_choice

ARMS = ("so100", "so101", TWO_ARMS.robot_type)


@dataclass
class Side:
    """What each of two arms has for itself. A single arm has these keys at the top of its profile."""

    port: str | None = None
    calibration: str | None = None
    rest_pose: list[float] | None = None


@dataclass
class Rig:
    # so100, so101, or bi_so_follower for two arms.
    type: str = "so100"
    # Default: found by itself, if one follower is plugged in.
    port: str | None = None
    # The --robot.id that you gave lerobot-calibrate. Default: the calibration that matches the servos.
    id: str | None = None
    # Or that file's path, counted from the profile.
    calibration: str | None = None
    # The units in which this arm records: degrees, or range for -100 to 100.
    units: str = "degrees"
    # By name: LeRobot's camera settings. The size and the rate default to the policy's.
    cameras: dict[str, Any] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    # In degrees. A real arm's is recorded by `topawr doctor` instead.
    rest_pose: list[float] | None = None
    # Only a virtual arm has one: the address at which its scene is reset and judged.
    scene: str | None = None
    left: Side = field(default_factory=Side)
    right: Side = field(default_factory=Side)

    def __post_init__(self) -> None:
        if self.type not in ARMS:
            raise unknown_choice("arm type", self.type, ARMS)
        if self.units not in LEROBOT_UNITS:
            raise unknown_choice("units", self.units, LEROBOT_UNITS)
        for side in (self._side, self.left, self.right):
            if side.rest_pose is not None and len(side.rest_pose) != len(JOINTS):
                raise TopawrError("rest_pose needs one value for each of six joints.", "Correct or remove it.")
        if self.joints == ONE_ARM and not self.left == self.right == Side():
            raise TopawrError(
                f"The rig profile has `left` or `right`, but its type is {self.type}, which is one arm.",
                f"For two arms, begin it with `base: {TWO_ARMS.robot_type}`.",
            )
        if self.left.port and self.right.port and Path(self.left.port).resolve() == Path(self.right.port).resolve():
            raise TopawrError(f"Both arms have the port {self.left.port}.", "`lerobot-find-port` shows each arm's own.")
        if self.joints == TWO_ARMS and (keys := [key for key, value in vars(self._side).items() if value]):
            raise TopawrError(
                f"The rig profile has one {keys[0]} for two arms.", "Give each its own, under `left:` and `right:`."
            )

    @property
    def joints(self) -> Joints:
        return TWO_ARMS if self.type == TWO_ARMS.robot_type else ONE_ARM

    @property
    def robot_type(self) -> str:
        """For a recording."""
        return SIMULATED_ROBOT if self.scene else self.joints.robot_type

    def of_side(self, side: str) -> "Rig":
        """One of `joints.sides`, as if it were the only arm."""
        if not side:
            return self
        name = self.id and f"{self.id}_{side}"
        return replace(self, type=ARMS[0], id=name, left=Side(), right=Side(), **vars(getattr(self, side)))

    def for_each_arm(self, given: str | Path, flag: str) -> list[str]:
        """A flag takes the values of two arms with a comma between them."""
        if self.joints == ONE_ARM:
            return [str(given)]
        values = [os.path.expanduser(value.strip()) for value in str(given).split(",")]  # noqa: PTH111 - COM3 is no path
        if len(values) != len(self.joints.sides) or not all(values):
            raise TopawrError(f"Two arms need two values of {flag}, not '{given}'.", f"Write {flag} LEFT,RIGHT.")
        return values

    @property
    def _side(self) -> Side:
        return Side(self.port, self.calibration, self.rest_pose)


def load_rig(robot: str | Path, port: str | Path | None) -> Rig:
    """A virtual arm's port has its own profile beside it, which stands in for a shipped one."""
    rig = _read(robot)
    if not port:
        return rig
    ports = rig.for_each_arm(port, "--port")
    besides = [Path(f"{device}.yaml") for device in ports]
    if str(robot) in ARMS and all(beside.is_file() for beside in besides):
        note(f"Using the rig profile {' and '.join(map(str, besides))}")
        rig = _read(besides[0]) if rig.joints == ONE_ARM else _paired(*map(_read, besides))
    if rig.joints == ONE_ARM:
        return replace(rig, port=ports[0])
    left, right = rig.for_each_arm(port, "--port")
    return replace(rig, left=replace(rig.left, port=left), right=replace(rig.right, port=right))


def _read(robot: str | Path) -> Rig:
    return config.load(Rig, "hardware", config.find("hardware", robot))


def _paired(left: Rig, right: Rig) -> Rig:
    """As in LeRobot, each arm's cameras get its side in front of their names."""
    arms = dict(zip(TWO_ARMS.sides, (left, right), strict=True))
    cameras = {Joints.name(side, name): camera for side, arm in arms.items() for name, camera in arm.cameras.items()}
    return replace(left, type=TWO_ARMS.robot_type, cameras=cameras, left=left._side, right=right._side, **vars(Side()))
