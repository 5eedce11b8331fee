"""One dataset to label, and what labelling it gave."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from topawr.data import choose, doubts
from topawr.data.dataset import Dataset
from topawr.data.profile import DatasetProfile
from topawr.labels.file import Labels
from topawr.labels.marks import NO_MARK
from topawr.labels.measurement import Key, Measurement, task_in_use
from topawr.labels.outcomes import Outcomes
from topawr.rewards.method import Wording
from topawr.rewards.reward import Clip
from topawr.rewards.task_texts import require_short
from topawr.support import processes
from topawr.support.console import note
from topawr.support.errors import EpisodeError


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    path: Path
    # Those that a reward may use. Labels are known by the first, and most rewards use only that.
    cameras: tuple[str, ...]
    # Replaces the episodes' own task text.
    wordings: tuple[str, ...]
    # The indices of the chosen episodes, and of this shard's part of them.
    selected: list[int]
    shard: list[int]
    # By task: its other wordings, and the steps that the user gave it.
    rewordings: Mapping[str, list[Wording]] = field(default_factory=dict)
    subtasks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # What the reward and the weights may know of how episodes ended.
    outcomes: Outcomes = field(default_factory=Outcomes)
    # A VLM's success scores, for a reward that learns.
    hints: Mapping[Key, float] = field(default_factory=dict)
    # Whether to look for faults of the cameras and the joints too.
    checks_recording: bool = False
    # The name of the label file beside `path` that holds a second reward's measurements.
    witness: str | None = None
    # The usable episodes that have been looked at, and why each other one is not.
    clips: Mapping[int, Clip] = field(default_factory=dict)
    reasons: Mapping[int, str] = field(default_factory=dict)

    @property
    def camera(self) -> str:
        return self.cameras[0]

    def scanned(self, indices: Iterable[int]) -> Self:
        """With those episodes looked at."""
        wanted = set(indices) - self.clips.keys() - self.reasons.keys()
        episodes = [episode for episode in self.dataset.episodes if episode.index in wanted]
        self.dataset.fetch_videos(episodes, self.camera)
        clips, reasons = dict(self.clips), dict(self.reasons)
        for episode in episodes:
            try:
                footage, task = episode.footage(self.camera), task_in_use(self.wordings, episode.task)
                if not task:
                    raise EpisodeError("It has no task text.", "Give one with --task.")
                require_short(task, error=EpisodeError)
                clips[episode.index] = Clip(self.dataset, episode, footage, task, self.cameras)
            except EpisodeError as error:
                reasons[episode.index] = error.one_line
        return replace(self, clips=clips, reasons=reasons)

    def covering(self, earlier: Collection[Measurement]) -> Self:
        """Also with the episodes that earlier measurements may be of, under whatever number they have now."""
        known = {clip.key for clip in self.clips.values()}
        lengths = {measurement.length for measurement in earlier if measurement.key not in known}
        return self.scanned(episode.index for episode in self.dataset.episodes if episode.length in lengths)

    def skipping(self, reasons: Mapping[int, str]) -> Self:
        return replace(self, reasons={**self.reasons, **reasons})

    @cached_property
    def chosen(self) -> dict[int, Clip]:
        """The selected episodes whose videos can be read, with all that a reward may know of them."""
        outcomes, marks = self.outcomes.known, self.outcomes.marks
        return {
            clip.index: replace(
                clip,
                cameras=self.cameras,
                subtasks=self.subtasks.get(clip.task, ()),
                outcome=outcomes.get(clip.index),
                is_marked_bad=marks.get(clip.index, NO_MARK).is_bad,
                hint=self.hints.get(clip.key),
            )
            for clip in (self.clips[index] for index in self.selected if index in self.clips)
        }

    @property
    def texts(self) -> dict[str, Any]:
        """The wordings and the subtasks, as the labels' settings keep them."""
        return {
            "wordings": {task: list(map(asdict, wordings)) for task, wordings in self.rewordings.items()},
            "subtasks": {task: list(steps) for task, steps in self.subtasks.items()},
        }

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(clip.task for clip in self.chosen.values()))

    @property
    def skipped(self) -> dict[int, str]:
        return {index: self.reasons[index] for index in self.shard if index in self.reasons}


@dataclass(frozen=True)
class Labelling:
    labels: Labels
    # The episodes that this run measured.
    measured: list[int]
    # Why it left out each of the others.
    skipped: dict[int, str]
    # The episodes whose endings the reward took as success, if it picks any.
    goals: list[int] = field(default_factory=list)


def make_job(dataset: Dataset, profile: DatasetProfile, path: Path, shard: str | None = None) -> Job:
    camera, task = choose.choose_camera(dataset, profile.camera), (profile.task or "").strip()
    require_short(task)
    selected = choose.choose_episodes(dataset, profile.episodes)
    part = choose.choose_shard(selected, shard)
    others = [choose.short_name(other) for other in dataset.cameras if other != camera]
    choice = f" (or --camera {' or '.join(others)})" if others and not profile.camera else ""
    note(f"{dataset.repo_id}: {len(part)} episodes, format {dataset.version}, main camera {camera}{choice}")
    more = [] if profile.camera else [other for other in choose.colour_cameras(dataset) if other != camera]
    selected_indices, shard_indices = ([episode.index for episode in episodes] for episodes in (selected, part))
    job = Job(dataset, path, (camera, *more), (task,) if task else (), selected_indices, shard_indices)
    job = job.scanned(job.selected)
    if not job.clips:
        raise choose.nothing_usable(dataset, job.reasons)
    if processes.world()[0] == 0:
        doubts.warn_of_tasks(job.tasks)
        doubts.warn_of_camera(camera, {index: clip.footage for index, clip in job.clips.items()}, others)
    return job
