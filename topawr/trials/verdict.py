"""What the trials show, and what they do not."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean, median
from typing import Literal

from topawr.trials import statistics
from topawr.trials.plan import Log
from topawr.trials.trials import Trial

# A smaller share of slowed or missed ticks does not change how an arm moves, so the summary leaves it out.
_NOTABLE = 0.05
_RARE = 0.001


@dataclass(frozen=True)
class Tally:
    """One policy's trials. One in which the operator took over is no success, and has no score."""

    policy: str
    successes: int
    trials: int
    # The paper's partial credit, summed: 1 for a success, and a share for each stage short of it.
    score: float
    # 95%, of the success rate.
    interval: tuple[float, float]
    # The median time of a success.
    seconds: float | None
    ticks: int
    clamped_ticks: int
    missed_ticks: int
    repeats: int
    # In one of LeRobot's environments: the mean of each trial's highest reward.
    best_reward: float | None = None
    # How often the operator took over, for how many of `ticks`, and in how many of `trials`.
    interventions: int = 0
    intervention_ticks: int = 0
    helped_trials: int = 0

    def summary(self) -> str:
        low, high = self.interval
        time = f", {self.seconds:.1f} s to finish" if self.seconds is not None else ""
        time += f", best reward {self.best_reward:.2f} on average" if self.best_reward is not None else ""
        line = f"{self.policy}: {self.successes}/{self.trials} (95% interval {low:.0%} to {high:.0%})"
        remarks = []
        if self.helped_trials:
            remarks.append(f"The operator took over in {self.helped_trials} of them, which never counts as a success.")
        if self.repeats:
            remarks.append(f"{self.repeats} more had to be repeated.")
        if self.clamped_ticks > _NOTABLE * self.ticks:
            remarks.append(f"The limits on speed and height held back {self.clamped_ticks} of {self.ticks} moves.")
        if self.missed_ticks > _NOTABLE * self.ticks:
            remarks.append(f"The computer was too slow for {self.missed_ticks} moves: close other programs.")
        return " ".join([f"{line}, score {self.score:.2f} of {self.trials}{time}.", *remarks])


@dataclass(frozen=True)
class Comparison:
    """The first policy against another, on the starting positions that both took."""

    policy: str
    other: str
    pairs: int
    # Positions at which only the first succeeded, and only the other.
    wins: int
    losses: int
    test: Literal["fixed", "sequential"]
    # None until a fixed plan is complete.
    p: float | None
    verdict: Literal["better", "worse", "cannot_tell"]
    trials_needed: int | None

    def summary(self) -> str:
        if self.p is None:
            return "No verdict before all planned trials are done."
        evidence = f"Their results differ at {self.wins + self.losses} of {self.pairs} starting positions"
        evidence += f": the first won {self.wins}, and the second {self.losses}." if self.wins or self.losses else "."
        if self.verdict != "cannot_tell":
            luck = f"{self.p:.1%}" if self.p >= _RARE else f"under {_RARE:.1%}"
            return (
                f"{self.policy} is {self.verdict} than {self.other}. {evidence} The chance of that by luck is {luck}."
            )
        return (
            f"{self.policy} against {self.other}: cannot tell yet: about {self.trials_needed} trials each are "
            f"needed. {evidence}"
        )


def tally(log: Log, policy: int, name: str) -> Tally:
    logged = [trial for trial in log.trials if trial.policy == policy]
    counted = [trial for trial in logged if trial.outcome != "repeat"]
    times = [trial.seconds for trial in counted if trial.succeeded]
    alone = [trial for trial in counted if not trial.interventions]
    rewards = [trial.best_reward for trial in alone if trial.best_reward is not None]
    return Tally(
        policy=name,
        successes=len(times),
        trials=len(counted),
        score=sum(trial.credit(log.plan.conditions.rubric) for trial in alone),
        interval=statistics.interval(len(times), len(counted)),
        seconds=median(times) if times else None,
        ticks=sum(trial.ticks for trial in logged),
        clamped_ticks=sum(trial.clamped_ticks for trial in logged),
        missed_ticks=sum(trial.missed_ticks for trial in logged),
        repeats=len(logged) - len(counted),
        best_reward=fmean(rewards) if rewards else None,
        interventions=sum(trial.interventions for trial in counted),
        intervention_ticks=sum(trial.intervention_ticks for trial in counted),
        helped_trials=len(counted) - len(alone),
    )


def compare(log: Log, names: Sequence[str]) -> list[Comparison]:
    """The first policy against each of the others. They share the 5% of false alarms between them."""
    alpha = statistics.ALPHA / max(1, len(names) - 1)
    first = _successes(log.trials, 0)
    comparisons = []
    for number, name in enumerate(names[1:], 1):
        other = _successes(log.trials, number)
        pairs = [(first[position], other[position]) for position in sorted(first.keys() & other.keys())]
        steps = [(int(one and not two), int(two and not one)) for one, two in pairs]
        running = list(accumulate(steps, lambda a, b: (a[0] + b[0], a[1] + b[1]), initial=(0, 0)))
        p = None
        if log.plan.sequential:  # its verdict stands from the pair at which it was reached
            reached = [n for n, counts in enumerate(running) if statistics.sequential_p(*counts) <= alpha]
            running = running[: reached[0] + 1] if reached else running
            p = statistics.sequential_p(*running[-1])
        elif not log.remaining():
            p = statistics.fixed_p(*running[-1])
        wins, losses = running[-1]
        decided = p is not None and p <= alpha
        counts = sum(one for one, _ in pairs), sum(two for _, two in pairs)
        comparisons.append(
            Comparison(
                policy=names[0],
                other=name,
                pairs=len(running) - 1,
                wins=wins,
                losses=losses,
                test="sequential" if log.plan.sequential else "fixed",
                p=p,
                verdict="cannot_tell" if not decided else "better" if wins > losses else "worse",
                trials_needed=None if decided else statistics.trials_needed(*counts, len(pairs), alpha),
            )
        )
    return comparisons


def is_settled(log: Log) -> bool:
    """Whether a sequential plan has its verdicts, and so needs no more trials."""
    if not log.plan.sequential:
        return False
    return all(comparison.verdict != "cannot_tell" for comparison in compare(log, log.plan.paths))


def vlm_agreement(log: Log) -> tuple[int, int]:
    """In how many trials the judging model's opinion was the outcome, and of how many."""
    both = [trial for trial in log.trials if trial.vlm_success is not None and trial.outcome != "repeat"]
    return sum(trial.vlm_success == (trial.outcome == "success") for trial in both), len(both)


def _successes(trials: Sequence[Trial], policy: int) -> dict[int, bool]:
    return {t.position: t.succeeded for t in trials if t.policy == policy and t.outcome != "repeat"}
