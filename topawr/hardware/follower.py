"""Finds one follower arm: its port, its servos, their calibration and its rest pose. The bus is only read."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from topawr.data.so_arm import JOINTS, Pose
from topawr.hardware import port as ports
from topawr.hardware.calibration import Calibration, find_calibration, require_near_range
from topawr.hardware.profile import Rig
from topawr.hardware.survey import Servo, read_servos, servo_faults
from topawr.support.errors import TopawrError


@dataclass
class Follower:
    """Each step needs the one before it. It returns what it found in words, or raises its faults."""

    # Of this arm alone.
    rig: Rig
    # "left" or "right" for one of two arms.
    side: str = ""
    port: str | None = None
    servos: dict[str, Servo] = field(default_factory=dict)
    calibration: Calibration | None = None
    rest_pose: Pose | None = None

    def claim_port(self, resources: ExitStack) -> str:
        port = self.rig.port or (self._find_own_side() if self.side else self._find_port())
        resources.enter_context(ports.claimed(port))
        self.port = port
        return port

    def survey(self) -> str:
        assert self.port
        self.servos = read_servos(self.port)
        if faults := servo_faults(self.servos, self.rig.limits):
            raise ExceptionGroup("servos", faults)
        servos = self.servos.values()
        return (
            f"six STS3215, firmware {self.servos[JOINTS[0]].firmware}, {min(s.volts for s in servos)} V, "
            f"at most {max(s.celsius for s in servos)} °C" + ", holding" * any(s.torque for s in servos)
        )

    def match_calibration(self) -> str:
        calibration = find_calibration(self.rig, self.servos, self.side)
        require_near_range(calibration.scale(), self._positions)
        self.calibration = calibration
        return f"{calibration.path} matches the servos"

    def find_rest_pose(self, agrees: Callable[[str], bool], again: bool) -> str:
        assert self.calibration
        stated = None if self.rig.rest_pose is None else np.array(self.rig.rest_pose)
        self.rest_pose = stated if stated is not None or again else self.calibration.rest_pose()
        if self.rest_pose is not None:
            return "known"
        arm = f"{self.side} arm".strip()
        question = f"Fold the {arm} so that it lies still without power. Record this as its rest pose?"
        # An arm without torque that lies still has shown that it will not fall from there.
        if any(servo.torque for servo in self.servos.values()) or not agrees(question):
            raise TopawrError(
                "The arm's rest pose, where it is parked and released, is not recorded.",
                "Support the arm, switch its power off and on, and fold it. Then run `topawr doctor` with the same "
                "--robot, in a terminal or with --yes.",
            )
        self.survey()  # the operator may have just folded it
        self.rest_pose = self.calibration.scale().from_steps(self._positions)
        self.calibration.save_rest_pose(self.rest_pose)
        return "recorded from the present pose"

    @property
    def _positions(self) -> Pose:
        return np.array([self.servos[joint].position for joint in JOINTS], float)

    def _find_port(self) -> str:
        found = ports.board_ports()
        if not found:
            raise TopawrError(
                "No arm was found on USB.",
                "Plug it in, or give --port. Without an arm, `topawr sim serve --link arm` starts a virtual one.",
            )
        followers = found if len(found) == 1 else [port for port in found if self._is_on(port)]
        if len(followers) != 1:
            raise TopawrError(f"Cannot tell which of {', '.join(found)} is the follower.", "Give it with --port.")
        return followers[0]

    def _find_own_side(self) -> str:
        """Ports change their names with the order of plugging in. A calibration stays with its arm."""
        found = [port for port in ports.board_ports() if self._is_on(port)]
        if len(found) != 1:
            raise TopawrError(
                f"Cannot tell which port has the {self.side} arm: {len(found) or 'none'} of those on USB match "
                f"{self.rig.calibration or f'a calibration named {self.rig.id or f"NAME_{self.side}"}.json'}.",
                "Plug it in, or give both ports: --port LEFT,RIGHT. `lerobot-find-port` shows them.",
            )
        return found[0]

    def _is_on(self, port: str) -> bool:
        try:
            with ports.claimed(port):
                servos = read_servos(port)
            if not servos:
                return False
            calibration = find_calibration(self.rig, servos, self.side)
        except TopawrError:
            return False
        return not self.side or bool(self.rig.calibration) or calibration.side == self.side
