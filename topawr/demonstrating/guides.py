"""Where the object should begin in the next demonstration: where trials failed, or else where the dataset has none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from topawr.data.choose import colour_cameras
from topawr.data.dataset import open_dataset
from topawr.data.episode import Episode
from topawr.diagnosis import gaps
from topawr.diagnosis.evidence import recorded_trials, rollouts_of
from topawr.diagnosis.starts import Starts, Stills
from topawr.support.errors import TopawrError
from topawr.support.files import shown
from topawr.trials.plan import Log

# Demonstrations for each failed trial: one exactly at its start, and the others a little beside it.
FOR_EACH_FAILURE = 3
# You choose the starts of this many episodes yourself, which shows how large the working area is. After that,
# topawr suggests a start for one take in so many.
_FREE_AT_FIRST, _STEERED_EVERY = 10, 2
_RING_COLOUR, _RING_SIZE = (255, 255, 0), 0.04


@dataclass(frozen=True)
class Hint:
    text: str = "Put the object in a new place."
    # By camera: a picture to lay over the live one, and what it is of.
    pictures: Mapping[str, NDArray] = field(default_factory=dict)
    title: str = ""
    # If the picture has a ring: its middle, as shares from the left and the top.
    ring: Sequence[float] | None = None
    # Whether to put things a little beside where they are in the picture.
    is_offset: bool = False


class Guide(Protocol):
    def hint(self, episode: int) -> Hint:
        """For the episode with this index. All before it are saved. It may take a second."""


class Anywhere:
    def hint(self, episode: int) -> Hint:
        return Hint()


@dataclass
class LackingStarts:
    root: Path
    # Demonstrations in other folders, which the policy also learns from.
    others: Sequence[Episode] = ()
    _stills: Stills = field(default_factory=Stills)

    def hint(self, episode: int) -> Hint:
        if not episode or episode + len(self.others) < _FREE_AT_FIRST or episode % _STEERED_EVERY:
            return Hint()
        dataset = open_dataset(str(self.root))
        starts = Starts.of([*dataset.episodes, *self.others], colour_cameras(dataset), self._stills)
        if starts is None or (place := gaps.emptiest(starts.mapped)) is None:
            return Hint()
        picture = starts.usual.copy()
        radius = round(_RING_SIZE * picture.shape[1])
        cv2.circle(picture, place.astype(int).tolist(), radius, _RING_COLOUR, 1, cv2.LINE_AA)
        ring = ((place + 0.5) / np.array(picture.shape[1::-1])).tolist()
        return Hint("Put the object in the ring: no episode begins there yet.", {starts.camera: picture}, "gap", ring)


class FailedStarts:
    """Goes through the trials that failed or needed help. After the last, the guide `then` takes over."""

    def __init__(self, log: Log, first_episode: int, then: Guide) -> None:
        rollouts = rollouts_of(log)
        if rollouts is None or not (cameras := colour_cameras(rollouts)):
            cause = f"The trials in {shown(log.folder)} have no pictures, so their starts cannot be shown."
            raise TopawrError(cause, "Run trials without --no-record, or leave out --where.")
        failed = [(trial, episode) for trial, episode in recorded_trials(log, rollouts) if not trial.succeeded]
        self._failed = list({trial.position: (trial, episode) for trial, episode in failed}.values())
        self._cameras, self._first_episode, self._then = cameras, first_episode, then

    def left_from(self, episode: int) -> int:
        """How many demonstrations the failed starts still need."""
        if (left := FOR_EACH_FAILURE * len(self._failed) - (episode - self._first_episode)) <= 0:
            cause = "Each failed start has its demonstrations already." if self._failed else "No recorded trial failed."
            raise TopawrError(cause, "To record in the gaps between the starts, give --episodes.")
        return left

    def hint(self, episode: int) -> Hint:
        start, repeat = divmod(episode - self._first_episode, FOR_EACH_FAILURE)
        if start >= len(self._failed):
            return self._then.hint(episode)
        trial, recording = self._failed[start]
        pictures = {camera: recording.footage(camera).read([0])[0] for camera in self._cameras}
        how = "a finger's width beside where they were" if repeat else "where they were"
        text = f"Put things {how} in the failed trial at position {trial.position + 1}."
        return Hint(text, pictures, "failed trial", is_offset=bool(repeat))
