"""What is measured once and kept. Everything else in a label file is arithmetic on it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The raw value of the graph, and of every method that gives progress directly. Each is also a `progress_from`.
DISTANCE, ESTIMATE = "distance", "estimate"
# Another program's training weights. As a `progress_from`, it says that there is no progress.
GIVEN_WEIGHT = "given_weight"
# The `reward` of labels that another program made.
FOREIGN = "scores"
# Among the settings' options: `export` carried these labels over from the episodes that it cut.
EXPORTED = "exported"
# Which of the task's steps a frame belongs to, from 0.
STEP = "step"
# How sure a reward is at each anchor, from 0 to 1. As a note: the first and last second of each unsure stretch.
CONFIDENCE, UNSURE = "confidence", "unsure"
# A confidence below this is unsure.
SURE = 0.5

# Notes: how the episode is known to have ended, from 0 to 1, and whether it was the user who said so.
OUTCOME, OUTCOME_GIVEN = "outcome", "outcome_given"
# A note: whether the reward saw the task completed. None: it cannot tell. `labels.motion` has more notes.
FINISHED = "finished"

# An episode's identity: its footage's fingerprint, and its task.
type Key = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Measurement:
    """One episode. It is equal only to itself, so that it can be a key."""

    # Of the footage that was watched.
    fingerprint: str
    task: str
    length: int
    # The last frame of each prefix.
    anchors: NDArray[np.int64]
    # Raw values at the anchors, by name.
    values: dict[str, NDArray[np.float32]]
    # Whatever else was found, as JSON: success terms, descriptions, steps.
    notes: dict[str, Any] = field(default_factory=dict)
    # The episode's frame rate, when it was read from a file that states it.
    fps: float | None = None

    @property
    def key(self) -> Key:
        return self.fingerprint, self.task

    @property
    def outcome(self) -> float | None:
        return self.notes.get(OUTCOME)


@dataclass(frozen=True)
class Settings:
    """Everything that decides a measurement's values. Only measurements with equal settings are mixed."""

    reward: str
    model: str
    revision: str
    # With {task} where the instruction goes.
    prompt: str
    # Instructions that replace the dataset's own. Empty: each episode's own task.
    wordings: tuple[str, ...]
    camera: str
    # Frames shown for each second of video; 0 for a method that takes a fixed number.
    sample_fps: float
    # None: the model family's default.
    frame_size: int | None
    # Where a value depends on other episodes, as for a reward that fits itself to them: a hash of what it learned.
    scope: str = ""
    # As JSON, and only those that are in use: bits, reuse_still, frames, wordings, subtasks, audit.
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_fitted(self) -> bool:
        return bool(self.scope)

    def shares_scale(self, other: "Settings") -> bool:
        """The scope of a fitted reward covers its cameras."""
        camera = other.camera if self.is_fitted else self.camera
        is_export = self.is_fitted and EXPORTED in (self.options | other.options)  # it has the source's model
        options = other.options if is_export else self.options
        return replace(self, wordings=other.wordings, camera=camera, options=options) == other

    def task_of(self, recorded_task: str) -> str:
        return task_in_use(self.wordings, recorded_task)


def task_in_use(replacements: tuple[str, ...], recorded_task: str) -> str:
    return replacements[0] if replacements else recorded_task
