"""One trial, and how `trials.jsonl` is read. A kill may have torn a line, and a person may have edited it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from topawr.support.console import warn
from topawr.support.errors import TopawrError, first_line

_OUTCOMES = ("success", "failure", "repeat")
_COUNTS = ("ticks", "clamped_ticks", "missed_ticks", "interventions", "intervention_ticks")


@dataclass(frozen=True)
class Trial:
    position: int
    policy: int
    # A "repeat" is not counted, and is run again.
    outcome: Literal["success", "failure", "repeat"]
    stage: int = 0
    seconds: float = 0.0
    ticks: int = 0
    clamped_ticks: int = 0
    missed_ticks: int = 0
    # Why it was cut short, or repeated.
    cause: str | None = None
    # The opinion of the model that judged: the VLM, or the fitted reward.
    vlm_success: bool | None = None
    # Its index among the rollouts.
    episode: int | None = None
    # In one of LeRobot's environments: the highest reward that it gave.
    best_reward: float | None = None
    # How often the operator took over, and for how many ticks in all.
    interventions: int = 0
    intervention_ticks: int = 0

    @property
    def succeeded(self) -> bool:
        """Whether the policy did it alone. `outcome` says whether the task got done, with or without help."""
        return self.outcome == "success" and not self.interventions

    @property
    def slot(self) -> tuple[int, int]:
        """Its place in the plan."""
        return self.position, self.policy

    def judged(self, success: bool, stage: int = 0, best_reward: float | None = None) -> "Trial":
        return replace(self, outcome="success" if success else "failure", stage=stage, best_reward=best_reward)

    def credit(self, rubric: Sequence[str]) -> float:
        """The paper's partial credit: success is the rubric's last stage, and each stage is worth the same."""
        return 1.0 if self.outcome == "success" else self.stage / (len(rubric) + 1)


@dataclass(frozen=True)
class _Line:
    # Where it stands in the file, from 1.
    place: int
    # Counts the lines as they were written, from 1. It is 0 in a file of the first release.
    number: int
    amends: bool
    trial: Trial


def read_trials(path: Path, positions: int, policies: int, stages: int) -> tuple[list[Trial], int]:
    """The trials in the order in which they ran, and the highest line number that has been used."""
    lines = []
    for place, text in enumerate(path.read_bytes().splitlines() if path.is_file() else [], 1):
        try:
            lines += [_parse(place, json.loads(text), positions, policies, stages)] if text.strip() else []
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
            detail = "it is cut short or damaged" if isinstance(error, json.JSONDecodeError) else first_line(error)
            warn(f"Line {place} of {path} is not counted: {detail}. Correct or delete it.")
    lines.sort(key=lambda line: line.number)
    return _with_true_episodes(_merged(lines, path)), max((line.number for line in lines), default=0)


def _parse(place: int, content: dict[str, Any], positions: int, policies: int, stages: int) -> _Line:
    # A table program writes a column of whole numbers as 1.0 if any of its cells is empty.
    whole = [key for key in content if key not in ("seconds", "best_reward") and isinstance(content[key], float)]
    content |= {key: int(content[key]) for key in whole if content[key].is_integer()}
    number, amends = content.pop("line", 0), content.pop("amends", False)
    content["outcome"] = str(content.get("outcome")).strip().lower()
    trial = Trial(**content)
    if trial.outcome not in _OUTCOMES:
        raise ValueError(f"its outcome is {trial.outcome!r}, not {', '.join(_OUTCOMES)}")
    bounds = {"position": positions, "policy": policies, "stage": stages + 1}
    counts = {name: getattr(trial, name) for name in (*bounds, *_COUNTS)}
    for name, value in (counts | {"line": number, "episode": 0 if trial.episode is None else trial.episode}).items():
        if type(value) is not int or not 0 <= value < bounds.get(name, math.inf):
            raise ValueError(f"this plan can have no {name} {value!r}")
    figures = trial.seconds, 0 if trial.best_reward is None else trial.best_reward
    if not all(type(x) in (int, float) and math.isfinite(x) for x in figures) or trial.seconds < 0:
        raise ValueError("its seconds or its best_reward is not a number")
    if not (
        isinstance(trial.cause, str | None) and isinstance(trial.vlm_success, bool | None) and type(amends) is bool
    ):
        raise ValueError("its cause, vlm_success or amends is of the wrong kind")
    return _Line(place, number, amends, trial)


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
