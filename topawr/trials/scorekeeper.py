"""Gives each trial its outcome, and keeps it in the log and in the recording. An operator may change the last one."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from topawr.hardware.faults import Stop
from topawr.support.console import note, warn
from topawr.trials.amending import amend_outcome
from topawr.trials.attempt import Attempt, Moment
from topawr.trials.judge import MODELS, Judge
from topawr.trials.operator.operator import Operator
from topawr.trials.plan import ROLLOUTS, Log
from topawr.trials.rollouts import Rollouts
from topawr.trials.station import Station, while_watching
from topawr.trials.trials import REDO, Ruling, Trial

# Saving an episode competes with the policy for the processor, so in real time it gets this long to finish first.
_RECORDER_GRACE_S = 10.0
_CUES = {"success": "Success.", "failure": "Failure.", "repeat": "Again."}


@dataclass
class Scorekeeper:
    log: Log
    station: Station
    fps: float
    judge: Judge | None
    rollouts: Rollouts | None
    # Whether a stop cut the last trial short, although the operator may know its outcome.
    _is_unjudged: bool = False

    @property
    def is_watching(self) -> bool:
        return bool(self.judge or self.rollouts)

    @property
    def can_undo(self) -> bool:
        """Whether the last trial has a person's or a model's verdict, and an operator is there to change it."""
        is_judged = bool(self.log.trials) and self.log.trials[-1].cause in (None, REDO)
        return is_judged and bool(self._person) and "scene" not in self.log.plan.conditions.judge

    def take_in(self, moment: Moment) -> None:
        if self.judge:
            self.judge.watch(moment.tick, moment.observation)
        if self.rollouts:
            self.rollouts.add(moment)

    def finish(self, attempt: Attempt, moments: Iterable[Moment]) -> None:
        """`moments` are those that it has not taken in yet."""
        for moment in moments:
            self.take_in(moment)
        if attempt.is_open:
            with self.logging_a_stop(attempt):
                self._decide(attempt)
        self._save(attempt)
        self._announce()
        if self.rollouts:
            while_watching(self.station, self.rollouts.wait, _RECORDER_GRACE_S if self.station.real_time else math.inf)

    @contextmanager
    def logging_a_stop(self, attempt: Attempt) -> Iterator[None]:
        """A trial in real time is logged however it ends. A simulated one can simply run again."""
        try:
            yield
        except BaseException as error:
            if isinstance(error, Stop) and attempt.is_open:
                attempt.cut_short(error)
                self._is_unjudged = attempt.has_run or error.by_operator
            if self.station.real_time:
                self._save(attempt)
            raise

    def undo(self) -> None:
        note(f"The last trial was {_in_words(self.log.trials[-1])}. Give its verdict again.")
        self._amend(self._ask())
        self._announce()

    def undo_last_if_asked(self) -> None:
        with suppress(Stop, KeyboardInterrupt):
            if self.can_undo and self._person and self._person.wants_undo():
                self.undo()

    def ask_after_stop(self) -> None:
        if self._is_unjudged and self._person and "operator" in self.log.plan.conditions.judge:
            with suppress(Stop, KeyboardInterrupt):
                note("The last trial was cut short. If you stopped it because of the policy, it is a failure.")
                self._amend(self._ask())

    @property
    def _person(self) -> Operator | None:
        """The operator, if they are at a terminal."""
        operator = self.station.operator
        return operator if operator and operator.present else None

    def _ask(self) -> Ruling | None:
        assert self._person
        return self._person.ruling(self.log.plan.conditions.rubric, self.station.watch)

    def _decide(self, attempt: Attempt) -> None:
        """The station's ruling stands, unless a model is the only judge and the operator gave none."""
        ruling, is_alone = attempt.ruling, self.log.plan.conditions.judge in MODELS
        if not is_alone or ruling is None or ruling.by_operator:
            attempt.trial = attempt.trial.judged(ruling)  # before the model thinks, since a stop may come meanwhile
        if not self.judge or ruling is None or (is_alone and ruling.by_operator):
            return
        success, is_sure = while_watching(self.station, partial(self.judge.opinion, attempt.ended_early)).result()
        if is_alone and not is_sure and self._person:
            note("The judge is unsure about this trial.")
            attempt.trial = attempt.trial.judged(self._ask())
            return
        if is_alone and not is_sure and self.station.operator:
            warn("The judge is unsure about this trial, and there is no terminal in which to ask. Its guess counts.")
        trial = attempt.trial.judged(Ruling(success)) if is_alone else attempt.trial
        attempt.trial = replace(trial, vlm_success=success)

    def _save(self, attempt: Attempt) -> None:
        trial, episode = attempt.result(self.fps), None
        if self.rollouts and trial.outcome == "repeat":
            self.rollouts.discard()
        elif self.rollouts:
            credit = trial.credit(self.log.plan.conditions.rubric)
            episode = self.rollouts.keep_trial(trial.outcome == "success", credit)
        self.log.add(replace(trial, episode=episode))

    def _amend(self, ruling: Ruling | None) -> None:
        """Give the last trial another verdict, in the log and in its recording."""
        last = self.log.trials[-1]
        if ruling is None and last.outcome == "repeat":
            return
        trial = last.judged(ruling)
        if ruling is None:
            trial = replace(trial, episode=None)
        elif last.cause != REDO:  # it still says why the arm stopped
            trial = replace(trial, cause=last.cause)
        self.log.amend(trial)
        if last.episode is not None:
            if self.rollouts:
                while_watching(self.station, self.rollouts.wait)
            credit = trial.credit(self.log.plan.conditions.rubric)
            amend_outcome(self.log.folder / ROLLOUTS, last.episode, trial.outcome == "success", credit)

    def _announce(self) -> None:
        """A key may have been the wrong one, and a model may be wrong."""
        trial = self.log.trials[-1]
        if self._person:
            note(f"That was {_in_words(trial)}.")
        if self.station.operator:
            self.station.operator.cue(_CUES[trial.outcome])


def _in_words(trial: Trial) -> str:
    if trial.outcome == "success":
        return "a success" if trial.succeeded else "a success with help, which does not count for the policy"
    return "not counted, and will run again" if trial.outcome == "repeat" else "a failure"
