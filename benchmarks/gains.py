"""How often do the recipes' policies succeed? Do the weights gain on flawed data, and lose nothing on good data?

    python -m benchmarks.gains --jobs 2

The reward is `fitted`, with no labels. Only Push-T's clean episodes are a person's; all else is scripted, and every
trial is simulated. Each seed has its own episodes, initial weights and starting positions, which all its methods share.
Finished runs are kept, so it continues after an interruption. Seeds from 100 up are for tuning.
"""

import json
import multiprocessing
import os
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer
from filelock import FileLock

import topawr
from benchmarks.pusht_mix import SUCCESS, write_mix
from benchmarks.still_frames import without_still_frames
from benchmarks.weighting import MILD_MIX, mean_and_interval
from topawr.labels.file import label_path, read_labels
from topawr.labels.motion import Motion
from topawr.sim.truth import TRUTH_FILE, read_truth
from topawr.support.console import quiet

PUSHT = Path(__file__).parents[2] / "shared/data/datasets/pusht_v30"
EPISODES, TRIALS = 50, 100
# Push-T's reward is its coverage over 0.95.
PUSHT_SUCCESS = SUCCESS / 0.95
PLAIN, PRUNE, AWR = "plain cloning", "prune", "awr"
# What a user could do for free. Those of the second line need the outcomes or the kinds, which `prune` is not told.
TRIMMED, SHORTEST, SHUFFLED = "idle frames trimmed", "shortest two thirds", "shuffled weights"
SUCCESSES, TRIMMED_SUCCESSES, HUMAN = "successes only", "trimmed successes", "human third"
# For users of other trainers: no weights, on what `topawr export` keeps.
EXPORTED = "plain cloning of the export"
# Plain cloning of a copy without the frames whose command equals the one before.
DELETED = "still frames deleted"
_ON_CLEAN = (PLAIN, PRUNE, AWR, TRIMMED, SHORTEST, SHUFFLED, EXPORTED)
_MIXES = {"sim-clean": {"clean": 1}, "sim-mild": MILD_MIX, "sim-flawed": None}
# The arguments of `sim_record`.
_RECORDINGS = {name: {"mix": mix} for name, mix in _MIXES.items()} | {
    "sim-stack": {"task": "stack_cubes"},
    "sim-cup": {"task": "cube_in_cup"},
    "sim-wide": {"area": "wide"},
    "sim-keyboard": {"operator": "keyboard", "mix": {"clean": 1}, "fps": 10},
}
# Stock ACT, as small as two cores need it. An encoder that runs only once cannot have augmentation.
SMALL_ACT = ("policy.type=act", "cache_features=true", "frame_stride=3", "steps=1500", "warmup=0.1")
# The chunks that `awr` gives diffusion at 20 Hz, and LeRobot's own.
_DIFFUSION = ("policy.type=diffusion", "policy.horizon=32", "policy.n_action_steps=8")
_LEROBOTS_DIFFUSION = ("policy.type=diffusion", "policy.horizon=64", "policy.n_action_steps=32")


@dataclass(frozen=True)
class Study:
    data: str
    recipe: str
    methods: tuple[str, ...] = (PRUNE,)
    settings: tuple[str, ...] = ()


STUDIES = {
    "pusht-50": Study("pusht-50", "awr_pusht", _ON_CLEAN),
    "pusht-206": Study("pusht-206", "awr_pusht", _ON_CLEAN),
    "pusht-mixed": Study("pusht-mixed", "awr_pusht", (*_ON_CLEAN, SUCCESSES, HUMAN)),
    "sim-stack-cameras": Study("sim-stack", "awr_sim_fast"),
    "sim-cup-cameras": Study("sim-cup", "awr_sim_fast"),
    "sim-wide-cameras": Study("sim-wide", "awr_sim_fast"),
    "keyboard": Study("sim-keyboard", "awr_sim_pick_cube", (PLAIN, PRUNE, DELETED, EXPORTED)),
    "act": Study("sim-flawed", "awr_sim_fast", settings=SMALL_ACT),
    "act-as-lerobot": Study("sim-flawed", "awr_sim_fast", settings=(*SMALL_ACT, "chunk_seconds=null")),
    "diffusion": Study("sim-flawed", "awr_sim_pick_cube", settings=_DIFFUSION),
    "diffusion-as-lerobot": Study("sim-flawed", "awr_sim_pick_cube", settings=_LEROBOTS_DIFFUSION),
} | {
    f"{data}-{sight}": Study(
        data, recipe, _ON_CLEAN if data == "sim-clean" else (*_ON_CLEAN, SUCCESSES, TRIMMED_SUCCESSES)
    )
    for data in _MIXES
    for sight, recipe in {"position": "awr_sim_pick_cube", "cameras": "awr_sim_fast"}.items()
}


@dataclass(frozen=True)
class Job:
    study: str
    method: str
    seed: int
    settings: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return Path("runs", "+".join([self.study, *self.settings]), f"{self.method}-{self.seed}".replace(" ", "-"))

    def result(self) -> dict | None:
        file = self.folder / "result.json"
        return json.loads(file.read_text()) if file.exists() else None


