"""What a reward's function of one video is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from topawr.data.episode import Episode
from topawr.data.video import Footage, Frames
from topawr.support.arrays import Array
from topawr.vlm.model import Reel, Vlm

# Frames of one episode that a model is shown, at most: 64 s at 2 a second.
FRAME_BUDGET = 128


@dataclass(frozen=True)
class Demonstration:
    """An episode that shows how the task is done, for a reward that compares with one."""

    footage: Footage
    # Which of how many equal parts of it is meant, when a task is scored one step at a time.
    part: tuple[int, int] = (0, 1)


@dataclass(frozen=True)
class Video:
    """An episode's sampled frames, or a control made from them."""

    task: str
    # Seconds, for each frame shown.
    times: Array
    # Which of the reel's frames each one is.
    order: NDArray[np.int64]
    reel: Reel
    # For each of the reel's frames, its number in the episode.
    sampled: NDArray[np.int64]
    footage: Footage
    # None for a single video file.
    episode: Episode | None = None
    subtasks: tuple[str, ...] = ()
    # None unless the reward asks for one.
    model: Vlm | None = None
    # Whether the frame budget lowered the rate.
    lowered: bool = False
    # None unless the reward takes one, and the task has one.
    demonstration: Demonstration | None = None

    @property
    def frames(self) -> Frames:
        """(count, height, width, 3), RGB."""
        return self.reel.frames[self.order]

    @property
    def vlm(self) -> Vlm:
        if self.model is None:
            raise AttributeError("set uses_vlm = True on the reward to be given a model")
        return self.model


@dataclass(frozen=True)
class Estimate:
    # One for each of the video's frames; 0 to 1 if it is a share of the task.
    progress: ArrayLike
    # More values for each frame, and anything else worth keeping, as JSON.
    columns: dict[str, ArrayLike] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Wording:
    kind: str
    text: str


@dataclass(frozen=True)
class Extras:
    """What to measure besides the video and its task."""

    controls: Sequence[str] = ()
    wordings: Sequence[Wording] = ()
    # Whether progress is the mean over the task and its wordings. Each one's final score is kept in any case.
    average: bool = True
