"""The fitted reward against the truth of the realistic simulator, with no labels. The demonstrations are scripted.

    python -m benchmarks.simulated_truth

Each task has its own seed, and recordings are kept. Seeds from 100 up are for tuning.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import typer
from scipy.stats import spearmanr

import topawr
from topawr.assess.curves import curves_of
from topawr.assess.success import roc_auc
from topawr.assess.weighting.advantage import chunk_advantage
from topawr.labels.file import PREVIEW_HORIZON, read_labels
from topawr.sim.tasks import TASKS
from topawr.sim.truth import TRUTH_FILE, read_truth
from topawr.support.console import quiet

# ACT's default chunk, and that of the simulated recipes.
HORIZONS = (PREVIEW_HORIZON, 20)


def _row(task: str, seed: int) -> str:
    data = Path("datasets", f"{task}-realistic-20hz-{seed}")
    with quiet():
        if not (data / TRUTH_FILE).exists():
            shutil.rmtree(data, ignore_errors=True)
            topawr.sim_record(task, 50, data, seed=seed)
        first, second = (topawr.relabel(data, reward="fitted", name=f"seed-{n}", seed=n) for n in (0, 1))
    truth, curves = read_truth(data), curves_of(read_labels(first.path))
    endings = np.array([curve.progress[-1] for curve in curves.values()])
    success = np.array([truth[index]["success"] for index in curves])
    compared = success | np.array([truth[index]["failure"] == "empty_handed" for index in curves])
    aucs = roc_auc(endings, success), roc_auc(endings[compared], success[compared])
    both = [curve.progress for curve in curves.values()], [np.array(truth[index]["progress"]) for index in curves]
    correlations = [
        np.corrcoef([np.concatenate([chunk_advantage(x, horizon) for x in side]) for side in both])[0, 1]
        for horizon in HORIZONS
    ]
    seeds = spearmanr(*(pq.read_table(each.path)["topawr.weight"].to_numpy() for each in (first, second))).statistic
    called = np.isin(list(curves), first.detection.failed)
    calls = f"{(called & ~success).sum()} of {(~success).sum()} | {(called & success).sum()} of {success.sum()}"
    cells = " | ".join("" if x is None else f"{x:.3f}" for x in (*aucs, *correlations, seeds))
    return f"| {task} | {cells} | {calls} | {first.signal.verdict} |"


def main(out: Path = Path("outputs/benchmark"), first_seed: int = 0) -> None:
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    headings = ["Task", "AUC", "AUC, empty-handed", *(f"Advantages, {n} frames" for n in HORIZONS), "Two seeds"]
    headings += ["Failures called", "Successes called failed", "Verdict"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for number, task in enumerate(TASKS):
        print(_row(task, first_seed + number), flush=True)


if __name__ == "__main__":
    typer.run(main)
