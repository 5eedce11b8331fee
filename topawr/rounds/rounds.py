"""What each round's trials show: which policy is the best, and whether another round is likely to help."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from topawr.rounds.folder import Folder
from topawr.trials import statistics
from topawr.trials.journal import saved_episodes
from topawr.trials.plan import Log

# From this success rate, a round has too few failures to learn from.
_RELIABLE = 0.9
# After so many rounds without a better policy, another is unlikely to bring one.
_PATIENCE = 2


@dataclass(frozen=True)
class Round:
    """A policy, and the trials that it then took. They are what the next round learns from."""

    round: int
    policy: Path
    # A trial with a take-over is never a success.
    successes: int
    trials: int
    # 95%, of the success rate.
    interval: tuple[float, float]
    # The take-overs, and the trials that had any.
    interventions: int
    helped_trials: int
    # How long the trials ran, and for how much of that the operator drove.
    seconds: float
    intervention_seconds: float
    # The folder with the trials' log and recording.
    output_dir: Path
    # How many were recorded afterwards, at the starts of its failures and in gaps.
    demonstrations: int = 0

    @property
    def has_lessons(self) -> bool:
        """Whether the operator showed how to do better."""
        return bool(self.interventions or self.demonstrations)

    @classmethod
    def of(cls, index: int, policy: Path, log: Log, demonstrations: int) -> "Round":
        trials = [trial for trial in log.trials if trial.outcome != "repeat"]
        successes = sum(trial.succeeded for trial in trials)
        driven = sum(x.seconds * x.intervention_ticks / (x.ticks + x.missed_ticks or 1) for x in trials)
        return cls(
            round=index,
            policy=policy,
            successes=successes,
            trials=len(trials),
            interval=statistics.interval(successes, len(trials)),
            interventions=sum(trial.interventions for trial in trials),
            helped_trials=sum(bool(trial.interventions) for trial in trials),
            seconds=round(sum(trial.seconds for trial in trials), 1),
            intervention_seconds=round(driven, 1),
            output_dir=log.folder,
            demonstrations=demonstrations,
        )


def finished_rounds(folder: Folder) -> list[Round]:
    """From round 0, the first policy's."""
    rounds = []
    for index in count():
        if (log := folder.log(index)) is None:
            break
        rounds.append(Round.of(index, folder.policy(index), log, saved_episodes(folder.demonstrations(index))))
    return rounds


def best_round(rounds: Sequence[Round]) -> Round:
    """The one with the most successes, or a later one that is not clearly behind it: that has learned from more.

    The operator's lessons nearly always help, but a policy's own rollouts can do harm. So without lessons, the later
    policy must also be ahead of the first.
    """
    most = max(rounds, key=lambda each: each.successes)
    # The standard error of the difference between two counts of successes, at its largest.
    doubt = math.sqrt(most.trials / 2)
    trusted = [
        each
        for each in rounds[most.round :]
        if each.successes > rounds[0].successes or any(x.has_lessons for x in rounds[most.round : each.round])
    ]
    return next((each for each in reversed(trusted) if each.successes >= most.successes - doubt), most)


def outlook(rounds: Sequence[Round]) -> tuple[bool, str]:
    """Whether another round is likely to help, and why."""
    best, has_lessons = best_round(rounds), any(each.has_lessons for each in rounds)
    more = "`topawr report` shows why it fails." if has_lessons else "Record demonstrations with `topawr record`."
    if best.successes >= _RELIABLE * best.trials:
        return False, "Another round is unlikely to help: there are few failures left to learn from."
    if not (best.successes or has_lessons):
        return False, f"Another round is unlikely to help: no trial succeeded, so there is nothing to copy. {more}"
    ahead = max(rounds, key=lambda each: (each.successes, -each.interventions))
    if (stale := rounds[-1].round - ahead.round) >= _PATIENCE:
        return False, f"Another round is unlikely to help: the last {stale} brought no more successes. {more}"
    return True, "Another round may help."
