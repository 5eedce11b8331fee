"""Runs a plan's remaining trials in simulation, many at once, so that one pass of the policy serves them all."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from topawr.data.demos import Observation
from topawr.data.so_arm import Pose
from topawr.hardware.faults import Stop
from topawr.policies.planner import Planner
from topawr.trials.judge import MODELS, Judge
from topawr.trials.plan import Log
from topawr.trials.rollouts import Rollouts
from topawr.trials.stations.station import Station
from topawr.trials.trials import Trial
from topawr.trials.verdict import is_settled

# For the frames of one batch, which wait in memory for the recorder or the judge.
_FRAME_BYTES = 0.5e9


@dataclass
class _Attempt:
    """A trial that is under way, or waits for its turn in the log."""

    trial: Trial
    seen: deque[Observation]
    goals: deque[Pose] = field(default_factory=deque)
    # Each tick's observation and action, if they are to be recorded or judged.
    frames: list[tuple[Observation, Pose]] = field(default_factory=list)
    # For each tick, whether the operator had taken over.
    intervening: list[bool] = field(default_factory=list)
    clamped_ticks: int = 0

    @property
    def waits(self) -> bool:
        """For the policy's next chunk."""
        return not (self.goals or any(self.intervening[-1:]))


@dataclass
class Batches:
    log: Log
    # The first station, and how to make one more like it.
    stations: list[Station]
    new_station: Callable[[], Station]
    batch_size: int
    # Each policy, and the task that it is told.
    planners: Sequence[tuple[Planner, str]]
    fps: float
    rollouts: Rollouts | None
    judge: Judge | None

    def run(self, advance: Callable[[float], None]) -> None:
        """The log gets the trials in the planned order, as if they had run one by one."""
        size = self._fitting_size()
        while (remaining := self.log.remaining()) and not is_settled(self.log):
            positions = set(list(dict.fromkeys(position for position, _ in remaining))[:size])
            slots = [slot for slot in remaining if slot[0] in positions]
            attempts = {}
            for policy in sorted({policy for _, policy in slots}):
                for attempt in self._roll(policy, [position for position, who in slots if who == policy], advance):
                    attempts[attempt.trial.position, policy] = attempt
            for slot in slots:
                if not is_settled(self.log):
                    self._finish(attempts.pop(slot))

    @property
    def _keeps_frames(self) -> bool:
        return bool(self.rollouts or self.judge)

    def _fitting_size(self) -> int:
        # A sequential plan may have its verdict at any position, and the rest of that batch is wasted.
        most = min(self.batch_size, 10) if self.log.plan.sequential else self.batch_size
        if not self._keeps_frames:
            return most
        self.stations[0].prepare(0, "")
        tick_bytes = sum(x.nbytes for x in self.stations[0].observe().values()) * len(self.planners)
        return max(1, min(most, int(_FRAME_BYTES / tick_bytes / ticks_allowed(self.log, self.fps))))

    def _roll(self, policy: int, positions: list[int], advance: Callable[[float], None]) -> list[_Attempt]:
        planner, task = self.planners[policy]
        self.stations += [self.new_station() for _ in positions[len(self.stations) :]]
        stations = dict(zip(positions, self.stations, strict=False))
        attempts = {n: _Attempt(Trial(n, policy, "failure"), deque(maxlen=planner.history)) for n in positions}
        for position, station in stations.items():
            station.prepare(position, "")
        planner.reset(positions[0])
        running, limit = dict(attempts), ticks_allowed(self.log, self.fps)
        for tick in range(limit):
            for position, attempt in running.items():
                # Drawing takes most of a tick, and the policy looks only just before it plans.
                if self._keeps_frames or len(attempt.goals) < planner.history:
                    attempt.seen.extend([stations[position].observe()] * (1 if tick else planner.history))
            if waiting := {position: attempt.seen for position, attempt in running.items() if attempt.waits}:
                for position, chunk in planner.plan(waiting, task).items():
                    running[position].goals.extend(chunk)
            before = len(running)
            running = {n: each for n, each in running.items() if self._step(each, stations[n], tick + 1 == limit)}
            advance((len(running) + (before - len(running)) * (limit - tick)) / limit)
            if not running:
                break
        return list(attempts.values())

    def _step(self, attempt: _Attempt, station: Station, is_last: bool) -> bool:
        """Returns whether the trial goes on."""
        try:
            sent, clamped, _ = station.act(attempt.goals.popleft() if attempt.goals else None)
        except Stop as stop:  # only a policy can stop a simulation
            attempt.trial = replace(attempt.trial, cause=stop.cause)
            return False
        attempt.intervening.append(station.intervening)
        if station.intervening:
            attempt.goals.clear()
        attempt.clamped_ticks += clamped
        if self._keeps_frames:
            attempt.frames.append((attempt.seen[-1], sent))
        if not (is_last or station.over()):
            return True
        outcome = station.judge()
        assert outcome  # only a person asks for a redo
        attempt.trial = attempt.trial.judged(outcome.success, outcome.stage, outcome.best_reward)
        return False

    def _finish(self, attempt: _Attempt) -> None:
        ticks, helped = len(attempt.intervening), attempt.intervening
        trial = replace(
            attempt.trial,
            seconds=round(ticks / self.fps, 3),
            ticks=ticks,
            clamped_ticks=attempt.clamped_ticks,
            interventions=sum(taken for taken, _ in groupby(helped)),
            intervention_ticks=sum(helped),
        )
        if self.judge and trial.cause is None:
            for tick, (observation, _) in enumerate(attempt.frames):
                self.judge.watch(tick, observation)
            opinion = self.judge.opinion()
            trial = trial.judged(opinion) if self.log.plan.conditions.judge in MODELS else trial
            trial = replace(trial, vlm_success=opinion)
        if self.rollouts:
            for (observation, action), intervening in zip(attempt.frames, helped, strict=True):
                self.rollouts.add(observation, action, intervening)
            credit = trial.credit(self.log.plan.conditions.rubric)
            trial = replace(trial, episode=self.rollouts.keep(trial.outcome == "success", credit))
        self.log.add(trial)
        self.log.require_intact()
        if self.rollouts:
            self.rollouts.wait()


def ticks_allowed(log: Log, fps: float) -> int:
    return max(1, math.ceil(round(log.plan.conditions.time_limit * fps, 6)))
