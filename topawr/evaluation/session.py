"""Runs a plan's remaining trials."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from topawr.evaluation.pilot import Pilot
from topawr.evaluation.plan import Log, Trial
from topawr.evaluation.station import Station
from topawr.evaluation.verdict import is_settled
from topawr.hardware.faults import Stop

if TYPE_CHECKING:
    from collections.abc import Callable

    from topawr.evaluation.rollouts import Rollouts
    from topawr.evaluation.vlm_judge import VlmJudge

# Saving the last episode competes with the policy for the processor, so it gets this long to finish first.
_RECORDER_GRACE_S = 10.0


@dataclass
class _Counts:
    ticks: int = 0
    clamped_ticks: int = 0
    missed_ticks: int = 0


@dataclass(frozen=True)
class Session:
    log: Log
    station: Station
    pilots: Sequence[Pilot]
    fps: float
    rollouts: "Rollouts | None"
    vlm: "VlmJudge | None"

    def run(self, advance: "Callable[[float], None]") -> None:
        """Raises `Stop` when an arm has to stop. Whatever was finished by then is in the log."""
        total = self.log.plan.trials * len(self.pilots)
        while (remaining := self.log.remaining()) and not is_settled(self.log):
            position, policy = remaining[0]
            self._let_recorder_finish()
            self.station.prepare(position, f"Trial {total - len(remaining) + 1} of {total}.")
            self._trial(position, policy)
            if not self.log.intact:
                raise Stop("The trial log cannot be written.", "Free some disk space.", "park")
            advance(len(remaining) - len(self.log.remaining()))

    def _trial(self, position: int, policy: int) -> None:
        counts = _Counts()
        trial = Trial(position, policy, "repeat", cause="An error in the program.")
        try:
            self._roll(self.pilots[policy], position, counts)
            outcome = self.station.judge()
            if outcome is None:
                trial = replace(trial, cause="The operator asked for a redo.")
                return
            by_vlm = self.log.plan.conditions.judge == "vlm"
            if not by_vlm:  # settled now, whatever becomes of the VLM's opinion
                trial = Trial(position, policy, "success" if outcome.success else "failure", outcome.stage)
            if self.vlm:
                opinion = self.vlm.opinion()
                decided = Trial(position, policy, "success" if opinion else "failure") if by_vlm else trial
                trial = replace(decided, vlm_success=opinion)
        except Stop as stop:
            trial = Trial(position, policy, "failure" if stop.by_policy else "repeat", cause=stop.cause)
            if self.station.period is not None:  # a simulated arm needs no parking
                raise
        finally:
            seconds = (counts.ticks + counts.missed_ticks) / self.fps
            self._finish(replace(trial, seconds=round(seconds, 3), **vars(counts)))

    def _roll(self, pilot: Pilot, position: int, counts: _Counts) -> None:
        limit = self.log.plan.conditions.time_limit * self.fps
        pilot.start(self.station.observe(), seed=position)
        self.station.begin()
        while counts.ticks + counts.missed_ticks < limit:
            observation = self.station.observe()
            if self.vlm:
                self.vlm.watch(counts.ticks + counts.missed_ticks, observation[self.vlm.camera])
            goal = pilot.next_goal(observation)
            sent, clamped, late = self.station.act(goal)
            counts.ticks += goal is not None
            counts.missed_ticks += late + (goal is None)
            counts.clamped_ticks += clamped
            if self.rollouts:
                self.rollouts.add(observation, sent)
            if self.station.over():
                break

    def _finish(self, trial: Trial) -> None:
        self.log.add(trial)
        if self.rollouts and trial.outcome == "repeat":
            self.rollouts.discard()
        elif self.rollouts:
            self.rollouts.keep(trial.outcome == "success", trial.credit(self.log.plan.conditions.rubric))

    def _let_recorder_finish(self) -> None:
        deadline = time.monotonic() + _RECORDER_GRACE_S
        while self.rollouts and self.rollouts.busy and time.monotonic() < deadline:
            self.station.wait(0.02)
