"""What both kinds of reward are given, and what they give back."""

from dataclasses import dataclass, field
from pathlib import Path

from topawr.episodes.dataset import Dataset, Episode
from topawr.episodes.video import Footage
from topawr.errors import EpisodeError
from topawr.labels.file import Labels

# ACT's default action chunk.
PREVIEW_HORIZON = 100


@dataclass(frozen=True)
class Clip:
    episode: Episode
    footage: Footage
    task: str

    @property
    def key(self) -> tuple[str, str]:
        return self.footage.fingerprint, self.task


@dataclass
class Job:
    """One dataset to label."""

    dataset: Dataset
    path: Path
    camera: str
    # Replaces the episodes' own task text.
    wordings: tuple[str, ...]
    # The indices of the chosen episodes, and of this shard's part of them.
    selected: list[int]
    own: list[int]
    # Every usable episode of the dataset, and why each other one is not.
    clips: dict[int, Clip] = field(default_factory=dict)
    reasons: dict[int, str] = field(default_factory=dict)

    def scan(self) -> None:
        # Earlier labels are kept only where their videos can be checked.
        chosen = [e for e in self.dataset.episodes if e.index in self.selected or self.path.exists()]
        self.dataset.fetch(episode.videos[self.camera][0] for episode in chosen)
        for episode in self.dataset.episodes:
            try:
                task = self.wordings[0] if self.wordings else episode.task
                if not task:
                    raise EpisodeError("It has no task text.", "Give one with --task.")
                self.clips[episode.index] = Clip(episode, episode.footage(self.camera), task)
            except EpisodeError as error:
                self.reasons[episode.index] = error.one_line

    @property
    def skipped(self) -> dict[int, str]:
        return {index: self.reasons[index] for index in self.own if index in self.reasons}


@dataclass(frozen=True)
class Labelled:
    labels: Labels
    # The episodes that this run measured.
    measured: list[int]
    effective_sample_size: float
    # For the graph: the episodes whose endings were its goals.
    goals: list[int] = field(default_factory=list)
