"""A reward that fits itself to the dataset: it reads each episode as a track, learns from all, then measures each."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from topawr.data.choose import nothing_usable
from topawr.data.dataset import Dataset
from topawr.labels.file import PREVIEW_HORIZON, Labels
from topawr.labels.measurement import Key, Measurement, Settings
from topawr.labels.readings import CUT, FROZEN, FROZEN_PICTURE, REVERSED, column
from topawr.rewards.controls import frame_order
from topawr.rewards.estimates import finite_numbers, json_notes
from topawr.rewards.method import Estimate, Extras
from topawr.rewards.reward import Clip, Reward, Work
from topawr.rewards.scorer import Scorer
from topawr.support.arrays import Array
from topawr.support.errors import EpisodeError
from topawr.vlm.model import Advance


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

    def control(self, name: str) -> "Track":
        order = frame_order(len(self.anchors), name)
        pictures = {camera: features[order] for camera, features in self.pictures.items()}
        return replace(self, joints=self.joints[order], pictures=pictures)

    def controls(self) -> dict[str, "Track"]:
        """By name. Without joints, a frozen picture would be the frozen control again."""
        controls = {name: self.control(name) for name in (FROZEN, REVERSED, CUT)}
        if self.joints.size:
            controls[FROZEN_PICTURE] = replace(controls[FROZEN], joints=self.joints)
        return controls


# By episode index: the episode's track, or why it has none.
type Tracks = dict[int, Track | str]


class Learned(Protocol):
    @property
    def scope(self) -> str:
        """A hash of all that decided it. Labels share a scale only if their scopes are equal."""

    def measure(self, track: Track) -> Estimate:
        """One value for each anchor. If it learned from the episode of `track.key`, it leaves that out.

        The note `finished` says whether the episode completed its task. It is None if the model cannot tell.
        """


class Learner[Model: Learned](Reward):
    learns = True
    # What its values are: ESTIMATE, a share of the task, or DISTANCE, what is left of it.
    progress_from: str
    # Anchors a second.
    fps: float
    # In topreward+NAME: the VLM that gives each clip its hint.
    hinter: Scorer | None = None
    learned: Model

    def __init__(self) -> None:
        self._tracks: dict[Clip, Track | str] = {}

    @property
    @abstractmethod
    def encoder(self) -> tuple[str, str]:
        """The name and revision of the model that makes its features."""

    @abstractmethod
    def tracks(self, dataset: Dataset, clips: Sequence[Clip]) -> Tracks: ...

    @abstractmethod
    def learn(
        self, tracks: Sequence[Track], outcomes: Mapping[Key, float], hints: Mapping[Key, float], seed: int
    ) -> Model:
        """The tracks are of all tasks and datasets, each key once."""

    def fit(self, clips: Sequence[Clip], seed: int) -> None:
        self._tracks = {}
        self.read(clips)
        usable = {clip: track for clip, track in self._tracks.items() if isinstance(track, Track)}
        if not usable:
            reasons = {clip.index: str(reason) for clip, reason in self._tracks.items()}
            raise nothing_usable(clips[0].dataset, reasons)
        distinct = list({track.key: track for track in usable.values()}.values())
        hints = {track.key: clip.hint for clip, track in usable.items() if clip.hint is not None}
        self.learned = self.learn(distinct, outcomes_of(usable), hints, seed)

    def read(self, clips: Collection[Clip]) -> None:
        """Make the tracks that it does not have yet."""
        unread = [clip for clip in clips if clip not in self._tracks]
        for _, group in groupby(unread, lambda clip: id(clip.dataset)):
            of_one_dataset = list(group)
            tracks = self.tracks(of_one_dataset[0].dataset, of_one_dataset)
            self._tracks |= {clip: tracks[clip.index] for clip in of_one_dataset}

    def blank_labels(self, camera: str, task: tuple[str, ...], options: Mapping[str, Any]) -> Labels:
        settings = Settings(self.name, *self.encoder, "", task, camera, self.fps, None, self.learned.scope)
        return Labels(settings, self.progress_from, PREVIEW_HORIZON, {})

    def prepare(self, work: Work) -> None:
        self.read(work)

    def measure(self, clip: Clip, extras: Extras, advance: Advance) -> Measurement:
        """Its controls are cheap, since no frame is encoded again. So it takes all of them, or none."""
        track = self._tracks[clip]
        if isinstance(track, str):
            raise EpisodeError(track, "")
        real = self.learned.measure(track)
        columns = real.columns | {self.progress_from: real.progress}
        if extras.controls:
            for name, control in track.controls().items():
                columns[column(name, self.progress_from)] = self.learned.measure(control).progress
        values = {name: finite_numbers(numbers, len(track.anchors)) for name, numbers in columns.items()}
        return Measurement(*clip.key, len(clip.footage), track.anchors, values, json_notes(real))


def outcomes_of(tracks: Mapping[Clip, Track]) -> dict[Key, float]:
    """A duplicate is marked bad to be rid of it, which says nothing against the episode that it repeats."""
    kept = {track.key for clip, track in tracks.items() if not clip.is_marked_bad}
    outcomes = {}
    for clip, track in tracks.items():
        is_discarded_copy = clip.is_marked_bad and track.key in kept
        if clip.outcome is not None and not is_discarded_copy:
            outcomes[track.key] = clip.outcome
    return outcomes
