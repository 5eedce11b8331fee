"""The checks before an arm moves. `doctor` and `eval` both make them, so that neither passes what the other refuses."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from topawr.hardware.calibration import Calibration, moved_stops, moved_zero
from topawr.hardware.checkup import Check, Checkup
from topawr.hardware.leader_check import VIRTUAL_SUFFIX, check_leaders
from topawr.policies.card import Card
from topawr.policies.entrants import Entrant, wanted_cameras
from topawr.support.errors import TopawrError
from topawr.trials.operator.operator import Operator
from topawr.trials.robots.robot import RobotOptions
from topawr.trials.robots.units import Conversion, conversion, recorded_calibrations, scale_of, wrist_warning

if TYPE_CHECKING:
    from topawr.policies.pilot import Pilot
    from topawr.trials.robots.arm.takeover import Leaders


@dataclass
class Preflight:
    """Its findings are in `checkup`. If all are fine, the rest is ready to drive the arm."""

    checkup: Checkup
    options: RobotOptions
    operator: Operator
    # Each leader's calibration, by its port.
    leaders: dict[str, Calibration] = field(default_factory=dict)
    units: Conversion | None = None
    pilots: list["Pilot"] = field(default_factory=list)

    @property
    def has_scripted_leader(self) -> bool:
        """A virtual arm's own leader is in the hand of a script. Any other leader is in a person's."""
        virtual = Path(f"{self.checkup.port}{VIRTUAL_SUFFIX}").resolve()
        return bool(self.checkup.rig.scene) and [Path(port).resolve() for port in self.leaders] == [virtual]

    def check_arms(self, agrees: Callable[[str], bool], new_rest_pose: bool = False) -> None:
        self.checkup.check_arms(agrees, new_rest_pose)
        if self.options.teleop_port:
            self.leaders = check_leaders(self.checkup, self.options.teleop_port)

    def open_leaders(self, fps: float) -> "Leaders":
        """They are not connected yet."""
        from topawr.hardware.leader import Leader  # LeRobot takes seconds to import
        from topawr.trials.robots.arm.takeover import Leaders

        rig = self.checkup.rig
        sides = zip(self.leaders.items(), rig.joints.sides, strict=False)
        return Leaders([Leader(*found, rig.limits, fps, side) for found, side in sides])

    def check_cameras(self, entrants: Sequence[Entrant], judge_cameras: Sequence[str]) -> None:
        mapping = self.options.cameras
        wanted = wanted_cameras(entrants) if entrants else dict.fromkeys([*self.checkup.rig.cameras, *mapping])
        wanted |= {key: None for key in judge_cameras if key not in wanted}
        if not wanted:
            message = "none was checked; --policy or the rig profile names them"
            self.checkup.findings.append(Check("camera", True, message))
            return
        from topawr.trials.robots.arm.camera_check import CameraCheck  # LeRobot takes seconds to import

        views = {key: view for entrant in reversed(entrants) for key, view in entrant.card.views.items()}
        CameraCheck(self.checkup, self.operator, wanted, views, entrants[0].card.fps if entrants else None).run(mapping)

    def check_policies(self, entrants: Sequence[Entrant], device: str | None) -> None:
        for entrant in entrants:
            self.checkup.attempt("policy", partial(self._try_out, entrant, device))

    def _try_out(self, entrant: Entrant, device: str | None) -> str:
        from topawr.policies.pilot import Pilot
        from topawr.policies.planner import Checkpoint
        from topawr.support.devices import choose_device
        from topawr.trials.robots.arm.rehearsal import first_observation, rehearse

        checkup, card = self.checkup, entrant.card
        policy = Checkpoint(entrant.folder, choose_device(device))
        if not checkup.calibrations:
            return f"{entrant.name} loads; the rest can be checked once the calibration is found"
        units = conversion(card, checkup.rig, checkup.calibrations, self.options.recorded_with)
        self.units = self.units or units  # the first policy's start pose is that of all
        if not units.is_like(self.units):
            cause = f"{entrant.name} was recorded with another calibration than the first policy."
            raise TopawrError(cause, "Evaluate them one at a time.")
        margin = checkup.rig.limits.rehearsal_margin
        if doubt := rehearse(entrant, policy, units, scale_of(checkup.calibrations), margin):
            checkup.caution("policy", doubt, "It may need more training. Keep a hand near the power switch.")
        self.pilots.append(pilot := Pilot(policy, card.task, 1 / card.fps))
        if not pilot.warm_up(first_observation(entrant)):
            checkup.caution(
                "policy",
                f"{entrant.name} takes {1000 * pilot.seconds:.0f} ms to plan. That is too slow for {card.fps:g} Hz, so "
                "the arm will pause between its chunks.",
                f"Train with chunks of at least {math.ceil(3 * pilot.seconds * card.fps)} actions "
                "(policy.chunk_size, or policy.horizon for diffusion).",
            )
        self._caution_about_recording(card, units)
        speed = f"plans in {1000 * pilot.seconds:.0f} ms" + (", while the last chunk plays" if pilot.is_slow else "")
        return f"{entrant.name}, joints in {card.units}, stays within the demonstrated range, and {speed}"

    def _caution_about_recording(self, card: Card, units: Conversion) -> None:
        caution = partial(self.checkup.caution, "policy")
        if card.simulated and not self.checkup.rig.scene:
            caution(f"{card.repo_id} was recorded in the simulator.", "Its policy knows nothing of a real arm's room.")
        if (moved := np.abs(units.state.zero)).max() >= 1:
            joint = card.joints.names[int(moved.argmax())]
            message = (
                f"This arm has a new calibration, which moved {joint} by {moved.max():.0f}. topawr allows for that."
            )
            self.checkup.findings.append(Check("calibration", True, message))
        earlier = recorded_calibrations(card, self.checkup.rig, self.options.recorded_with)
        for then, now in zip(earlier, self.checkup.calibrations, strict=False):
            if moved_zero(then, now) is None:
                remedy = "The middle of each joint's range is taken to be the same pose. Expect it to be a little off."
                caution(f"{card.repo_id} was recorded on another arm.", remedy)
            elif joints := moved_stops(then, now):
                remedy = "If you have mounted that servo anew, the policy will miss: record again. If not, go on."
                caution(f"{joints[0]} stops at other angles than when {card.repo_id} was recorded.", remedy)
        if wrist := wrist_warning(card):
            caution(*wrist)
        if not card.lowest_poses and not card.simulated:
            caution(
                f"{card.repo_id} is not here to tell how high the table is, so the arm is taken to stand on it.",
                "Give the demonstrations once, with --dataset.",
            )
        if card.units == "radians" or card.stated_joints or sorted(card.joint_names) != sorted(card.joints.keys):
            start = zip(card.joints.names, units.state.to_degrees(card.start_pose), strict=True)
            caution(
                f"{card.repo_id} was recorded by another program, which may count from another zero or the other way "
                f"round. The arm will first move to {', '.join(f'{joint} {value:.0f}' for joint, value in start)}.",
                "If that is not the pose in which the demonstrations begin, quit before the first trial.",
            )
