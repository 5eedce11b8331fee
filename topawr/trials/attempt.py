"""The ticks of a trial. It knows nothing of plans or logs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from topawr.data.demos import Observation
from topawr.data.so_arm import Pose
from topawr.hardware.faults import Stop
from topawr.trials.drivers import Driver
from topawr.trials.station import Station
from topawr.trials.trials import REDO, Ruling, Trial

_UNFINISHED = "The program failed, or was interrupted."


class Moment(NamedTuple):
    """One tick, for a recording or a judge."""

    # Counts the missed ones too.
    tick: int
    observation: Observation
    action: Pose
    intervening: bool

    def missed_since(self, before: "Moment") -> Iterator["Moment"]:
        """The ticks in between. Without them, a slow computer's recording would teach a faster arm."""
        for tick in range(before.tick + 1, self.tick):
            share = (tick - before.tick) / (self.tick - before.tick)
            seen = {
                key: x if x.ndim == 3 else x + share * (self.observation[key] - x)  # a picture is repeated
                for key, x in before.observation.items()
            }
            yield Moment(tick, seen, before.action + share * (self.action - before.action), before.intervening)


class Attempt:
    """A trial from its first tick until it is in the log."""

    def __init__(self, station: Station, position: int, policy: int, limit: int) -> None:
        """`limit` counts the policy's ticks, so time never runs out in the middle of a take-over."""
        self.station = station
        self.position = position
        # Gets each tick. Without one, nothing is observed that the policy does not need.
        self.spectator: Callable[[Moment], None] | None = None
        self.observation: Observation | None = None
        # Whether it ran to its end, and whether that came before the time limit.
        self.has_run = self.ended_early = False
        # The station's, once it has run.
        self.ruling: Ruling | None = None
        self.trial = Trial(position, policy, "repeat", cause=_UNFINISHED)
        self._limit = limit
        # By the names of `Trial`'s fields.
        self._counts: Counter[str] = Counter()
        self._elapsed = self._used = 0

    @property
    def is_open(self) -> bool:
        """Until it is judged or cut short."""
        return self.trial.cause == _UNFINISHED

    @property
    def is_running(self) -> bool:
        return self.is_open and not self.has_run

    @property
    def share_done(self) -> float:
        return self._used / self._limit if self.is_running else 1.0

    def look(self, driver: Driver) -> None:
        self.observation = self.station.observe() if self.spectator or driver.looks(self.position) else None

    def act(self, goal: Pose | None, driver: Driver) -> None:
        station, helped = self.station, self.station.intervening
        sent, clamped, missed = station.act(goal)
        if self.spectator and self.observation:
            self.spectator(Moment(self._elapsed, self.observation, sent, helped))
        moved = helped or goal is not None
        self._counts["ticks"] += moved
        self._counts["missed_ticks"] += missed + (not moved and not driver.is_replanning)
        self._counts["clamped_ticks"] += clamped
        self._counts["intervention_ticks"] += helped
        self._elapsed += 1 + missed
        self._used += 0 if helped else 1 + missed
        if station.over():
            self.has_run = self.ended_early = True
        elif not station.intervening:
            self.has_run = self._used >= self._limit
        elif not helped:
            self._counts["interventions"] += 1
            driver.forget(self.position)

    def cut_short(self, stop: Stop) -> None:
        # Once the trial has run, whatever strains the arm is not the policy.
        is_failure = stop.by_policy and not self.has_run
        self.trial = replace(self.trial, outcome="failure" if is_failure else "repeat", cause=stop.cause)

    def result(self, fps: float) -> Trial:
        trial = replace(self.trial, seconds=round(self._elapsed / fps, 3), **self._counts)  # type: ignore[arg-type]
        # The policy has needed help already. A repeat would give it a second chance that other failures lack.
        if trial.interventions and trial.cause not in (None, REDO):
            return replace(trial, outcome="failure")
        return trial


def roll(attempts: Sequence[Attempt], driver: Driver, advance: Callable[[float], None]) -> None:
    """Run one policy's trials side by side, until each has ended. `advance` counts trials."""
    driver.start({attempt.position: attempt.station for attempt in attempts})
    for attempt in attempts:
        attempt.station.begin()
    done = 0.0
    while running := [attempt for attempt in attempts if attempt.is_running]:
        _tick(running, driver)
        before, done = done, sum(attempt.share_done for attempt in attempts)
        advance(done - before)
    for attempt in attempts:
        if attempt.has_run:
            attempt.ruling = attempt.station.judge()


def _tick(attempts: Sequence[Attempt], driver: Driver) -> None:
    for attempt in attempts:
        attempt.look(driver)
    unaided = [attempt for attempt in attempts if not attempt.station.intervening]
    goals = driver.goals({attempt.position: attempt.observation for attempt in unaided})
    for attempt in attempts:
        try:
            attempt.act(goals.get(attempt.position), driver)
        except Stop as stop:
            if attempt.station.real_time:
                raise
            attempt.cut_short(stop)
