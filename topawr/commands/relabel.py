"""`topawr relabel`: progress, advantage and weight for every frame of a dataset."""

import shlex
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from topawr import workspace
from topawr.console import duration, note, warn
from topawr.episodes import choose, hub
from topawr.episodes.choose import DatasetProfile, Skipped, as_ranges
from topawr.episodes.dataset import open_dataset
from topawr.errors import TopawrError, unknown_choice
from topawr.files import shown
from topawr.labels.file import DEFAULT_NAME, label_path
from topawr.rewards import signal, topreward
from topawr.rewards.graph_labelling import label_with_graph
from topawr.rewards.labelling import Job, Labelled
from topawr.rewards.progress import progress_curves
from topawr.rewards.vlm_labelling import VlmLabeller
from topawr.sim.tasks import TASKS

REWARDS = ("topreward", "graph", "topreward+graph")


@dataclass(frozen=True)
class RelabelResult:
    # The label file, and the id that it is stamped with, under which LeRobot will read it.
    path: Path
    repo_id: str
    reward: str
    model: str
    camera: str
    # All episodes in the file, and those of them that this run measured.
    episodes: list[int]
    measured: list[int]
    skipped: list[Skipped]
    # For the graph: the episodes whose endings were taken as success.
    goals: list[int]
    signal: signal.Signal
    horizon: int
    effective_sample_size: float
    seconds: float
    # The address of the Hub commit, with `push`.
    pushed: str | None
    next_command: str

    def summary(self) -> str:
        reused = len(self.episodes) - len(self.measured)
        goals = f"Taken as successes: episodes {as_ranges(self.goals)}. If they are not, give --good-episodes."
        lines = [
            f"Labelled episodes {as_ranges(self.episodes)} of {self.repo_id} in {duration(self.seconds)}"
            + (f" ({reused} measured before)." if reused else "."),
            *(f"  Skipped episode {skip.episode}: {skip.reason}" for skip in self.skipped),
            f"Labels: {shown(self.path)} ({self.reward}, {self.model}, {self.camera})",
            *([f"Pushed: {self.pushed}"] if self.pushed else []),
            f"Effective sample size at a horizon of {self.horizon} frames: "
            f"{self.effective_sample_size:.2f} (1 is plain behaviour cloning).",
            *([goals] if self.goals else []),
            self.signal.summary(),
            f"Next: {self.next_command}",
        ]
        return "\n".join(lines)


def relabel(
    repo_id: str | Path | None = None,
    *,
    root: str | Path | None = None,
    model: str | Path | None = None,
    reward: str = "topreward",
    camera: str | None = None,
    task: str | None = None,
    episodes: str | Iterable[int] | None = None,
    name: str = DEFAULT_NAME,
    out: str | Path | None = None,
    shard: str | None = None,
    push: bool = False,
    check: bool = True,
    progress: str = "margin",
    fps: float = topreward.SAMPLE_FPS,
    frame_size: int | None = None,
    device: str | None = None,
    good_episodes: str | Iterable[int] | None = None,
    together_with: Sequence[str | Path] = (),
) -> RelabelResult:
    """Label a dataset (a Hub id, a folder or a profile). Episodes measured before are not measured again."""
    started = time.monotonic()
    _require_options(reward, shard, model, good_episodes is not None or bool(together_with))
    topreward.require_options(progress, fps, frame_size)
    profile = choose.dataset_profile(repo_id, root, workspace.recent("recording", "labels"))
    job = _job(profile, name, out, camera, task, episodes, shard)
    good = [] if good_episodes is None else choose.choose_episodes(job.dataset, good_episodes)
    if unusable := [episode.index for episode in good if episode.index not in job.clips.keys() & job.own]:
        raise TopawrError(f"Episodes {as_ranges(unusable)} are not among those being labelled.", "Name others as good.")
    if out and together_with:
        raise TopawrError("--out has room for one dataset's labels, and --with adds more.", "Leave one of them out.")
    if push:
        hub.require_write_access(job.dataset.repo_id)
    others = [choose.dataset_profile(other) for other in together_with]
    jobs = [job, *(_job(other, name, None, job.camera, task or profile.task, None, None) for other in others)]

    by_vlm: list[Labelled] = []
    verdict = signal.NOT_A_VLM
    if "topreward" in reward:
        from topawr.vlm.loading import find_model  # seconds of imports, after the input is known to be good

        labeller = VlmLabeller(find_model(model, device), fps, frame_size, progress, check)
        stem = name if reward == "topreward" else f"{name}-topreward"
        by_vlm = [labeller.label(each, each.path.with_stem(stem)) for each in jobs]
        measurements = [item for result in by_vlm for item in result.labels.measurements.values()]
        verdict = signal.check_signal(measurements, progress) if check else signal.SKIPPED
    labelled = by_vlm[0] if reward == "topreward" else None
    if labelled is None:
        if by_vlm and verdict.verdict != "follows_task":
            warn("The VLM picks the goals, but did not pass the signal check. Look at the episodes that it chose.")
        keys = {job.clips[episode.index].key for episode in good}
        labelled = label_with_graph(jobs, device, keys, _final_scores(by_vlm))[0]

    for each in reversed(jobs):
        workspace.remember("labels", each.path, each.dataset.repo_id, each.dataset.root, each.dataset.simulated)
    return RelabelResult(
        path=job.path,
        repo_id=job.dataset.repo_id,
        reward=reward,
        model=(by_vlm[0] if by_vlm else labelled).labels.settings.model,
        camera=job.camera,
        episodes=list(labelled.labels.measurements),
        measured=labelled.measured,
        skipped=[Skipped(index, reason) for index, reason in job.skipped.items()],
        goals=labelled.goals,
        signal=verdict,
        horizon=labelled.labels.horizon,
        effective_sample_size=labelled.effective_sample_size,
        seconds=time.monotonic() - started,
        pushed=hub.upload(job.dataset.repo_id, job.path, f"scores/{job.path.name}") if push else None,
        next_command=_next_command(jobs),
    )


