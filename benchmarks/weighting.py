"""Does weighting make better policies? All of it is simulated, with scripted demonstrations.

    python -m benchmarks.weighting --jobs 2

Each seed has its own recording, initial weights and 100 starting positions, which all its methods share.
Finished runs are kept, so it continues after an interruption. Seeds from 100 up are for tuning.
"""

import json
import multiprocessing
import os
import shutil
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import typer
from filelock import FileLock
from scipy import stats

import topawr
from benchmarks import scripted_rewards
from topawr.labels.file import label_path
from topawr.sim.truth import read_truth
from topawr.support.console import quiet

TASKS = ("pick_cube", "cube_in_cup", "stack_cubes")
SEEDS = range(5)
TRIALS = 100
MILD_MIX = {"clean": 20, "miss": 11, "pause": 6, "drop": 6, "fail": 7}

# The labels and the weighting of each method.
METHODS = {
    "BC": (None, "uniform"),
    "successful episodes only": (None, "uniform"),
    "awr, true progress": ("true", "awr"),
    "awr, simulated VLM": ("simulated_vlm", "awr"),
    "awr, graph": ("graph", "awr"),
    "awr, pure noise": ("noise", "awr"),
    "paper_v1, simulated VLM": ("simulated_vlm", "paper_v1"),
    "paper_v2, simulated VLM": ("simulated_vlm", "paper_v2"),
    "shuffled, true progress": ("true", "shuffled"),
}


@dataclass(frozen=True)
class Study:
    name: str
    methods: tuple[str, ...]
    tasks: tuple[str, ...] = TASKS[:1]
    seeds: range = SEEDS
    settings: tuple[str, ...] = ()
    recipe: str | None = None
    mild: bool = False
    fps: int = 20


STUDIES = (
    Study("main", tuple(METHODS)[:5], TASKS),
    Study("controls", ("BC", *tuple(METHODS)[5:9])),
    Study("mild mix", ("BC", "awr, simulated VLM"), mild=True),
    Study("three times the steps", ("BC", "awr, true progress"), settings=("steps=4500",)),
    Study("diffusion", ("BC", "awr, true progress"), settings=("policy.type=diffusion",)),
    Study(
        "camera, 30 Hz, chunk 100",
        ("BC", "awr, graph"),
        seeds=range(1),
        settings=("policy.chunk_size=100", "policy.n_action_steps=100"),
        recipe="awr_sim_camera",
        fps=30,
    ),
)

type Job = tuple[Study, str, str, int]


def _folders(job: Job) -> tuple[Path, Path]:
    """Of the recording and of the run. Studies that need the same one share it."""
    study, method, task, seed = job
    kind = "mild" if study.mild else "flawed"
    data = f"{task}-{kind}-{study.fps}hz-{seed}"
    return Path("datasets", data), Path("runs", data, "+".join([method, *study.settings]).replace(" ", ""))


def _run(job: Job) -> None:
    study, method, task, seed = job
    (data, run), (reward, weighting) = _folders(job), METHODS[method]
    with quiet(), FileLock(f"{data}.lock"):
        if not (data / scripted_rewards.TRUTH_FILE).exists():
            shutil.rmtree(data, ignore_errors=True)
            topawr.sim_record(
                task, 50, data, seed=seed, fps=study.fps, mix=MILD_MIX if study.mild else None, scene="clean"
            )
        if reward == "graph" and not label_path(data, reward).exists():
            topawr.relabel(data, reward=reward, name=reward)
        elif reward and not label_path(data, reward).exists():
            scripted_rewards.write_labels(data, reward, seed)
    successes = [index for index, episode in read_truth(data).items() if episode["success"]]
    dataset = {"repo_id": data, "labels": reward, "episodes": successes if "successful" in method else None}
    shutil.rmtree(run, ignore_errors=True)
    with quiet():
        settings = (*study.settings, f"weighting.method={weighting}", f"seed={seed}")
        trained = topawr.train(
            study.recipe or f"awr_sim_{task}", *settings, dataset=dataset, output_dir=run, allow_clock=True
        )
        (tally,) = topawr.evaluate("sim", TRIALS, run, out=run / "eval", seed=seed, record=False).policies
    (run / "result.json").write_text(json.dumps(asdict(tally) | {"ess": trained.runs[0].effective_sample_size}))
    print(f"{study.name}: {method}, {task}, seed {seed}: {tally.successes}/{tally.trials}", flush=True)


def mean_and_interval(by_seed: np.ndarray, sign: str = "") -> str:
    """With the 95% Student's t interval over seeds."""
    reach = f" ± {stats.t.ppf(0.975, len(by_seed) - 1) * stats.sem(by_seed):.0f}" if len(by_seed) > 1 else ""
    return f"{by_seed.mean():{sign}.0f}{reach}"


def _table(study: Study) -> str:
    results = defaultdict(list)
    for job in _jobs(study):
        results[job[1]].append(json.loads((_folders(job)[1] / "result.json").read_text()))
    shape = len(study.tasks), len(study.seeds)
    rates = {m: np.reshape([100 * r["successes"] / r["trials"] for r in results[m]], shape) for m in results}
    tasks = study.tasks if len(study.tasks) > 1 else ()
    rows = [["Method", *tasks, "Success, %", "Against BC", "Seconds", "ESS"], ["---"] * (5 + len(tasks))]
    for method, rate in rates.items():
        times = [result["seconds"] for result in results[method] if result["seconds"]]
        rows.append(
            [
                method,
                *(mean_and_interval(rate[number]) for number in range(len(tasks))),
                mean_and_interval(rate.mean(axis=0)),
                mean_and_interval((rate - rates["BC"]).mean(axis=0), "+") if method != "BC" else "",
                f"{np.mean(times):.1f}" if times else "",
                f"{np.mean([result['ess'] for result in results[method]]):.2f}",
            ]
        )
    return "\n".join([f"\n{study.name}\n", *(f"| {' | '.join(row)} |" for row in rows)])


def _jobs(study: Study) -> list[Job]:
    return [(study, method, task, seed) for method in study.methods for task in study.tasks for seed in study.seeds]


def main(out: Path = Path("outputs/benchmark"), jobs: int = 2, only: str = "") -> None:
    """--only keeps the studies whose name contains it."""
    studies = [study for study in STUDIES if only in study.name]
    (out / "datasets").mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    os.environ["OMP_NUM_THREADS"] = "1"  # one core for each job; results then do not depend on their number
    distinct = {_folders(job)[1]: job for study in reversed(studies) for job in reversed(_jobs(study))}
    order = dict.fromkeys(_folders(job)[1] for study in studies for job in _jobs(study))
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        list(pool.imap(_run, [distinct[run] for run in order if not (run / "result.json").exists()]))
    print("\n".join(_table(study) for study in studies))


if __name__ == "__main__":
    typer.run(main)
