"""Every kind of robot. A new one is a file with a `Robot`, and a line in `_KINDS`."""

import math
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name

from topawr.support.errors import TopawrError
from topawr.trials.operator.cues import require_cues
from topawr.trials.robots.robot import Robot, RobotOptions

# By what follows --robot. A name that ends with a colon has more after it. Only the one in use is imported.
_KINDS = {
    "sim": "topawr.trials.robots.simulator:Simulator",
    "env:": "topawr.trials.robots.environment:Environment",
}
# Anything else is a rig profile.
_ARM = "topawr.trials.robots.arm.robot:ArmRobot"

_LONGEST_S = 3600


def open_robot(name: str | Path, options: RobotOptions, resources: ExitStack) -> Robot:
    word, colon, _ = str(name).partition(":")
    robot = resolve_name(_KINDS.get(word + colon, _ARM))
    _require_options(word + colon, robot.has_operator, options)
    return robot(str(name), options, resources)


def require_seconds(flag: str, seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds <= _LONGEST_S:
        raise TopawrError(f"{flag} {seconds:g} is out of range.", f"Give seconds, above 0 and up to {_LONGEST_S}.")


def _require_options(kind: str, has_operator: bool, options: RobotOptions) -> None:
    if options.success_reward is not None and not (kind == "env:" and math.isfinite(options.success_reward)):
        cause = "--success-reward takes a number, and is only for --robot env:NAME."
        raise TopawrError(cause, "Correct it, or leave it out.")
    if options.scripted_operator and kind != "sim":
        raise TopawrError("The scripted operator works only with --robot sim.", "Leave it out.")
    for flag, value in (("--teleop-port", options.teleop_port), ("--countdown", options.countdown)):
        if value is not None and not has_operator:
            raise TopawrError(f"{flag} is for an arm, real or virtual.", "Leave it out, or give --robot so101.")
    if options.teleop_port is not None and not str(options.teleop_port).strip():
        raise TopawrError("--teleop-port is empty.", "`lerobot-find-port` shows the leader arm's port.")
    require_seconds("--countdown", options.countdown)
    require_cues(options.cues)