def _require_options(reward: str, shard: str | None, model: object, graph_options: bool) -> None:
    if reward not in REWARDS:
        raise unknown_choice("reward", reward, REWARDS)
    if reward == "topreward" and graph_options:
        raise TopawrError("--good-episodes and --with belong to the graph reward.", "Add --reward graph.")
    if reward == "graph" and model:
        raise TopawrError("The graph reward uses no VLM.", "Leave out --model, or use --reward topreward+graph.")
    if reward != "topreward" and shard:
        raise TopawrError(
            "The graph needs all episodes at once, so it cannot be sharded.",
            "Shard the VLM's part with --reward topreward --name topawr-topreward, then run this without --shard.",
        )


def _job(
    profile: DatasetProfile,
    name: str,
    out: str | Path | None,
    camera: str | None,
    task: str | None,
    episodes: str | Iterable[int] | None,
    shard: str | None,
) -> Job:
    dataset = open_dataset(profile.repo_id, profile.root)
    path = label_path(Path(out).expanduser() if out else dataset.root, name)
    camera = choose.choose_camera(dataset, camera or profile.camera)
    wording = (task or profile.task or "").strip()
    selected = choose.choose_episodes(dataset, episodes)
    own = choose.choose_shard(selected, shard)
    note(f"{dataset.repo_id}: {len(own)} episodes, format {dataset.version}, camera {camera}")
    job = Job(dataset, path, camera, (wording,) if wording else (), [e.index for e in selected], [e.index for e in own])
    job.scan()
    if len(job.skipped) == len(job.own):
        raise choose.nothing_usable(dataset, job.skipped)
    return job


def _final_scores(results: list[Labelled]) -> dict[tuple[str, str], float]:
    measurements = [item for result in results for item in result.labels.measurements.values()]
    curves = progress_curves(measurements, results[0].labels.progress_from) if results else []
    return {item.key: curve.final_gain for item, curve in zip(measurements, curves, strict=True)}


def _next_command(jobs: list[Job]) -> str:
    dataset, path = jobs[0].dataset, jobs[0].path
    scenes = [
        name for name, task in TASKS.items() if dataset.simulated and task.instruction == dataset.episodes[0].task
    ]
    recipe = f"awr_sim_{scenes[0]}" if scenes else "awr_pick_cube"
    words = ["topawr", "train", f"recipe={recipe}", f"dataset.repo_id={shown(dataset.root)}"]
    if path != label_path(dataset.root):
        words.append(f"dataset.labels={shown(path)}")
    if len(jobs) > 1:
        words.append(f"dataset.extra=[{','.join(shown(job.dataset.root) for job in jobs[1:])}]")
    return shlex.join(words)
