"""Spells out a next command for the same robot, with the flags that reached it this time."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from topawr.hardware.leader_check import VIRTUAL_SUFFIX
from topawr.trials.robots.robot import RobotOptions


@dataclass(frozen=True)
class Reach:
    # What followed --robot.
    robot: str
    options: RobotOptions

    @property
    def is_environment(self) -> bool:
        return self.robot.startswith("env:")

    @property
    def _leader_port(self) -> str:
        """A virtual one is beside its follower. Of a real one, only the user knows."""
        virtual = f"{self.options.port or Path(self.robot).with_suffix('')}{VIRTUAL_SUFFIX}"
        return virtual if Path(virtual).exists() else "LEADER_PORT"

    def command(self, name: str, *words: str, is_led: bool = False) -> str:
        """`is_led` if somebody is to hold the leader arm."""
        options = self.options
        flags = {"--port": options.port, "--recorded-with": options.recorded_with}
        if self.is_environment:
            flags["--success-reward"] = None if options.success_reward is None else str(options.success_reward)
        elif is_led and self.robot == "sim":
            words = (*words, "--scripted-operator")
        elif is_led:
            flags["--teleop-port"] = options.teleop_port or self._leader_port
        given = [f"{flag}={value}" for flag, value in flags.items() if value]
        cameras = [f"--camera={camera}={source}" for camera, source in options.cameras.items()]
        return shlex.join(["topawr", name, "--robot", self.robot, *words, *given, *cameras])
