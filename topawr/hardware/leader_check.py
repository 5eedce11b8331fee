"""What is checked of a leader arm before its motors are switched on. The bus is only read."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from topawr.data.so_arm import JOINTS
from topawr.hardware.calibration import Calibration, leader_calibrations, read_either, require_near_range
from topawr.hardware.checkup import Checkup
from topawr.hardware.port import claimed
from topawr.hardware.survey import Servo, read_servos, servo_faults
from topawr.support.errors import TopawrError

# A virtual leader's port is its follower's, with this after it.
VIRTUAL_SUFFIX = "-leader"
_CALIBRATE = "lerobot-calibrate --teleop.type=so101_leader --teleop.port=PORT --teleop.id=NAME"


def check_leaders(checkup: Checkup, teleop_port: str | Path) -> dict[str, Calibration]:
    """Each leader's calibration, by its port. Faults go into the checkup's findings."""
    found: dict[str, Calibration] = {}
    taken = [Path(follower.port).resolve() for follower in checkup.followers if follower.port]

    def check(port: str, side: str) -> str:
        if Path(port).resolve() in taken:
            raise TopawrError(
                f"--teleop-port {port} is the port of another arm.",
                "Each arm has its own USB cable. `lerobot-find-port` shows the leader's.",
            )
        taken.append(Path(port).resolve())
        checkup.resources.enter_context(claimed(port))
        servos = read_servos(port)
        if faults := servo_faults(servos, checkup.rig.limits):
            raise ExceptionGroup("servos", faults)
        calibration = _calibration(port, servos, side)
        require_near_range(calibration.scale(), np.array([servos[joint].position for joint in JOINTS], float))
        found[port] = calibration
        return f"{port}, whose servos match {calibration.path}"

    rig, findings = checkup.rig, checkup.findings
    for port, side in zip(rig.for_each_arm(teleop_port, "--teleop-port"), rig.joints.sides, strict=True):
        before, name = len(findings), f"{side} leader arm".strip().capitalize()
        if not checkup.attempt("leader", partial(check, port, side)):
            findings[before:] = [replace(fault, message=f"{name}: {fault.message}") for fault in findings[before:]]
    return found


def _calibration(port: str, servos: dict[str, Servo], side: str) -> Calibration:
    beside = Path(f"{port}.json")
    is_virtual = port.endswith(VIRTUAL_SUFFIX) and beside.is_file()
    candidates = [read_either(beside)] if is_virtual else leader_calibrations()
    matching = [calibration for calibration in candidates if not calibration.differences(servos)]
    if not matching:
        raise TopawrError(
            f"The servos on {port} match no leader's calibration.",
            f"Check that this is the leader's port. If it is, run `{_CALIBRATE}`.",
        )
    if side and all(calibration.side not in ("", side) for calibration in matching):
        raise TopawrError(f"The servos on {port} match {matching[0].path}.", "Write --teleop-port LEFT,RIGHT.")
    return matching[0]
