"""The plan that is fixed before the first trial, and the log of the trials."""

import hashlib
import json
import os
import random
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import StrictBool

from topawr.hardware.faults import Stop
from topawr.policies.validation import Count, Positive, stored, validated
from topawr.support.console import note, warn
from topawr.support.errors import TopawrError
from topawr.support.files import numbered, read_versioned, require_empty, shown, try_lock, write_json
from topawr.support.workspace import OUTPUTS
from topawr.trials.trials import Trial, read_trials

FORMAT_VERSION = 1
PLAN_FILE, TRIALS_FILE, ROLLOUTS = "plan.json", "trials.jsonl", "rollouts"
# Deleted to make room when the disk fills up.
_RESERVE_FILE, _RESERVE_BYTES = ".reserve", 256 * 1024


@stored
@dataclass(frozen=True)
class Conditions:
    """What must stay the same for trials to count together."""

    robot: str
    # A hash of each policy's weights.
    policies: list[str]
    judge: str
    rubric: list[str]
    time_limit: Positive
    # Of the simulated starting positions.
    seed: Count
    # On an arm: its cameras, units and limits. In an environment: the reward that counts as success.
    setup: str = ""

    @property
    def simulated(self) -> bool:
        return self.robot.startswith(("sim", "virtual", "env:"))


@stored
@dataclass(frozen=True)
class Plan:
    conditions: Conditions
    # For each policy. Under the sequential test it is the most that will be run.
    trials: Count
    sequential: StrictBool
    # For each starting position, the order in which the policies take it.
    order: list[list[Count]]
    # Where the policies were, for the reader.
    paths: list[str]

    def __post_init__(self) -> None:
        """A damaged plan would count the wrong trials."""
        policies = list(range(len(self.conditions.policies)))
        if len(self.paths) != len(policies) or any(sorted(order) != policies for order in self.order):
            raise ValueError("its order or its paths do not fit its policies")
        if self.trials != len(self.order):
            raise ValueError("its count of trials does not fit its order")

    def extended(self, trials: int) -> "Plan":
        policies = range(len(self.conditions.policies))
        shuffler = random.SystemRandom()  # so that nobody at the arm can know the order
        more = [shuffler.sample(policies, len(policies)) for _ in range(trials - len(self.order))]
        return replace(self, trials=trials, order=self.order + more)


