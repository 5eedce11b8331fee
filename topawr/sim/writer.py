"""Writes whole simulated episodes."""

from collections.abc import Sequence
from pathlib import Path

from topawr.data.dataset import SIMULATED_ROBOT
from topawr.data.writer import Features
from topawr.hardware.recorder import Frame, Recorder


class Writer:
    def __init__(self, repo_id: str, folder: Path, fps: int, features: Features, task: str) -> None:
        self._recorder, self._task = Recorder(folder, fps, SIMULATED_ROBOT, features), task

    def add(self, frames: Sequence[Frame]) -> None:
        self._recorder.add_episode(frames, self._task)

    def close(self) -> None:
        self._recorder.close()
