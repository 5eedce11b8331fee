"""Where a trial's goals come from: a policy that the world waits for, or one that has to keep up with it."""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Protocol

from topawr.data.demos import Observation
from topawr.data.so_arm import Pose
from topawr.trials.station import Station, while_watching

if TYPE_CHECKING:  # they import torch
    from topawr.policies.pilot import Pilot
    from topawr.policies.planner import Planner


class Driver(Protocol):
    """One policy in one or more trials at once. Each trial is known by its starting position."""

    @property
    def is_replanning(self) -> bool:
        """Whether the robot waits on purpose for its first goal after a take-over."""

    def start(self, stations: Mapping[int, Station]) -> None:
        """Forget all earlier trials."""

    def looks(self, position: int) -> bool:
        """Whether it needs this tick's observation."""

    def goals(self, seen: Mapping[int, Observation | None]) -> dict[int, Pose | None]:
        """One tick of these trials. A goal is None if it is not ready in time."""

    def forget(self, position: int) -> None:
        """Drop what was planned, since a person has taken over."""


class Batched:
    """For simulations. One pass of the policy serves all the trials that have played their chunk."""

    is_replanning = False

    def __init__(self, planner: "Planner", task: str) -> None:
        self._planner = planner
        self._task = task
        self._seen: dict[int, deque[Observation]] = defaultdict(partial(deque, maxlen=planner.history))
        self._goals: dict[int, deque[Pose]] = defaultdict(deque)

    def start(self, stations: Mapping[int, Station]) -> None:
        self._planner.reset(min(stations))
        self._seen.clear()
        self._goals.clear()

    def looks(self, position: int) -> bool:
        """Drawing takes most of a tick, so it looks only just before it plans."""
        return len(self._goals[position]) < self._planner.history

    def goals(self, seen: Mapping[int, Observation | None]) -> dict[int, Pose | None]:
        for position, observation in seen.items():
            if observation is not None:
                history = self._seen[position]
                history.extend([observation] * (1 if history else self._planner.history))
        if waiting := {position: self._seen[position] for position in seen if not self._goals[position]}:
            for position, chunk in self._planner.plan(waiting, self._task).items():
                self._goals[position].extend(chunk)
        return {position: self._goals[position].popleft() for position in seen}

    def forget(self, position: int) -> None:
        self._seen[position].clear()
        self._goals[position].clear()


class RealTime:
    """For one robot whose clock runs on while the policy plans."""

    def __init__(self, pilot: "Pilot") -> None:
        self._pilot = pilot

    @property
    def is_replanning(self) -> bool:
        return self._pilot.replanning

    def start(self, stations: Mapping[int, Station]) -> None:
        ((position, station),) = stations.items()
        while_watching(station, partial(self._pilot.start, station.observe(), seed=position)).result()

    def looks(self, position: int) -> bool:
        return True

    def goals(self, seen: Mapping[int, Observation | None]) -> dict[int, Pose | None]:
        return {position: self._pilot.next_goal(observation) for position, observation in seen.items() if observation}

    def forget(self, position: int) -> None:
        self._pilot.replan()
