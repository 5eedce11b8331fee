"""`scores:NAME_OR_PATH[#COLUMN]`: a score file as a reward, ours or another program's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from topawr.labels import foreign
from topawr.labels.file import Labels, read_labels
from topawr.labels.match import match
from topawr.labels.measurement import FOREIGN, Measurement
from topawr.rewards.method import Extras
from topawr.rewards.reward import Clip, Reward
from topawr.support.errors import EpisodeError, TopawrError
from topawr.vlm.model import Advance


class ScoreFile(Reward):
    name = FOREIGN

    def __init__(self, file_and_column: str) -> None:
        self._given = file_and_column

    def fit(self, clips: Sequence[Clip], seed: int) -> None:
        """Read the file, and find these episodes in it."""
        dataset, episodes = clips[0].dataset, [clip.episode for clip in clips]
        self._path, column = foreign.find_scores(dataset, self._given)
        if not self._path.is_file():
            names = ", ".join(file.stem for file in sorted((dataset.root / "scores").glob("*.parquet"))) or "none"
            remedy = f"Give its name or path. The dataset has: {names}."
            raise TopawrError(f"There is no score file {self._path}.", remedy)
        self._is_foreign = bool(column) or foreign.is_foreign(self._path)
        self._labels = foreign.read_scores(dataset, self._path, column) if self._is_foreign else read_labels(self._path)
        dataset.fetch_videos(episodes, self._labels.settings.camera)
        self._found = match(self._labels, episodes).measurements

    def blank_labels(self, camera: str, task: tuple[str, ...], options: Mapping[str, Any]) -> Labels:
        settings = self._labels.settings
        if self._is_foreign:
            settings = replace(settings, camera=camera, wordings=task)
        return replace(self._labels, settings=settings, measurements={})

    def measure(self, clip: Clip, extras: Extras, advance: Advance) -> Measurement:
        if clip.index not in self._found:
            raise EpisodeError(f"{self._path} has no score for it as it is now.", "Score the dataset again.")
        if self._is_foreign:  # from now on it is known by its video
            return replace(self._found[clip.index], fingerprint=clip.footage.fingerprint, task=clip.task)
        return self._found[clip.index]
