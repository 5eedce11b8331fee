"""Do rounds of `topawr improve` make a half-working policy reliable, and which remedy does it best?

    python -m benchmarks.rounds --jobs 2

Everything is simulated, in the wide area, and the operator is scripted. Each figure is of new starting positions, with
no help. Each seed has its own demonstrations and positions, which all its methods share. Finished steps are kept, so it
continues after an interruption. Seeds 0 to 6, and those from 100 up, are for tuning the default.
"""

import json
import multiprocessing
import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import typer

import topawr
from benchmarks import gains
from benchmarks.weighting import mean_and_interval
from topawr.rounds.result import ImproveResult
from topawr.support.console import quiet
from topawr.training.record import stored_recipe

ROUNDS, TRIALS, FIRST_EPISODES = 3, 20, 24
FIRST, DEFAULT = "first policy", "demonstrations"
# The arguments of `improve`.
ROUND_METHODS = {
    DEFAULT: {"scripted_operator": True},
    "take-overs": {"scripted_operator": True, "remedy": "take-overs"},
    "both": {"scripted_operator": True, "remedy": "both"},
    "trained on": {"scripted_operator": True, "anew": False},
    "no operator": {},
}
# Demonstrations from anywhere, by the same operator: as many as the default got, or for as long as it and its trials
# took. One new policy learns from them, for as many steps as the default's last.
SAME_COUNT, SAME_TIME = "as many ordinary demonstrations", "ordinary demonstrations for the same time"
METHODS = (FIRST, *ROUND_METHODS, SAME_COUNT, SAME_TIME)


@dataclass(frozen=True)
class Job:
    seed: int

    @property
    def folder(self) -> Path:
        return Path("rounds", str(self.seed)).resolve()

    @cached_property
    def first(self) -> Path:
        data, run = self.folder / "demonstrations", self.folder / "first"
        if not (data / "scores/topawr.parquet").is_file():
            shutil.rmtree(data, ignore_errors=True)
            topawr.sim_record("pick_cube", FIRST_EPISODES, data, seed=self.seed, area="wide")
            topawr.relabel(data, reward="fitted", seed=self.seed)
        return trained(run, "awr_sim_fast", dataset={"repo_id": data}, seed=self.seed)

    def rounds(self, method: str) -> ImproveResult:
        out = self.folder / f"rounds-{method.replace(' ', '-')}"
        return topawr.improve("sim", ROUNDS, TRIALS, self.first, out=out, seed=self.seed, **ROUND_METHODS[method])

    def result(self, method: str) -> dict:
        """The success in per cent, and how many episodes the operator added."""
        file = self.folder / f"{method.replace(' ', '-')}.json"
        if not file.is_file():
            policy, episodes = self._policy(method)
            shutil.rmtree(out := file.with_suffix(".eval"), ignore_errors=True)
            (tally,) = topawr.evaluate("sim", gains.TRIALS, policy, out=out, seed=self.seed, record=False).policies
            file.write_text(json.dumps({"success": 100 * tally.successes / tally.trials, "episodes": episodes}))
        return json.loads(file.read_text())

    def _policy(self, method: str) -> tuple[Path, int]:
        if method == FIRST:
            return self.first, 0
        result = self.rounds(method if method in ROUND_METHODS else DEFAULT)
        played = [result.start, *result.rounds]
        count = sum(each.demonstrations for each in played)
        if method in ROUND_METHODS:
            return result.best, count
        data = self.folder / f"{method.replace(' ', '-')}-data"
        shutil.rmtree(data, ignore_errors=True)
        shutil.copytree(self.folder / "demonstrations", data, ignore=shutil.ignore_patterns("scores", "sim_truth.*"))
        topawr.record("sim", count, data, steer=False, seed=10_000 + self.seed)
        seconds = sum(each.seconds for each in played) if method == SAME_TIME else 0
        while seconds > 0:
            seconds -= topawr.record("sim", 1, data, steer=False, seed=10_000 + self.seed).seconds
            count += 1
        topawr.relabel(data, reward="fitted", seed=self.seed)
        steps = stored_recipe(result.rounds[-1].policy)[1].steps
        run = self.folder / method.replace(" ", "-")
        return trained(run, "awr_sim_fast", dataset={"repo_id": data}, steps=steps, seed=self.seed), count


def trained(out: Path, recipe: str, **values: object) -> Path:
    if not (out / "done").exists():
        shutil.rmtree(out, ignore_errors=True)
        topawr.train(recipe, output_dir=out, **values)
        (out / "done").touch()
    return out


def _run(task: tuple[Job, list[str]]) -> dict[str, dict]:
    job, methods = task
    results = {}
    for method in methods:
        with quiet():
            results[method] = job.result(method)
        print(f"{method}, seed {job.seed}: {results[method]}", flush=True)
    return results


def main(
    out: Path = Path("outputs/gains"),
    jobs: int = 2,
    methods: str = ",".join(METHODS),
    seeds: int = 5,
    first_seed: int = 7,
) -> None:
    """--methods takes names with commas between them."""
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    os.environ["OMP_NUM_THREADS"] = "1"  # one core for each job; results then do not depend on their number
    tasks = [(Job(seed), methods.split(",")) for seed in range(first_seed, first_seed + seeds)]
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        results = pool.map(_run, tasks, chunksize=1)
    print("| Method | Success in % | By seed | New demonstrations | Lead of the default |\n|---|---|---|---|---|")
    rates = {method: np.array([each[method]["success"] for each in results]) for method in results[0]}
    for method, rate in rates.items():
        lead = mean_and_interval(rates[DEFAULT] - rate, "+") if DEFAULT in rates.keys() - {method} else ""
        episodes = np.mean([each[method]["episodes"] for each in results])
        by_seed = ", ".join(f"{x:.0f}" for x in rate)
        print(f"| {method} | {mean_and_interval(rate)} | {by_seed} | {episodes:.0f} | {lead} |")


if __name__ == "__main__":
    typer.run(main)
