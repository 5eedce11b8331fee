"""One dataset to label, and what labelling it gave."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from topawr.data import choose, doubts
from topawr.data.dataset import Dataset
from topawr.data.profile import DatasetProfile
from topawr.labels.file import Labels
from topawr.labels.measurement import Measurement, task_in_use
from topawr.labels.outcomes import Outcomes
from topawr.rewards.fitting import Clip
from topawr.rewards.method import Wording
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
    own: list[int]
    # By task: its other wordings, and the steps that the user gave it.
    rewordings: Mapping[str, list[Wording]] = field(default_factory=dict)
    subtasks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # What the reward and the weights may know of how episodes ended.
    outcomes: Outcomes = field(default_factory=Outcomes)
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
                clips[episode.index] = Clip(episode, footage, task)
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

    @property
    def chosen(self) -> dict[int, Clip]:
        """The selected episodes whose videos can be read."""
        return {index: self.clips[index] for index in self.selected if index in self.clips}

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(clip.task for clip in self.chosen.values()))

    @property
    def skipped(self) -> dict[int, str]:
        return {index: self.reasons[index] for index in self.own if index in self.reasons}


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
    own = choose.choose_shard(selected, shard)
    others = [choose.short_name(other) for other in dataset.cameras if other != camera]
    choice = f" (or --camera {' or '.join(others)})" if others and not profile.camera else ""
    note(f"{dataset.repo_id}: {len(own)} episodes, format {dataset.version}, main camera {camera}{choice}")
    more = [] if profile.camera else [other for other in choose.colour_cameras(dataset) if other != camera]
    job = Job(
        dataset, path, (camera, *more), (task,) if task else (), [e.index for e in selected], [e.index for e in own]
    )
    job = job.scanned(job.selected)
    if not job.clips:
        raise choose.nothing_usable(dataset, job.reasons)
    if processes.world()[0] == 0:
        doubts.warn_of_tasks(job.tasks)
        doubts.warn_of_camera(camera, {index: clip.footage for index, clip in job.clips.items()})
    return job
