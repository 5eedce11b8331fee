"""One trial, and how `trials.jsonl` is read. A kill may have torn a line, and a person may have edited it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StrictBool

from topawr.policies.validation import Count, Number, stored, validated
from topawr.support.console import warn
from topawr.support.errors import TopawrError, first_line

# The cause of a repeat that the operator asked for.
REDO = "A redo."


@dataclass(frozen=True)
class Ruling:
    """How a trial ended, as its judge says."""

    success: bool
    # How many of the rubric's stages were reached.
    stage: int = 0
    # The highest reward that an environment gave.
    best_reward: float | None = None
    # A model never overrules a person.
    by_operator: bool = False


@stored
@dataclass(frozen=True)
class Trial:
    position: Count
    policy: Count
    # A "repeat" is not counted, and is run again.
    outcome: Literal["success", "failure", "repeat"]
    stage: Count = 0
    seconds: Annotated[Number, Field(ge=0)] = 0.0
    ticks: Count = 0
    clamped_ticks: Count = 0
    missed_ticks: Count = 0
    # Why it was cut short, or repeated.
    cause: str | None = None
    # The opinion of the model that judged: the VLM, or the fitted reward.
    vlm_success: StrictBool | None = None
    # Its index among the rollouts.
    episode: Count | None = None
    # In one of LeRobot's environments: the highest reward that it gave.
    best_reward: Number | None = None
    # How often the operator took over, and for how many ticks in all.
    interventions: Count = 0
    intervention_ticks: Count = 0

    @property
    def succeeded(self) -> bool:
        """Whether the policy did it alone. `outcome` says whether the task got done, with or without help."""
        return self.outcome == "success" and not self.interventions

    @property
    def slot(self) -> tuple[int, int]:
        """Its place in the plan."""
        return self.position, self.policy

    def judged(self, ruling: Ruling | None) -> "Trial":
        """None asks for a redo."""
        if ruling is None:
            return replace(self, outcome="repeat", stage=0, cause=REDO)
        outcome: Literal["success", "failure"] = "success" if ruling.success else "failure"
        return replace(self, outcome=outcome, stage=ruling.stage, best_reward=ruling.best_reward, cause=None)

    def credit(self, rubric: Sequence[str]) -> float:
        """The paper's partial credit: success is the rubric's last stage, and each stage is worth the same."""
        return 1.0 if self.outcome == "success" else self.stage / (len(rubric) + 1)


@dataclass(frozen=True)
class _Line:
    # Where it stands in the file, from 1.
    place: int
    # Counts the lines as they were written, from 1. It is 0 in a file of the first release.
    number: Count
    amends: StrictBool
    trial: Trial


def read_trials(path: Path, positions: int, policies: int, stages: int) -> tuple[list[Trial], int]:
    """The trials in the order in which they ran, and the highest line number that has been used."""
    lines = []
    for place, text in enumerate(path.read_bytes().splitlines() if path.is_file() else [], 1):
        if not text.strip():
            continue
        try:
            line = _parse(place, text)
            if line.trial.position >= positions or line.trial.policy >= policies or line.trial.stage > stages:
                raise ValueError("this plan has no such position, policy or stage")
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            detail = "it is cut short or damaged" if isinstance(error, json.JSONDecodeError) else first_line(error)
            warn(f"Line {place} of {path} is not counted: {detail}. Correct or delete it.")
        else:
            lines.append(line)
    lines.sort(key=lambda line: line.number)
    return _with_true_episodes(_merged(lines, path)), max((line.number for line in lines), default=0)


def _parse(place: int, text: bytes) -> _Line:
    content = json.loads(text)
    number, amends = content.pop("line", 0), content.pop("amends", False)
    trial = validated(Trial, content | {"outcome": str(content.get("outcome")).strip().lower()})
    return validated(_Line, {"place": place, "number": number, "amends": amends, "trial": trial})


def _merged(lines: list[_Line], path: Path) -> list[Trial]:
    """Each place in the plan is counted once, and an amendment changes only its own place."""
    trials: list[Trial] = []
    # By slot: the index of its latest trial, and the line that counted it.
    latest: dict[tuple[int, int], int] = {}
    counted: dict[tuple[int, int], _Line] = {}
    seen = set()
    for line in lines:
        trial, content = line.trial, replace(line, place=0)
        # Without numbers, two redos can be alike to the letter.
        may_recur = trial.outcome == "repeat" and not line.number and trial.slot not in counted
        if content in seen and not may_recur:
            warn(f"Line {line.place} of {path} is a copy of another, so it is counted only once.")
            continue
        seen.add(content)
        if line.amends and trial.slot in latest:
            trials[latest[trial.slot]] = trial
            counted.pop(trial.slot, None)  # an undo may have made it a repeat
        elif trial.slot not in counted:
            latest[trial.slot] = len(trials)
            trials.append(trial)
        elif trial.outcome == "repeat":
            trials.append(trial)
        elif (first := counted[trial.slot]).trial.outcome == trial.outcome and first.trial.stage == trial.stage:
            warn(f"Lines {first.place} and {line.place} of {path} are the same trial, so it is counted only once.")
        else:
            raise TopawrError(
                f"Lines {first.place} and {line.place} of {path} give one trial two different outcomes.",
                "Delete the wrong line.",
            )
        if trial.outcome != "repeat":
            counted.setdefault(trial.slot, line)
    return trials


def _with_true_episodes(trials: list[Trial]) -> list[Trial]:
    """Episode numbers only rise. Where one comes again, a kill had lost the earlier trial's recording."""
    lowest, result = math.inf, []
    for trial in reversed(trials):
        is_lost = trial.episode is not None and trial.episode >= lowest
        lowest = lowest if trial.episode is None else min(lowest, trial.episode)
        result.append(replace(trial, episode=None) if is_lost else trial)
    return result[::-1]
