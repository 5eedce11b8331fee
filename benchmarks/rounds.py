"""Do rounds of `topawr improve` make a half-working policy reliable?

    python -m benchmarks.rounds --jobs 2

Everything is simulated, and the operator is scripted. Each figure is of new starting positions, with no help. Each seed
has its own demonstrations and positions, which all its methods share. Finished steps are kept, so it continues after
an interruption. Seeds from 100 up are for tuning.
"""

import json
import math
import multiprocessing
import os
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import typer
import yaml

import topawr
from benchmarks import gains
from benchmarks.conditioning import conditioning
from benchmarks.weighting import mean_and_interval
from topawr.policies.checkpoint import checkpoint_folder, weights_digest
from topawr.policies.entrants import load_entrant
from topawr.rounds.folder import Folder
from topawr.rounds.result import ImproveResult
from topawr.support.console import quiet
from topawr.training.record import stored_recipe
from topawr.trials.plan import TRIALS_FILE, read_log

ROUNDS = 3
FIRST, IMPROVED = "first policy", "three rounds"
# These train once, from the first policy, for as many steps as all the rounds together.
UNWEIGHTED, MORE_DEMOS, SUCCESSES = "same data unweighted", "more demonstrations", "successful rollouts added"
# Three ways to train the last round. Each has its data and its number of steps.
CONTINUED, CONDITIONED, ANEW = "weights", "conditioning", "weights anew"
DESIGNS = (CONTINUED, CONDITIONED, ANEW)


@dataclass(frozen=True)
class Study:
    # The study of benchmarks.gains whose policy, with the default weights, the rounds begin with.
    start: str
    trials: int
    helped: bool
    baselines: tuple[str, ...] = ()
    # Earlier seeds of this study were used to choose settings, so they are no test.
    first_seed: int = 0


STUDIES = {
    "take-overs": Study("sim-flawed-cameras", 20, True, (UNWEIGHTED, MORE_DEMOS, *DESIGNS)),
    "alone": Study("sim-flawed-cameras", 50, False, (SUCCESSES,), first_seed=5),
    "pusht": Study("pusht-50", 50, False),
}


