"""All that a trial needs of an arm, the simulator or an environment."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Protocol

from topawr.data.demos import Observation
from topawr.data.so_arm import Pose
from topawr.trials.operator.operator import Operator
from topawr.trials.trials import Ruling

_WATCH_INTERVAL_S = 0.02


class Tick(NamedTuple):
    # The goal that the robot got, and whether its limits held that back.
    sent: Pose
    clamped: bool = False
    # How many more ticks passed meanwhile, because the computer was too slow.
    missed: int = 0


class Station(Protocol):
    """Poses are in the policy's own units, and list the joints in its own order.

    A simulation inherits from this class, and writes the first five methods. The others are for real time.
    """

    # For a recording: LeRobot's name for the robot, and the names of the numbers in the action and in each input.
    robot_type: str
    names: dict[str, list[str]]
    # False for a world that waits for the policy. Many of those run at once, and a `Stop` ends only its own trial.
    real_time: bool = False
    operator: Operator | None = None
    # Whether the next tick follows a person, and not the policy.
    intervening: bool = False

    def prepare(self, position: int) -> None:
        """Return when the robot is at its start and the scene is set for this starting position."""

    def observe(self) -> Observation:
        """In a simulation a tick may pass without it, and that changes nothing in the trial."""

    def act(self, goal: Pose | None) -> Tick:
        """Spend one tick on the policy's goal. None keeps the last one."""

    def over(self) -> bool:
        """Whether the last tick ended the trial."""

    def judge(self) -> Ruling | None:
        """End the trial and get its outcome. None asks for a redo."""

    def switched_on(self) -> AbstractContextManager[None]:
        """Surrounds all trials. However they end, it leaves the robot safe."""
        return nullcontext()

    def starts(self, position: int, title: str, can_undo: bool) -> bool:
        """Wait for the operator. False if they want to undo the last verdict first."""
        return True

    def begin(self) -> None:
        """Start the trial's clock."""
        return

    def watch(self) -> object:
        """Called again and again between trials. It raises `Stop` if the robot has to stop."""
        return None


class Watched(Protocol):
    def watch(self) -> object: ...


def while_watching[T](station: Watched, work: Callable[[], T], most_seconds: float = math.inf) -> Future[T]:
    """Do something slow while the robot's alarms, and Ctrl-C, are still answered."""
    worker, deadline = ThreadPoolExecutor(max_workers=1), time.perf_counter() + most_seconds
    result = worker.submit(work)
    worker.shutdown(wait=False)
    while not wait([result], _WATCH_INTERVAL_S).done and time.perf_counter() < deadline:
        station.watch()
    return result
