"""What `topawr eval` returns and prints."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from topawr.support.files import shown
from topawr.support.result import Result
from topawr.trials import verdict
from topawr.trials.judge import MODELS, agreement_line, who_decides
from topawr.trials.plan import ROLLOUTS, Log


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

    @classmethod
    def of(cls, log: Log, names: list[str], simulated: bool, stopped: str | None) -> "EvalResult":
        conditions, total = log.plan.conditions, log.plan.trials * len(names)
        left = 0 if verdict.is_settled(log) else len(log.remaining())
        rollouts = log.folder / ROLLOUTS
        judged = [trial for trial in log.trials if trial.cause is None and conditions.judge in MODELS]
        return cls(
            robot=conditions.robot,
            simulated=simulated,
            judge=conditions.judge,
            output_dir=log.folder,
            policies=[verdict.tally(log, number, name) for number, name in enumerate(names)],
            comparisons=verdict.compare(log, names),
            vlm_agreement=verdict.vlm_agreement(log) if "+" in conditions.judge else None,
            skipped=list(range(total - left + 1, total + 1)),
            stopped=stopped,
            rollouts=rollouts if (rollouts / "data").is_dir() else None,
            operator_verdicts=sum(trial.vlm_success != (trial.outcome == "success") for trial in judged),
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
            lines += [tally.summary() for tally in self.policies]
            lines += [comparison.summary() for comparison in self.comparisons]
        if self.vlm_agreement:
            lines.append(agreement_line(self.judge, *self.vlm_agreement))
        if self.stopped:
            lines.append(self.stopped)
        if self.skipped:
            lines.append(f"Trials {self.skipped[0]} to {self.skipped[-1]} remain. The same command continues.")
        elif any(comparison.verdict == "cannot_tell" for comparison in self.comparisons):
            lines.append("To go on until there is a verdict, rerun with --sequential and more --trials.")
        lines.append(f"To see the trials: topawr report {shlex.quote(shown(self.output_dir))}")
        if self.rollouts:
            lines.append(f"To label the rollouts: topawr relabel --repo-id {shlex.quote(shown(self.rollouts))}")
        return "\n".join(lines)