@dataclass(frozen=True)
class Job:
    name: str
    seed: int

    @property
    def study(self) -> Study:
        return STUDIES[self.name]

    @property
    def folder(self) -> Path:
        return Path("rounds", f"{self.name}-{self.seed}")

    @property
    def robot(self) -> tuple[str, dict]:
        return ("env:pusht", {"success_reward": gains.PUSHT_SUCCESS}) if self.name == "pusht" else ("sim", {})

    @cached_property
    def first(self) -> Path:
        job = gains.Job(self.study.start, gains.PRUNE, self.seed, ())
        if job.result() is None:
            gains.run_job(job)
        return job.folder

    @cached_property
    def rounds(self) -> ImproveResult:
        robot, more = self.robot
        more |= {"out": self.folder / "improve", "seed": self.seed, "scripted_operator": self.study.helped}
        return topawr.improve(robot, ROUNDS, self.study.trials, self.first, **more)

    def policy(self, method: str) -> Path:
        if method in (FIRST, IMPROVED):
            return self.first if method == FIRST else self.rounds.best
        folder, out = Folder(self.rounds.output_dir), self.folder / method.replace(" ", "-")
        rollouts = [folder.rollouts(index) for index in range(ROUNDS)]
        extra, steps = rollouts, [stored_recipe(folder.policy(index + 1))[1].steps for index in range(ROUNDS)]
        if method == MORE_DEMOS:
            extra = [self._more_demos()]
        elif method == SUCCESSES:
            extra = [x for index in range(ROUNDS) for x in self._successes(folder, index)]
        settings = {
            "steps": steps[-1] if method in DESIGNS else sum(steps),
            "dataset": {"extra": extra},
            "policy": {"path": None if method == ANEW else checkpoint_folder(self.first)},
            "weighting": {"method": "uniform" if method == UNWEIGHTED else "prune"},
        }
        with conditioning() if method == CONDITIONED else nullcontext():
            return _trained(out, self.first / "recipe.yaml", **settings)

    def success(self, method: str) -> float:
        """In per cent. A policy that two methods share is tested once."""
        policy, (robot, more) = self.policy(method), self.robot
        digest, first = (weights_digest(checkpoint_folder(each)) for each in (policy, self.first))
        out = self.first / "eval" if digest == first else Path("rounds", "tests", f"{self.seed}-{digest}")
        if not (out / TRIALS_FILE).is_file() or read_log(out).remaining():
            topawr.evaluate(robot, gains.TRIALS, policy, out=out, seed=self.seed, record=False, **more)
        return 100 * float(np.mean([trial.succeeded for trial in read_log(out).trials]))

    def _more_demos(self) -> Path:
        """By the same demonstrator, for as long as all the trials took: the operator watched every one."""
        out, card = self.folder / "more", load_entrant(self.first).card
        seconds = sum(each.seconds for each in [self.rounds.start, *self.rounds.rounds])
        if not (out / "scores/topawr.parquet").is_file():
            shutil.rmtree(out, ignore_errors=True)
            topawr.sim_record("pick_cube", math.ceil(seconds / card.seconds), out, seed=10_000 + self.seed)
            topawr.relabel(out, reward="fitted", model=card.labels, check=False)
        return out

    def _successes(self, folder: Folder, index: int) -> list[Path]:
        """A profile with a copy of a round's successes. Without its take-over column they count as demonstrations."""
        episodes = [trial.episode for trial in read_log(folder.trials(index)).trials if trial.succeeded]
        copy, profile = self.folder / f"successes-{index}", self.folder / f"successes-{index}.yaml"
        if episodes and not profile.is_file():
            shutil.copytree(folder.rollouts(index), copy, dirs_exist_ok=True)
            info = json.loads((copy / "meta/info.json").read_text())
            del info["features"]["intervention"]
            (copy / "meta/info.json").write_text(json.dumps(info))
            profile.write_text(yaml.safe_dump({"repo_id": str(copy.resolve()), "episodes": episodes}))
        return [profile] if episodes else []


def _trained(out: Path, recipe: Path, **values: object) -> Path:
    if not (out / "done").exists():
        shutil.rmtree(out, ignore_errors=True)
        topawr.train(recipe, output_dir=out, **values)
        (out / "done").touch()
    return out


def _run(task: tuple[Job, tuple[str, ...]]) -> dict[str, float]:
    job, methods = task
    rates = {}
    for method in methods:
        with quiet():
            rates[method] = job.success(method)
        print(f"{job.name}, {method}, seed {job.seed}: {rates[method]:.0f}%", flush=True)
    return rates


def main(
    out: Path = Path("outputs/gains"),
    jobs: int = 2,
    studies: str = ",".join(STUDIES),
    methods: str = "",
    seeds: int = 5,
    first_seed: int | None = None,
) -> None:
    """--studies and --methods take names with commas between them. The default folder is that of benchmarks.gains."""
    (out / "datasets").mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    os.environ["OMP_NUM_THREADS"] = "1"  # one core for each job; results then do not depend on their number
    rows = []
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        for name in studies.split(","):
            baselines = [x for x in STUDIES[name].baselines if not methods or x in methods.split(",")]
            chosen = (FIRST, IMPROVED, *baselines)
            first = STUDIES[name].first_seed if first_seed is None else first_seed
            tasks = [(Job(name, seed), chosen) for seed in range(first, first + seeds)]
            results = pool.map(_run, tasks, chunksize=1)
            rates = {method: np.array([each[method] for each in results]) for method in chosen}
            for method, rate in rates.items():
                lead = mean_and_interval(rates[IMPROVED] - rate, "+") if method != IMPROVED else ""
                rows.append(f"| {name} | {method} | {mean_and_interval(rate)} | {lead} |")
    print("\n".join(["| Study | Method | Success in % | Lead of the rounds |", "|---|---|---|---|", *rows]))


if __name__ == "__main__":
    typer.run(main)
