"""What `topawr improve` returns and prints."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from topawr.rounds.folder import Folder, Setup
from topawr.rounds.rounds import Round, best_round, outlook
from topawr.rounds.weak_spot import WeakSpot
from topawr.support.files import shown
from topawr.support.result import Result

# The two halves of a round, which may be on different machines.
COLLECT, TRAIN = "collect", "train"


@dataclass(frozen=True)
class ImproveResult(Result):
    robot: str
    simulated: bool
    output_dir: Path
    # The first policy's trials, once they are done.
    start: Round | None
    rounds: list[Round]
    # The folder of the best policy so far. The trials that chose it are not a test of it.
    best: Path
    # Whether another round is likely to help, and why.
    worth_another_round: bool
    outlook: str
    # Where the best policy fails, if its trials have been labelled.
    weak_spot: WeakSpot | None
    # The numbers of the rounds that are not finished, and why.
    skipped: list[int]
    stopped: str | None
    next_command: str

    @classmethod
    def of(
        cls,
        folder: Folder,
        setup: Setup,
        done: list[Round],
        rounds: int,
        simulated: bool,
        stopped: str | None,
        spot: WeakSpot | None,
        station: Mapping[str, Any],
        next_half: str | None,
    ) -> "ImproveResult":
        """`done` begins with round 0. `station` has the flags that reach the robot. `next_half` is for --only."""
        first, best = folder.policy(0), best_round(done).policy if done else folder.policy(0)
        worth, why = outlook(done) if done else (True, "")
        again = ["improve", "--robot", setup.robot, "--out", shown(folder.path), "--rounds"]
        if stopped and next_half:
            half = [COLLECT, *_flags(station)] if next_half == COLLECT else [TRAIN]
            words = [*again, str(rounds), "--only", *half]
        elif stopped or (worth and best == first):
            words = [*again, str(max(rounds, len(done))), *_flags(station)]
        else:
            why += f" That would be --rounds {len(done)}." if worth else ""
            words = _test(setup, list(dict.fromkeys([best, first])), station)
        return cls(
            robot=setup.robot,
            simulated=simulated,
            output_dir=folder.path,
            start=done[0] if done else None,
            rounds=done[1:],
            best=best,
            worth_another_round=worth,
            outlook=why,
            weak_spot=spot,
            skipped=list(range(max(1, len(done)), rounds + 1)),
            stopped=stopped,
            next_command=shlex.join(["topawr", *words]),
        )

    def summary(self) -> str:
        every = [self.start, *self.rounds] if self.start else []
        lines = []
        if every:
            kind = "simulated trials" if self.simulated else "trials"
            later = "".join(f" Round {each.round}: {each.successes}." for each in self.rounds)
            lines.append(f"Successes in {every[0].trials} {kind}. First policy: {every[0].successes}.{later}")
        if any(each.interventions for each in every):
            counts = " → ".join(str(each.interventions) for each in every)
            lines.append(f"Take-overs: {counts}. A trial with a take-over is not counted as a success.")
        elif added := sum(each.demonstrations for each in every):
            lines.append(f"{added} new demonstrations were recorded, at failed starts and in gaps.")
        if self.rounds:
            which = "is still the first one" if self.best == every[0].policy else "so far"
            lines.append(f"The best policy {which}: {shown(self.best)}")
            won = next(each.successes for each in every if each.policy == self.best)
            is_ahead = self.best == every[0].policy or won > every[0].successes
            why = "It may have won by luck" if is_ahead else "It had no more successes, but it learned from more"
            lines.append(f"{why}. Only new trials can test it.")
        lines += [self.weak_spot.summary()] if self.weak_spot else []
        lines.append(self.stopped or self.outlook)
        lines += [f"To see the rounds: topawr report {shlex.quote(shown(self.output_dir))}"] if every else []
        return "\n".join([*lines, f"Next: {self.next_command}"])


def _test(setup: Setup, policies: list[Path], station: Mapping[str, Any]) -> list[str]:
    """New trials, with no help."""
    trials = 100 if setup.robot == "sim" or setup.robot.startswith("env:") else 20
    flags = _flags({**station, "teleop_port": None, "success_reward": setup.success_reward})
    return [
        "eval",
        "--robot",
        setup.robot,
        "--trials",
        str(trials),
        *(f"--policy={shown(x)}" for x in policies),
        *flags,
    ]


def _flags(station: Mapping[str, Any]) -> list[str]:
    pairs = [("camera", f"{name}={source}") for name, source in station.get("cameras", {}).items()]
    pairs += [(key, value) for key, value in station.items() if key != "cameras" and value is not None]
    return [f"--{key.replace('_', '-')}{'' if value is True else f'={value}'}" for key, value in pairs]