def labelled(kind: str, seed: int) -> Path:
    folder, chosen = Path("datasets", f"{kind}-{seed}"), None
    with FileLock(f"{folder}.lock"):
        if label_path(folder).exists():
            return folder
        if not (folder / TRUTH_FILE).exists():
            shutil.rmtree(folder, ignore_errors=True)
            if kind in _RECORDINGS:
                topawr.sim_record(episodes=EPISODES, out=folder, seed=seed, **_RECORDINGS[kind])
            elif kind == "pusht-mixed":
                write_mix(PUSHT, folder, EPISODES, seed)
            else:
                shutil.copytree(PUSHT, folder, copy_function=shutil.copyfile)
                folder.chmod(0o755)
                chosen = np.random.default_rng(seed).permutation(206)[: int(kind.split("-")[1])].tolist()
        topawr.relabel(folder, reward="fitted", episodes=chosen, seed=seed)
    return folder


def _episodes(method: str, data: Path) -> list[int]:
    lengths = {index: each.length for index, each in read_labels(label_path(data)).measurements.items()}
    if method == SHORTEST:
        return sorted(sorted(lengths, key=lengths.__getitem__)[: round(2 * len(lengths) / 3)])
    if method in (SUCCESSES, TRIMMED_SUCCESSES, HUMAN):
        return [i for i, x in read_truth(data).items() if (x["flaw"] == "human" if method == HUMAN else x["success"])]
    return sorted(lengths)


def _weight_file(job: Job, data: Path) -> Path:
    """The baselines that weigh frames are given to `train` as another program's weights."""
    measurements, ours = read_labels(label_path(data)).measurements, pq.read_table(label_path(data))
    weights = np.random.default_rng(job.seed).permutation(ours["topawr.weight"].to_numpy())
    if job.method != SHUFFLED:
        moving = [np.ones(each.length) for each in measurements.values()]
        for own, each in zip(moving, measurements.values(), strict=True):
            for first, stop in Motion.from_notes(each.notes).stops:
                own[first : stop - 1] = 0
        weights = np.concatenate(moving)
    path = job.folder.with_suffix(".parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({key: ours[key] for key in ("episode_index", "frame_index")} | {"weight": weights}), path)
    return path.resolve()


def run_job(job: Job) -> None:
    study, run = STUDIES[job.study], job.folder
    shutil.rmtree(run, ignore_errors=True)
    with quiet():
        data = labelled(study.data, job.seed)
        is_given = job.method in (TRIMMED, TRIMMED_SUCCESSES, SHUFFLED)
        labels = _weight_file(job, data) if is_given else label_path(data).resolve()
        method = job.method if job.method in (PRUNE, AWR) else PRUNE if is_given else "uniform"
        dataset = {"repo_id": data, "labels": labels, "episodes": _episodes(job.method, data)}
        if job.method == EXPORTED:
            shutil.rmtree(cleaned := run.with_name(f"{run.name}-data"), ignore_errors=True)
            dataset = {"repo_id": topawr.export(data, out=cleaned, labels=labels, episodes=dataset["episodes"]).root}
        if job.method == DELETED:
            dataset = {"repo_id": without_still_frames(data, run.with_name(f"{run.name}-data"))}
        settings = (*study.settings, *job.settings, f"weighting.method={method}", f"seed={job.seed}")
        trained = topawr.train(study.recipe, *settings, dataset=dataset, output_dir=run)
        robot, more = ("sim", {}) if study.data in _RECORDINGS else ("env:pusht", {"success_reward": PUSHT_SUCCESS})
        (tally,) = topawr.evaluate(robot, TRIALS, run, out=run / "eval", seed=job.seed, record=False, **more).policies
    (run / "result.json").write_text(json.dumps(asdict(tally) | {"ess": trained.runs[0].effective_sample_size}))
    print(f"{job.study}, {job.method}, seed {job.seed}: {tally.successes}/{tally.trials}", flush=True)


def _rows(study: str, jobs: list[Job]) -> list[str]:
    results = {x.method: [job.result() for job in jobs if job.method == x.method] for x in jobs}
    rates = {method: np.array([100 * x["successes"] / x["trials"] for x in own]) for method, own in results.items()}
    return [
        f"| {study} | {method} | {mean_and_interval(rate)} | {', '.join(f'{x:.0f}' for x in rate)} | "
        f"{mean_and_interval(rate - rates[PLAIN], '+') if PLAIN in rates.keys() - {method} else ''} | "
        f"{np.mean([x['ess'] for x in results[method]]):.2f} |"
        for method, rate in rates.items()
    ]


def main(
    settings: list[str] = typer.Argument(None, help="For every run, such as policy.type=act."),  # noqa: B008
    out: Path = Path("outputs/gains"),
    jobs: int = 2,
    studies: str = ",".join(STUDIES),
    methods: str = "",
    seeds: int = 5,
    first_seed: int = 0,
) -> None:
    """--studies and --methods take names with commas between them."""
    (out / "datasets").mkdir(parents=True, exist_ok=True)
    os.chdir(out)
    os.environ["OMP_NUM_THREADS"] = "1"  # one core for each job; results then do not depend on their number
    every = [
        Job(study, method, seed, tuple(settings or ()))
        for study in studies.split(",")
        for method in STUDIES[study].methods
        if not methods or method in methods.split(",")
        for seed in range(first_seed, first_seed + seeds)
    ]
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        list(pool.imap(run_job, [job for job in every if job.result() is None]))
    print("| Data | Method | Success in % | By seed | Against plain cloning | ESS |\n|---|---|---|---|---|---|")
    for study in studies.split(","):
        print("\n".join(_rows(study, [job for job in every if job.study == study])))


if __name__ == "__main__":
    typer.run(main)
