"""Runs a plan's remaining trials on an arm, in real time."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial

from topawr.hardware.faults import Stop
from topawr.policies.pilot import Pilot
from topawr.support.console import note, warn
from topawr.trials.amending import amend_outcome
from topawr.trials.judge import MODELS, Judge
from topawr.trials.plan import ROLLOUTS, Log
from topawr.trials.rollouts import Rollouts
from topawr.trials.stations.arm import ArmStation
from topawr.trials.stations.station import Outcome
from topawr.trials.trials import Trial
from topawr.trials.verdict import is_settled

# Saving the last episode competes with the policy for the processor, so it gets this long to finish first.
_RECORDER_GRACE_S = 10.0
_POLL_S = 0.02
_REDO = "A redo."


@dataclass
class _Counts:
    ticks: int = 0
    clamped_ticks: int = 0
    missed_ticks: int = 0
    interventions: int = 0
    intervention_ticks: int = 0
    # Those for which the arm waited on purpose, while the policy planned afresh after a take-over.
    waited: int = 0

    @property
    def elapsed(self) -> int:
        return self.ticks + self.missed_ticks + self.waited

    def onto(self, trial: Trial, fps: float) -> Trial:
        kept = {name: count for name, count in vars(self).items() if name != "waited"}
        return replace(trial, seconds=round(self.elapsed / fps, 3), **kept)


@dataclass
class Session:
    log: Log
    station: ArmStation
    pilots: Sequence[Pilot]
    fps: float
    rollouts: Rollouts | None
    judge: Judge | None
    # Whether a stop cut the last trial short, although the operator may know its outcome.
    unjudged: bool = False

    @property
    def can_undo(self) -> bool:
        """Whether the last trial has a person's or a model's verdict, and an operator is there to change it."""
        is_judged = bool(self.log.trials) and self.log.trials[-1].cause in (None, _REDO)
        return is_judged and self.station.operator.present and "scene" not in self.log.plan.conditions.judge

    def run(self) -> None:
        """Raises `Stop` when an arm has to stop. Whatever was finished by then is in the log."""
        total = self.log.plan.trials * len(self.pilots)
        while (remaining := self.log.remaining()) and not is_settled(self.log):
            position, policy = remaining[0]
            title = f"Trial {total - len(remaining) + 1} of {total}."
            self._let_recorder_finish(_RECORDER_GRACE_S)
            self.station.prepare(position, title)
            if self.station.starts(position, title, self.can_undo):
                self._trial(position, policy)
            else:
                self._let_recorder_finish(math.inf)
                self.undo(self.station.ask)
            self.log.require_intact()
        if self.can_undo:
            note("That was the last trial. To undo its verdict, press u before the arm is parked.")

    def undo(self, ask: Callable[[], Outcome | None]) -> None:
        note(f"The last trial was {_in_words(self.log.trials[-1])}. Give its verdict again.")
        self.amend(ask())
        self._announce(self.log.trials[-1])

    def amend(self, outcome: Outcome | None) -> None:
        """Give the last trial another verdict, in the log and in its recording. None asks for a redo."""
        last = self.log.trials[-1]
        if outcome is None and last.outcome == "repeat":
            return
        redone = replace(last, outcome="repeat", stage=0, cause=_REDO, episode=None)
        trial = _with(replace(last, cause=None) if last.cause == _REDO else last, outcome) if outcome else redone
        self.log.amend(trial)
        if last.episode is not None:
            if self.rollouts:
                self.rollouts.wait()
            credit = trial.credit(self.log.plan.conditions.rubric)
            amend_outcome(self.log.folder / ROLLOUTS, last.episode, trial.outcome == "success", credit)

    def _trial(self, position: int, policy: int) -> None:
        counts, ran = _Counts(), False
        trial = Trial(position, policy, "repeat", cause="The program failed, or was interrupted.")
        try:
            self._roll(self.pilots[policy], position, counts)
            ran = True
            outcome, opinion = self._verdict()
            judged = replace(trial, cause=None, vlm_success=opinion)
            trial = _with(judged, outcome) if outcome else replace(trial, cause=_REDO)
        except Stop as stop:
            # Once the trial is over, whatever strains the arm is not the policy.
            trial = replace(trial, outcome="failure" if stop.by_policy and not ran else "repeat", cause=stop.cause)
            self.unjudged = ran or stop.by_operator
            raise
        finally:
            # The policy has needed help already. A repeat would give it a second chance that other failures lack.
            if counts.interventions and trial.cause not in (None, _REDO):
                trial = replace(trial, outcome="failure")
            self._finish(counts.onto(trial, self.fps))
        self._announce(self.log.trials[-1])
        if self.judge and trial.cause is None and self.log.plan.conditions.judge not in MODELS:
            self.log.amend(replace(self.log.trials[-1], vlm_success=self._watched(self.judge.opinion)))

    def _verdict(self) -> tuple[Outcome | None, bool | None]:
        """The outcome, and the model's opinion if that is what decided it."""
        outcome = self.station.judge()
        if not self.judge or self.log.plan.conditions.judge not in MODELS or self.station.judged_by_key:
            return outcome, None
        success, sure = self._watched(partial(self.judge.assess, ended_early=bool(self.station.ended_by)))
        if not sure and self.station.operator.present:
            note("The judge is unsure about this trial.")
            return self.station.ask(), None
        if not sure:
            warn("The judge is unsure about this trial, and there is no terminal in which to ask. Its guess counts.")
        return Outcome(success), success

    def _roll(self, pilot: Pilot, position: int, counts: _Counts) -> None:
        """The time limit is the policy's, so it never ends a trial in the middle of a take-over."""
        limit, station = self.log.plan.conditions.time_limit * self.fps, self.station
        first = station.observe()
        self._watched(lambda: pilot.start(first, seed=position))
        station.begin()
        used = 0
        while used < limit or station.intervening:
            observation, helped = station.observe(), station.intervening
            if self.judge:
                self.judge.watch(counts.elapsed, observation)
            goal = None if helped else pilot.next_goal(observation)
            sent, clamped, late = station.act(goal)
            moved = helped or goal is not None
            counts.ticks += moved
            counts.waited += not moved and pilot.replanning
            counts.missed_ticks += late + (not moved and not pilot.replanning)
            counts.clamped_ticks += clamped
            counts.intervention_ticks += helped
            used += 0 if helped else 1 + late
            if self.rollouts:
                self.rollouts.add(observation, sent, helped)
            if station.over():
                break
            if station.intervening and not helped:
                counts.interventions += 1
                pilot.replan()

    def _announce(self, trial: Trial) -> None:
        """A key may have been the wrong one, and a model may be wrong."""
        if self.station.operator.present:
            note(f"That was {_in_words(trial)}.")
        self.station.operator.cue({"success": "Success.", "failure": "Failure.", "repeat": "Again."}[trial.outcome])

    def _finish(self, trial: Trial) -> None:
        episode = None
        if self.rollouts and trial.outcome == "repeat":
            self.rollouts.discard()
        elif self.rollouts:
            episode = self.rollouts.keep(trial.outcome == "success", trial.credit(self.log.plan.conditions.rubric))
        self.log.add(replace(trial, episode=episode))

    def _watched[T](self, work: Callable[[], T]) -> T:
        """Do something slow while an arm's alarms, and Ctrl-C, are still answered."""
        worker = ThreadPoolExecutor(max_workers=1)
        result = worker.submit(work)
        worker.shutdown(wait=False)
        while not wait([result], _POLL_S).done:
            self.station.wait(0)
        return result.result()

    def _let_recorder_finish(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.rollouts and self.rollouts.busy and time.monotonic() < deadline:
            self.station.wait(_POLL_S)


def _with(trial: Trial, outcome: Outcome) -> Trial:
    return trial.judged(outcome.success, outcome.stage)


def _in_words(trial: Trial) -> str:
    if trial.outcome == "success":
        return "a success" if trial.succeeded else "a success with help, which does not count for the policy"
    return "not counted, and will run again" if trial.outcome == "repeat" else "a failure"
