"""`topawr doctor`: is the rig ready? Nothing is written to the servos, and nothing moves."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from topawr.commands.evaluate import load_judge, policy_paths, require_judge
from topawr.commands.offline import OfflineResult, doctor_offline
from topawr.commands.reach import Reach
from topawr.hardware.checkup import Check
from topawr.hardware.survey import Servo
from topawr.policies.entrants import Entrant, common_card, load_entrant
from topawr.support.errors import TopawrError
from topawr.support.gpus import gpu_fault
from topawr.support.result import Result
from topawr.trials.robots.arm.robot import ArmRobot
from topawr.trials.robots.robot import RobotOptions


@dataclass(frozen=True)
class DoctorResult(Result):
    ok: bool
    port: str | None
    findings: list[Check]
    servos: dict[str, Servo]
    # For when the rig is ready.
    next_command: str

    @property
    def exit_status(self) -> int:
        return 0 if self.ok else 2

    def summary(self) -> str:
        lines = []
        for finding in self.findings:
            mark = "FAIL" if not finding.ok else "WARN" if finding.remedy else "ok  "
            subject = f"{finding.side} {finding.subject}".strip()
            lines.append(f"{mark}  {subject}: {finding.message}")
            lines += [f"      {finding.remedy}"] if finding.remedy else []
        if self.ok:
            return "\n".join([*lines, "The rig is ready.", f"Next: {self.next_command}"])
        return "\n".join([*lines, "The rig is not ready.", "Next: correct each FAIL, and run the same command again"])


def doctor(
    robot: str | Path = "so100",
    *,
    port: str | Path | None = None,
    policy: str | Path | Sequence[str | Path] | None = None,
    cameras: Mapping[str, str] | None = None,
    units: str | None = None,
    recorded_with: str | Path | None = None,
    yes: bool = False,
    new_rest_pose: bool = False,
    dataset: str | None = None,
    judge: str | None = None,
    device: str | None = None,
    teleop_port: str | Path | None = None,
    offline: bool = False,
) -> DoctorResult | OfflineResult:
    """Check the bus, the calibration and the cameras, and with `policy` all else that `evaluate` checks.

    With `offline`, no robot is needed: it ranks the policies, or one run's checkpoints, on recorded frames.
    """
    paths = policy_paths(policy)
    if offline:
        return doctor_offline(paths, dataset, device)
    if judge and not paths:
        raise TopawrError("A judge can be checked only with a policy.", "Give --policy too.")
    options = RobotOptions(port, teleop_port, cameras or {}, units, recorded_with, yes)
    with ExitStack() as resources:
        arm = ArmRobot(str(robot), options, resources)
        require_judge(judge or arm.default_judge, arm)
        entrants = [load_entrant(path, dataset) for path in paths]
        preflight, checkup, judge_cameras = arm.preflight, arm.preflight.checkup, list[str]()
        preflight.check_arms(arm.operator.agrees, new_rest_pose)

        def joints() -> str:
            entrants[:] = arm.admit(entrants)
            common_card(entrants)
            return f"the policy moves the {arm.rig.joints.count} joints of {arm.rig.joints.noun}"

        def judging() -> str:
            if model := load_judge(str(judge), common_card(entrants), device):
                judge_cameras.extend(model.cameras)
            return str(judge)

        suits = bool(entrants) and checkup.attempt("joints", joints)
        if suits and judge:
            checkup.attempt("judge", judging)
        preflight.check_cameras(entrants, judge_cameras)
        if suits:
            preflight.check_policies(entrants, device)
    if fault := gpu_fault():  # the arm can still run from the CPU
        checkup.caution("gpu", fault.cause, fault.remedy)
    ok, next_command = all(f.ok for f in checkup.findings), _next_command(Reach(str(robot), options), entrants, judge)
    return DoctorResult(ok, checkup.port, checkup.findings, checkup.servos, next_command)


def _next_command(reach: Reach, entrants: Sequence[Entrant], judge: str | None) -> str:
    if not entrants:
        return reach.command("record", "--task", "WHAT THE ARM DOES", is_led=True)
    policies = [word for entrant in entrants for word in ("--policy", entrant.name)]
    return reach.command("eval", *policies, *(["--judge", judge] if judge else []))
