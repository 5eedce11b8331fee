"""Everything that is checked before an arm moves. The bus is only read."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from topawr.data.so_arm import Pose, on_side
from topawr.hardware.calibration import Calibration
from topawr.hardware.follower import Follower
from topawr.hardware.profile import Rig
from topawr.hardware.survey import Servo
from topawr.support.errors import TopawrError

if TYPE_CHECKING:
    from lerobot.cameras import Camera

_NAMED_FAULTS = 6


@dataclass(frozen=True)
class Check:
    subject: str
    ok: bool
    message: str
    # On a check that is ok, it makes it a warning.
    remedy: str = ""
    # "left" or "right", where it concerns one of two arms.
    side: str = ""


@dataclass
class Checkup:
    """The findings, and what is needed to drive the arm if all of them are fine."""

    rig: Rig
    # Holds the port's lock and the open cameras.
    resources: ExitStack
    findings: list[Check] = field(default_factory=list)
    followers: list[Follower] = field(default_factory=list)
    cameras: dict[str, "Camera"] = field(default_factory=dict)

    @property
    def port(self) -> str | None:
        """As --port takes it."""
        return ",".join(arm.port for arm in self.followers if arm.port) or None

    @property
    def servos(self) -> dict[str, Servo]:
        name = self.rig.joints.name
        return {name(arm.side, joint): servo for arm in self.followers for joint, servo in arm.servos.items()}

    @property
    def calibrations(self) -> list[Calibration]:
        """One for each arm, or none."""
        found = [arm.calibration for arm in self.followers if arm.calibration]
        return found if len(found) == len(self.followers) else []

    @property
    def rest_pose(self) -> Pose | None:
        found = [arm.rest_pose for arm in self.followers if arm.rest_pose is not None]
        return np.concatenate(found) if len(found) == len(self.rig.joints.sides) else None

    def check_arms(self, agrees: Callable[[str], bool], new_rest_pose: bool = False) -> None:
        """`agrees` asks the operator a question."""
        for side in self.rig.joints.sides:
            self.followers.append(follower := Follower(self.rig.of_side(side), side))
            steps: dict[str, Callable[[], str]] = {
                "port": partial(follower.claim_port, self.resources),
                "servos": follower.survey,
                "calibration": follower.match_calibration,
                "rest pose": partial(follower.find_rest_pose, agrees, new_rest_pose),
            }
            for subject, step in steps.items():
                if not self.attempt(subject, step, side):
                    break

    def caution(self, subject: str, message: str, remedy: str) -> None:
        """Record what the user should know, but need not mend."""
        self.findings.append(Check(subject, True, message, remedy))

    def attempt(self, subject: str, check: Callable[[], str], side: str = "") -> bool:
        """Record what `check` returns, or the faults that it raises."""
        before = len(self.findings)
        try:
            self.findings.append(Check(subject, True, check(), side=side))
        except* TopawrError as group:
            faults = [fault for fault in group.exceptions if isinstance(fault, TopawrError)]
            self.findings += [Check(subject, False, fault.cause, fault.remedy, side) for fault in faults]
        return all(finding.ok for finding in self.findings[before:])

    def require_fine(self) -> None:
        if faults := [finding for finding in self.findings if not finding.ok]:
            more = "".join(f"\n{on_side(x.side, x.message)} {x.remedy}" for x in faults[1:_NAMED_FAULTS])
            if len(faults) > _NAMED_FAULTS:
                more += f"\n`topawr doctor` lists all {len(faults)} faults."
            raise TopawrError(on_side(faults[0].side, faults[0].message), faults[0].remedy + more)
