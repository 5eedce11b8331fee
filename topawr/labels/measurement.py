"""What is measured once and kept. Everything else in a label file is arithmetic on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Measurement:
    """One episode."""

    # Of the footage that was watched. With the task, it is the episode's identity.
    fingerprint: str
    task: str
    length: int
    # The last frame of each prefix.
    anchors: NDArray[np.int64]
    # Raw values at the anchors, by name.
    values: dict[str, NDArray[np.float32]]

    @property
    def key(self) -> tuple[str, str]:
        return self.fingerprint, self.task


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
    # Frames shown for each second of video.
    sample_fps: float
    # None: the model family's default.
    frame_size: int | None
    # Where a value depends on other episodes, as in the graph: a hash of them all and of the goals.
    scope: str = ""

    def task_of(self, recorded_task: str) -> str:
        return self.wordings[0] if self.wordings else recorded_task
