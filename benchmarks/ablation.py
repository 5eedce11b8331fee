"""What does each rule earn? Each is switched off in turn. The policies are trained and tried in the simulator.

python -m benchmarks.ablation
"""

import multiprocessing
import os
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import typer

import topawr
from benchmarks.gains import PRUNE, PUSHT, STUDIES, Job, labelled, run_job
from benchmarks.rules import NOTHING, RULES, switched_off
from benchmarks.weighting import mean_and_interval
from topawr.assess.assessment import assess
from topawr.assess.facts import read_facts
from topawr.assess.pieces import KEPT
from topawr.data.dataset import open_dataset
from topawr.labels.file import label_path
from topawr.labels.match import read_labelled
from topawr.sim.truth import read_truth
from topawr.support.arrays import Mask
from topawr.support.console import quiet

REAL = ("so100_ball_v20", "cr5_banana_v21", "pusht_v30")
# Policies are trained only without a rule that changes this share of the frames. Trials could not show less.
_MEASURABLE = 0.005


def _real(name: str) -> Path:
    if not label_path(folder := Path("datasets", name)).exists():
        shutil.copytree(PUSHT.with_name(name), folder, copy_function=shutil.copyfile, dirs_exist_ok=True).chmod(0o755)
        topawr.relabel(folder, reward="fitted")
    return folder


@cache
def kept(data: Path, rule: str) -> list[Mask]:
    """For each episode, the frames that training sees without this rule."""
    dataset = open_dataset(str(data))
    with switched_off(rule), quiet():
        facts = read_facts(dataset, dataset.episodes, read_labelled(label_path(data), dataset.episodes))
        return [each.reasons == KEPT for each in assess(facts).episodes.values()]


def _changes(recordings: list[Path], rule: str) -> tuple[float, float]:
    """The shares of all frames that training gains, and that it loses."""
    without, usual = (np.hstack([x for data in recordings for x in kept(data, name)]) for name in (rule, NOTHING))
    return float((without & ~usual).mean()), float((usual & ~without).mean())


def _successes_lost(data: Path, rule: str) -> int:
    return sum(x["success"] and not kept(data, rule)[index].any() for index, x in read_truth(data).items())


def _success(study: str, rule: str, seed: int) -> float:
    job = Job(study, PRUNE, seed, (f"rubric=['without {rule}']",))  # the rubric only tells the folders apart
    if job.result() is None:
        with switched_off(rule):
            run_job(job)
    return 100 * job.result()["successes"] / job.result()["trials"]


def main(
    out: Path = Path("outputs/gains"),
    jobs: int = 2,
    study: str = "sim-flawed-position",
    rules: str = ",".join(RULES),
    seeds: int = 5,
    train: bool = True,
) -> None:
    (out / "datasets").mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    os.environ["OMP_NUM_THREADS"] = "1"
    with quiet():
        simulated, real = [labelled(STUDIES[study].data, seed) for seed in range(seeds)], list(map(_real, REAL))
    print(f"| Switched off | Success, in points | Successes lost | Frames in %: simulated | {' | '.join(REAL)} |")
    print("|---" * (4 + len(REAL)) + "|")
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:

        def rates(rule: str) -> np.ndarray:
            return np.array(pool.starmap(_success, [(study, rule, seed) for seed in range(seeds)], chunksize=1))

        for rule in rules.split(","):
            changes = [_changes(simulated, rule), *(_changes([data], rule) for data in real)]
            success = ""
            if train and rule == NOTHING:
                success = mean_and_interval(rates(NOTHING))
            elif train and sum(changes[0]) >= _MEASURABLE:
                success = mean_and_interval(rates(rule) - rates(NOTHING), "+")
            frames = " | ".join(f"+{100 * gained:.2f} −{100 * lost:.2f}" for gained, lost in changes)
            print(f"| {rule} | {success} | {sum(_successes_lost(x, rule) for x in simulated)} | {frames} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
