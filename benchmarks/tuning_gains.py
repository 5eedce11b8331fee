"""Does TOPReward, with a tuned SmolVLM2-256M, give a better policy than plain cloning?

    python -m benchmarks.tuning_gains

The model has its real weights. It is tuned once, with no outcomes, on a recording of its own, and then labels each
seed's recording. The episodes are scripted, and every trial is simulated: the data, the policy and the trials are
those of `benchmarks.gains`. Finished work is kept, so it continues after an interruption.
"""

import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer

import topawr
from benchmarks.gains import PLAIN, TRIALS, labelled
from benchmarks.tuning import SIMULATED, recording, tuned
from benchmarks.weighting import mean_and_interval
from topawr.commands.tune import PENALTY
from topawr.data.dataset import open_dataset
from topawr.labels.file import label_path
from topawr.support.files import write_json

# `prune` also finds evidence in the joints, which needs no reward. The clock shows how much that alone gives.
TUNED, CLOCK = "tuned topreward", "a clock"


def _tuned_labels(data: Path) -> Path:
    if not (path := label_path(data, "tuned")).exists():
        root, options = recording(SIMULATED)
        adapter = tuned(root, PENALTY, **options)["adapter"]
        # Named, so that it gets no fitted witness, which would decide the weights in its place.
        result = topawr.relabel(data, reward="topreward", model=adapter, name="tuned", fps=options["fps"], device="cpu")
        print(result.summary(), flush=True)
    return path


def _clock_labels(data: Path) -> Path:
    """The share of the episode's time, as another program's scores."""
    lengths, path = [episode.length for episode in open_dataset(str(data)).episodes], Path(f"{data}-clock.parquet")
    columns = {
        "episode_index": np.repeat(np.arange(len(lengths)), lengths),
        "frame_index": np.concatenate([np.arange(length) for length in lengths]),
        "progress": np.concatenate([np.linspace(0, 1, length) for length in lengths]),
    }
    pq.write_table(pa.table(columns), path)
    return path


def _success(method: str, seed: int) -> float:
    run = Path("runs", f"{method}-{seed}".replace(" ", "-"))
    if not (file := run / "result.json").exists():
        shutil.rmtree(run, ignore_errors=True)
        dataset = {"repo_id": (data := labelled("sim-flawed", seed))}
        if method != PLAIN:
            dataset["labels"] = (_tuned_labels if method == TUNED else _clock_labels)(data).resolve()
        # If the tuning failed, its policy still counts.
        settings = f"weighting.method={'uniform' if method == PLAIN else 'prune'}", f"seed={seed}", "allow_clock=true"
        topawr.train("awr_sim_pick_cube", *settings, dataset=dataset, output_dir=run)
        (tally,) = topawr.evaluate("sim", TRIALS, run, out=run / "eval", seed=seed, record=False).policies
        write_json(file, asdict(tally))
    result = json.loads(file.read_text())
    print(f"{method}, seed {seed}: {result['successes']}/{result['trials']}", flush=True)
    return 100 * result["successes"] / result["trials"]


def main(out: Path = Path("outputs/tuning"), seeds: int = 5, first_seed: int = 0) -> None:
    """The default folder shares the adapter with benchmarks.tuning."""
    out.mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    methods, chosen = (PLAIN, CLOCK, TUNED), range(first_seed, first_seed + seeds)
    rates = np.array([[_success(method, seed) for method in methods] for seed in chosen]).T
    print("| Labels | Success in % | Lead of the tuned model |\n|---|---|---|")
    for method, rate in zip(methods, rates, strict=True):
        lead = mean_and_interval(rates[-1] - rate, "+") if method != TUNED else ""
        print(f"| {method} | {mean_and_interval(rate)} | {lead} |")


if __name__ == "__main__":
    typer.run(main)
