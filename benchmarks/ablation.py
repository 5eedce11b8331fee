"""What does each kind of flaw earn? Each is passed over in turn. It is all scripted and simulated.

python -m benchmarks.ablation
"""

import json
import multiprocessing
import os
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer

from benchmarks.gains import PRUNE, STUDIES, Job, labelled, run_job
from benchmarks.weighting import mean_and_interval
from topawr.assess.flaws.registry import FLAWS
from topawr.sim.truth import read_truth
from topawr.training.record import RECORD_FILE

NOTHING = "nothing"


def _job(study: str, reason: str, seed: int) -> Job:
    """The rubric only tells the folders apart."""
    return Job(study, PRUNE, seed, (f"rubric=[without {reason}]",))


def _run(study: str, reason: str, seed: int) -> tuple[float, int]:
    """Success in %, and how many successful demonstrations training did not see at all."""
    job = _job(study, reason, seed)
    if job.result() is None:
        with patch("topawr.assess.assessment.FLAWS", [flaw for flaw in FLAWS if flaw.reason != reason]):
            run_job(job)
    truth, record = read_truth(labelled(STUDIES[study].data, seed)), json.loads((job.folder / RECORD_FILE).read_bytes())
    episodes = zip(record["datasets"][0]["episodes"], record["pieces"], strict=True)
    lost = sum(truth[index]["success"] and not pieces for index, pieces in episodes)
    return 100 * job.result()["successes"] / job.result()["trials"], lost


def main(
    out: Path = Path("outputs/gains"),
    jobs: int = 2,
    study: str = "sim-flawed-position",
    reasons: str = "failed,idle,regrasp,undone",
    seeds: int = 5,
) -> None:
    (out / "datasets").mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    os.environ["OMP_NUM_THREADS"] = "1"
    names = [NOTHING, *reasons.split(",")]
    for seed in range(seeds):  # before any flaw is switched off
        labelled(STUDIES[study].data, seed)
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        runs = pool.starmap(_run, [(study, name, seed) for name in names for seed in range(seeds)], chunksize=1)
    rates, lost = np.reshape(runs, (len(names), seeds, 2)).transpose(2, 0, 1)
    print("| Passed over | Success in % | By seed | Change | Successes lost |\n|---|---|---|---|---|")
    for name, rate, count in zip(names, rates, lost, strict=True):
        by_seed, change = ", ".join(f"{x:.0f}" for x in rate), mean_and_interval(rate - rates[0], "+")
        print(f"| {name} | {mean_and_interval(rate)} | {by_seed} | {change} | {count.sum():.0f} |")


if __name__ == "__main__":
    typer.run(main)
