"""What `topawr eval` returns and prints."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from topawr.commands.reach import Reach
from topawr.diagnosis.diagnosis import Diagnosis, diagnose
from topawr.diagnosis.picture import as_jpeg
from topawr.policies.entrants import Entrant
from topawr.support.errors import TopawrError
from topawr.support.files import replacing, shown, unused_path
from topawr.support.result import Result
from topawr.trials import verdict
from topawr.trials.judge import MODELS, agreement_line, who_decides
from topawr.trials.plan import ROLLOUTS, Log

# The report has them all.
_MOST_TALLIES = 4


@dataclass(frozen=True)
class EvalResult(Result):
    robot: str
    simulated: bool
    judge: str
    output_dir: Path
    policies: list[verdict.Tally]
    comparisons: list[verdict.Comparison]
    # In how many trials the model (the VLM or the fitted reward) agreed with the other judge, and of how many.
    vlm_agreement: tuple[int, int] | None
    # The numbers of the planned trials that were not run.
    skipped: list[int]
    # Why the arm had to stop, if it did.
    stopped: str | None
    # The recorded dataset.
    rollouts: Path | None
    # When a model judges: the trials that the operator judged in its place.
    operator_verdicts: int = 0
    # For each policy with a recorded failure: why, and the picture of where its trials began.
    failures: list[Diagnosis] = field(default_factory=list)
    maps: list[Path] = field(default_factory=list)
    next_command: str = ""

    @classmethod
    def of(cls, log: Log, entrants: Sequence[Entrant], simulated: bool, stopped: str | None, reach: Reach) -> Self:
        names = [entrant.name for entrant in entrants]
        conditions, total = log.plan.conditions, log.plan.trials * len(names)
        left = 0 if verdict.is_settled(log) else len(log.remaining())
        rollouts = log.folder / ROLLOUTS
        judged = [trial for trial in log.trials if trial.cause is None and conditions.judge in MODELS]
        tallies = [verdict.tally(log, number, name) for number, name in enumerate(names)]
        best = max(range(len(names)), key=lambda number: tallies[number].score)
        failures, maps = ({}, []) if left else _failures(log, names)
        return cls(
            robot=conditions.robot,
            simulated=simulated,
            judge=conditions.judge,
            output_dir=log.folder,
            policies=tallies,
            comparisons=verdict.compare(log, names),
            vlm_agreement=verdict.vlm_agreement(log) if "+" in conditions.judge else None,
            skipped=list(range(total - left + 1, total + 1)),
            stopped=stopped,
            rollouts=rollouts if (rollouts / "data").is_dir() else None,
            operator_verdicts=sum(trial.vlm_success != (trial.outcome == "success") for trial in judged),
            failures=list(failures.values()),
            maps=maps,
            next_command="" if left else _next_command(log, entrants[best], tallies[best], failures.get(best), reach),
        )

    @property
    def exit_status(self) -> int:
        return 3 if self.skipped or self.stopped else 0

    def summary(self) -> str:
        judge = who_decides(self.judge)
        lines = [f"{'Simulated trials' if self.simulated else 'Trials'} on {self.robot}, judged by the {judge}."]
        if self.operator_verdicts:
            lines[0] += f" The operator judged {self.operator_verdicts} of them in its place."
        if self.skipped and len(self.policies) > 1:  # counts would tell the operator who ran, and who is next
            done = sum(tally.trials for tally in self.policies)
            lines.append(f"{done} trials are saved. The counts stay hidden until the plan is complete.")
        else:
            lines += [tally.summary() for tally in self.policies[:_MOST_TALLIES]]
            if self.comparisons:
                lines.append(" ".join(comparison.summary() for comparison in self.comparisons))
        if self.vlm_agreement:
            lines[0] += f" {agreement_line(self.judge, *self.vlm_agreement)}"
        if self.stopped or self.skipped:
            remaining = f"Trials {self.skipped[0]} to {self.skipped[-1]} remain." if self.skipped else ""
            lines.append(f"{self.stopped or ''} {remaining}".strip())
        if len(self.policies) == 1:
            lines += [diagnosis.summary() for diagnosis in self.failures]
        page = f"topawr report {shlex.quote(shown(self.output_dir))}"
        where = f"Where they began: {shown(self.maps[0])}. " if len(self.maps) == len(self.policies) == 1 else ""
        lines.append(f"{where}To see the trials: {page}")
        is_undecided = any(comparison.verdict == "cannot_tell" for comparison in self.comparisons)
        undecided = "run it again with --sequential and more --trials, until there is a verdict"
        step = "run the same command again" if self.skipped else undecided if is_undecided else self.next_command
        return "\n".join([*lines, f"Next: {step}"])


def _failures(log: Log, names: Sequence[str]) -> tuple[dict[int, Diagnosis], list[Path]]:
    """By the policy's number. The counts matter more, so a damaged recording or a full disk only leaves these out."""
    failures, maps = {}, []
    for number, name in enumerate(names):
        with suppress(TopawrError, OSError):
            if found := diagnose(log, number, name):
                failures[number], picture = found
                if picture is not None:
                    with replacing(file := log.folder / f"starts-{number + 1}.jpg") as scratch:
                        scratch.write_bytes(as_jpeg(picture))
                    maps.append(file)
    return failures, maps


def _next_command(log: Log, best: Entrant, tally: verdict.Tally, diagnosis: Diagnosis | None, reach: Reach) -> str:
    policy = "--policy", best.name
    if tally.successes == tally.trials:
        return reach.command("run", *policy)
    if diagnosis is None or reach.is_environment:
        return reach.command("improve", *policy, is_led=True)
    if tally.interventions:
        return shlex.join(["topawr", "relabel", "--repo-id", shown(log.folder / ROLLOUTS)])
    if diagnosis.remedy == "camera":
        return reach.command("eval", *policy, "--out", shown(unused_path(log.folder)))
    if diagnosis.remedy == "training":
        return shlex.join(["topawr", "doctor", "--offline", *policy])
    if diagnosis.remedy == "take-overs":
        return reach.command("improve", *policy, "--remedy", "take-overs", is_led=True)
    return reach.command("record", "--where", shown(log.folder), is_led=True)