class Log:
    """A folder with a plan and its trials."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder = folder
        self.plan = plan
        limits = len(plan.order), len(plan.paths), len(plan.conditions.rubric)
        self.trials, self._last_line = read_trials(folder / TRIALS_FILE, *limits)
        # False once a trial could not be written.
        self.intact = True

    def save_plan(self) -> None:
        try:
            write_json(self.folder / PLAN_FILE, {"format_version": FORMAT_VERSION, **asdict(self.plan)})
            (self.folder / _RESERVE_FILE).write_bytes(os.urandom(_RESERVE_BYTES))
        except OSError as error:
            raise TopawrError(f"Cannot write in {self.folder}: {error.strerror}.", "Give another --out.") from error

    def remaining(self) -> list[tuple[int, int]]:
        """Starting positions and policies, in the planned order."""
        done = {trial.slot for trial in self.trials if trial.outcome != "repeat"}
        planned = [(n, policy) for n, order in enumerate(self.plan.order[: self.plan.trials]) for policy in order]
        return [slot for slot in planned if slot not in done]

    def add(self, trial: Trial) -> None:
        """On disk before it returns. It never raises: the arm may be waiting to be parked."""
        self.trials.append(trial)
        self._append(asdict(trial))

    def amend(self, trial: Trial) -> None:
        """Replace the latest trial at its place in the plan. The file only ever grows, so no rewrite can lose it."""
        self.trials[max(n for n, logged in enumerate(self.trials) if logged.slot == trial.slot)] = trial
        self._append(asdict(trial) | {"amends": True})

    def forget_episodes_from(self, first: int) -> None:
        """A trial is logged before its recording is saved. After a kill between the two, its number is free again."""
        for trial in list(self.trials):
            if trial.episode is not None and trial.episode >= first:
                self.amend(replace(trial, episode=None))

    def require_intact(self) -> None:
        if not self.intact:
            raise Stop("The trial log cannot be written.", "Free some disk space.", "park")

    def _append(self, content: dict[str, Any]) -> None:
        self._last_line += 1
        line = json.dumps(content | {"line": self._last_line})
        for _ in range(2):
            with suppress(OSError), (self.folder / TRIALS_FILE).open("ab+", buffering=0) as file:
                file.seek(max(0, file.tell() - 1))
                data = (b"" if file.read(1) in (b"", b"\n") else b"\n") + f"{line}\n".encode()
                if file.write(data) == len(data):
                    os.fsync(file.fileno())
                    return
            with suppress(OSError):
                (self.folder / _RESERVE_FILE).unlink()
        self.intact = False
        warn(f"Cannot write to {self.folder / TRIALS_FILE}. Add this line to it by hand:\n{line}")


def open_log(
    conditions: Conditions,
    paths: Sequence[Path],
    trials: int,
    sequential: bool,
    out: Path | None,
    held: ExitStack | None = None,
) -> Log:
    """Continue the plan in `out`, or else one here that fits; otherwise make a new one. `held` keeps its lock."""
    folder = out or _default_folder(conditions, trials, sequential)
    lock = try_lock(folder)
    if lock is None:
        raise TopawrError(f"Another topawr is running the trials in {folder}.", "Let it finish.")
    if held:
        held.callback(lock.release)
    for scratch in _half_saved_plans(folder):
        scratch.unlink()
    saved = _read_plan(folder)
    if saved is None:
        require_empty(folder, "--out")
        empty = Plan(conditions, 0, sequential, [], [str(path.resolve()) for path in paths])
        return Log(folder, empty.extended(trials))
    if changed := [key for key, value in asdict(conditions).items() if getattr(saved.conditions, key) != value]:
        raise TopawrError(f"{folder} holds a plan with other {', '.join(changed)}.", "Give another --out.")
    if not _continues(saved, conditions, trials, sequential):
        more = " To add trials to it, give --sequential." if len(paths) > 1 else ""
        raise TopawrError(
            f"{folder} holds a {'sequential' if saved.sequential else 'fixed'} plan of {saved.trials} trials.",
            f"Keep that count, or give another --out.{more}",
        )
    log = Log(folder, saved)
    log.plan = replace(saved, sequential=sequential).extended(trials)
    note(f"Continuing {shown(folder)}, which holds {len(log.trials)} trials. For new trials, give another --out.")
    return log


def read_log(folder: Path) -> Log:
    plan = _read_plan(folder)
    if plan is None:
        raise TopawrError(f"{folder} holds no {PLAN_FILE}.", "Give the folder that `topawr eval` printed.")
    return Log(folder, plan)


def _continues(saved: Plan, conditions: Conditions, trials: int, sequential: bool) -> bool:
    """Adding trials after a look at the result would break the fixed test."""
    count_fits = trials >= saved.trials if sequential else trials == saved.trials and not saved.sequential
    return saved.conditions == conditions and count_fits


def _default_folder(conditions: Conditions, trials: int, sequential: bool) -> Path:
    robot = re.sub(r"\W", "-", conditions.robot)  # Windows allows no colon in a name
    name = f"{robot}-{hashlib.sha256(repr(conditions).encode()).hexdigest()[:8]}"
    for folder in numbered(OUTPUTS / "eval" / name):
        saved = _read_plan(folder)
        is_unused = not folder.exists() or (folder.is_dir() and set(folder.iterdir()) <= set(_half_saved_plans(folder)))
        if is_unused or (saved and _continues(saved, conditions, trials, sequential)):
            break
    return folder


def _half_saved_plans(folder: Path) -> list[Path]:
    """What `write_json` leaves when it is killed."""
    return list(folder.glob(f".{PLAN_FILE}.*.tmp"))


def _read_plan(folder: Path) -> Plan | None:
    remedy = "Restore it, or give another --out."
    return read_versioned(folder / PLAN_FILE, FORMAT_VERSION, partial(validated, Plan), remedy)
