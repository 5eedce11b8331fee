"""The one protocol of all rewards. The labelling loop knows nothing else about them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.video import Footage
from topawr.labels.file import Labels
from topawr.labels.measurement import Key, Measurement
from topawr.rewards.method import Extras
from topawr.vlm.model import Advance


@dataclass(frozen=True, eq=False)
class Clip:
    """An episode to label, with all that a reward may know of it. It is equal only to itself, so it can be a key."""

    dataset: Dataset
    episode: Episode
    # The video and the task that its labels are known by.
    footage: Footage
    task: str
    # Those that a reward may use. The footage is of the first.
    cameras: tuple[str, ...]
    # The steps that the user gave its task.
    subtasks: tuple[str, ...] = ()
    # From 0 for a failure to 1 for a success, if that is known.
    outcome: float | None = None
    is_marked_bad: bool = False
    # A VLM's success score. It only ranks the episodes of one task.
    hint: float | None = None

    @property
    def index(self) -> int:
        return self.episode.index

    @property
    def key(self) -> Key:
        return self.footage.fingerprint, self.task


# The episodes to measure, each with its controls and wordings.
type Work = Mapping[Clip, Extras]


class Reward(Protocol):
    """The loop calls these methods in their order here. Only `blank_labels` and `measure` have no default.

    Most rewards are a `Scorer`, which watches one video at a time, or a `Learner`, which fits itself to the dataset.
    """

    name: str
    # Whether an episode's values depend on the other episodes.
    learns: bool = False
    # Whether it scores prefixes, and so gains from a video's length alone. That clock is measured and taken out.
    has_clock: bool = False
    # Whether it has a model of its own, which --model or NAME:CHECKPOINT can name.
    has_checkpoint: bool = False

    def fit(self, clips: Sequence[Clip], seed: int) -> None:
        """Learn from these episodes, which may be of several tasks and datasets."""
        return

    def blank_labels(self, camera: str, task: tuple[str, ...], options: Mapping[str, Any]) -> Labels:
        """Labels with this reward's settings and no measurement. `options` has the wordings and the subtasks."""

    def resume(self, clips: Sequence[Clip], earlier: Mapping[Key, Measurement]) -> dict[Clip, Measurement]:
        """Return the earlier measurements that need not be made again."""
        return {}

    def prepare(self, work: Work) -> None:
        """Get ready for this work, which is never empty: load a model, or read many episodes at once."""
        return

    def schedule(self, clips: Sequence[Clip], measure_one: Callable[[Clip], None]) -> None:
        """Call `measure_one` for each clip. A reward may read ahead here, or use several threads."""
        for clip in clips:
            measure_one(clip)

    def measure(self, clip: Clip, extras: Extras, advance: Advance) -> Measurement:
        """An `EpisodeError` skips the episode. `advance` takes shares of the work, for the progress bar."""

    def save(self, labels: Path, blank: Labels) -> None:
        """Keep what it has learned beside that label file."""
        return

    @property
    def goals(self) -> Collection[Key]:
        """The episodes whose endings it took as success, if it picks any."""
        return ()
