"""`topawr run`: a policy does its task again and again, with all the guards of `eval`. Nothing is judged or kept."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from topawr.commands.evaluate import latest_for
from topawr.commands.reach import Reach
from topawr.hardware.faults import Stop
from topawr.policies.entrants import load_entrant
from topawr.support.errors import TopawrError
from topawr.support.result import Result
from topawr.support.workspace import OUTPUTS
from topawr.trials.attempt import Attempt, roll
from topawr.trials.judge import NOBODY
from topawr.trials.plan import Conditions
from topawr.trials.robots.registry import open_robot, require_seconds
from topawr.trials.robots.robot import Lineup, Robot, RobotOptions
from topawr.trials.station import Station


@dataclass(frozen=True)
class RunResult(Result):
    policy: str
    robot: str
    simulated: bool
    # How often it ran until a key or the time limit ended it.
    runs: int
    # Why a guard or a fault stopped it, if one did.
    stopped: str | None
    next_command: str

    @property
    def exit_status(self) -> int:
        return 3 if self.stopped else 0

    def summary(self) -> str:
        times = "once" if self.runs == 1 else f"{self.runs} times"
        lines = [f"{self.policy} ran {times} on {self.robot}{' (simulated)' if self.simulated else ''}."]
        lines.append(self.stopped or "Nothing was judged. Trials count its successes.")
        return "\n".join([*lines, f"Next: {self.next_command}"])


def run(
    robot: str | Path,
    policy: str | Path | None = None,
    repeat: int | None = None,
    *,
    port: str | Path | None = None,
    time_limit: float | None = None,
    countdown: float | None = None,
    cues: str = "bell",
    yes: bool = False,
    cameras: Mapping[str, str] | None = None,
    units: str | None = None,
    recorded_with: str | Path | None = None,
    dataset: str | None = None,
    device: str | None = None,
) -> RunResult:
    """Run a policy `repeat` times. By default it runs until the operator quits, or once if there is no operator."""
    if repeat is not None and repeat < 1:
        raise TopawrError(f"--repeat {repeat} is out of range.", "Give 1 or more.")
    require_seconds("--time-limit", time_limit)
    options = RobotOptions(port, None, cameras or {}, units, recorded_with, yes, countdown, cues)
    with ExitStack() as resources:
        chosen = open_robot(robot, options, resources)
        (entrant,) = chosen.admit([load_entrant(Path(policy), dataset) if policy else latest_for(chosen)])
        card, seconds = entrant.card, time_limit or chosen.time_limit(entrant.card)
        conditions = Conditions(chosen.name, [entrant.name], NOBODY, [], seconds, seed=0)
        lineup = Lineup([entrant], card, conditions, OUTPUTS / "run", (), False, device)
        runs, stopped = _repeat(chosen, lineup, repeat)
    next_command = Reach(str(robot), options).command("run" if stopped else "eval", "--policy", entrant.name)
    return RunResult(entrant.name, chosen.name, chosen.simulated, runs, stopped, next_command)


def _repeat(robot: Robot, lineup: Lineup, repeat: int | None) -> tuple[int, str | None]:
    (driver,), station = robot.get_ready(lineup), robot.station(lineup)
    most = repeat or (math.inf if station.operator and station.operator.present else 1)
    runs = 0
    try:
        with station.switched_on():
            while runs < most and _starts(station, runs):
                roll([attempt := Attempt(station, runs, 0, lineup.ticks)], driver, lambda share: None)
                if not attempt.has_run:  # a simulation's guard
                    return runs, attempt.trial.cause
                runs += 1
    except Stop as stop:
        return runs, str(stop)
    return runs, None


def _starts(station: Station, position: int) -> bool:
    """False if the operator quits. That is no fault here, so the arm is parked as after the last run."""
    station.prepare(position)
    try:
        return station.starts(position, f"Run {position + 1}.", can_undo=False)
    except Stop as stop:
        if stop.is_wanted:
            return False
        raise
