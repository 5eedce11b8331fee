"""What a reward that fits itself to a dataset is given, and what it gives back."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.video import Footage
from topawr.labels.measurement import Key
from topawr.rewards.method import Demonstration, Estimate
from topawr.support.arrays import Array


@dataclass(frozen=True)
class Clip:
    """An episode to label, with the video and the task that its labels are known by."""

    episode: Episode
    footage: Footage
    task: str
    demonstration: Demonstration | None = None

    @property
    def key(self) -> Key:
        return self.footage.fingerprint, self.task


@dataclass(frozen=True)
class Track:
    """One episode as such a reward sees it, at n of its frames. A control has its key, times and anchors."""

    # Names the episode, and ends with its task.
    key: Key
    # Seconds, and frame numbers.
    times: Array
    anchors: NDArray[np.int64]
    # (n, joints). There may be no joints.
    joints: NDArray
    # By camera: (n, ...) features.
    pictures: dict[str, NDArray]

    def backwards(self) -> "Track":
        pictures = {camera: features[::-1] for camera, features in self.pictures.items()}
        return replace(self, joints=self.joints[::-1], pictures=pictures)


# By episode index: the usable ones' tracks, and the reason for each other one.
type Tracks = tuple[dict[int, Track], dict[int, str]]


class Model(Protocol):
    """What was learned."""

    @property
    def scope(self) -> str:
        """A hash of all that decided it. Labels share a scale only if their scopes are equal."""

    @property
    def goals(self) -> Collection[Key]:
        """The episodes whose endings it took as success, if it picks any."""

    def measure(self, track: Track) -> Estimate:
        """One value for each anchor. If it learned from the episode of `track.key`, it leaves that out.

        The note `finished` says whether the episode completed its task. It is None if the model cannot tell.
        """


class Fitter(Protocol):
    """A reward that learns from the episodes before it measures them."""

    @property
    def name(self) -> str: ...

    @property
    def progress_from(self) -> str:
        """What its values are: ESTIMATE, a share of the task, or DISTANCE, what is left of it."""

    @property
    def fps(self) -> float:
        """Anchors a second."""

    @property
    def encoder(self) -> tuple[str, str]:
        """The name and revision of the model that makes its features."""

    def tracks(self, dataset: Dataset, clips: Sequence[Clip], cameras: Sequence[str]) -> Tracks:
        """It may use any of the `cameras`. The first is the clips' own."""

    def fit(
        self, tracks: Sequence[Track], outcomes: Mapping[Key, float], hints: Mapping[Key, float], seed: int
    ) -> Model:
        """The tracks are of all tasks and datasets, each key once.

        Some have a known outcome, from 0 for failure to 1 for success. Hints are a VLM's success scores: they
        only rank the episodes of one task.
        """


@runtime_checkable
class Storing(Protocol):
    """A fitter whose model can be kept, and can then measure episodes that it has never seen."""

    def save(self, model: Model, path: Path) -> None: ...

    def load(self, path: Path) -> Model: ...
