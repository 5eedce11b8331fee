"""Episodes with their joints and actions in memory and their videos indexed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from topawr.data.agreement import odd_ones
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.parquet import as_array
from topawr.data.video import Footage
from topawr.support.errors import EpisodeError

ACTION, STATE, ENVIRONMENT = "action", "observation.state", "observation.environment_state"

# By LeRobot's feature names. Pictures are (height, width, 3) bytes.
type Observation = dict[str, NDArray]
# (frames, size) by feature.
type Columns = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Demo:
    episode: Episode
    columns: Columns
    # By camera.
    footage: dict[str, Footage]
    # Each frame's text. If it is empty, all have the episode's.
    tasks: Sequence[str] = ()

    def task_at(self, frame: int) -> str:
        return self.tasks[frame] if self.tasks else self.episode.task

    @property
    def frame_tasks(self) -> list[str]:
        return [self.task_at(frame) for frame in range(self.episode.length)]

    def only(self, frames: NDArray[np.int64]) -> "Demo":
        """These frames, as if they had followed one another."""
        if len(frames) == self.episode.length:
            return self
        columns = {key: column[frames] for key, column in self.columns.items()}
        footage = {camera: whole.only(frames) for camera, whole in self.footage.items()}
        tasks = [self.task_at(frame) for frame in frames]
        return Demo(replace(self.episode, length=len(frames)), columns, footage, tasks)


def load_demos(
    dataset: Dataset, episodes: Sequence[Episode], features: Iterable[str]
) -> tuple[list[Demo], dict[int, str]]:
    """The usable episodes, which are all alike in rate and sizes, and the reason for each other one."""
    wanted = list(dict.fromkeys(features))
    cameras = [key for key in wanted if key in dataset.cameras]
    dataset.fetch(file for e in episodes for file in (e.data, *(e.videos[camera][0] for camera in cameras)))
    read, reasons = read_alike(episodes, [key for key in wanted if key not in cameras])
    demos = []
    for episode in (episode for episode in episodes if episode.index not in reasons):
        try:
            footage = {camera: episode.footage(camera) for camera in cameras}
            demos.append(Demo(episode, read.get(episode.index, {}), footage, episode.frame_tasks()))
        except EpisodeError as error:
            reasons[episode.index] = error.one_line
    reasons |= odd_ones({demo.episode.index: _form(demo) for demo in demos})
    return [demo for demo in demos if demo.episode.index not in reasons], dict(sorted(reasons.items()))


def _form(demo: Demo) -> dict[str, str]:
    """What changes when a recording is resumed with another camera, or merged with another's."""
    form = {camera: f"{footage.size[1]}×{footage.size[0]} pixels" for camera, footage in demo.footage.items()}
    return form | {"rate": f"{demo.episode.recorded_fps():g} frames a second"}


def read_alike(episodes: Iterable[Episode], keys: list[str]) -> tuple[dict[int, Columns], dict[int, str]]:
    """By episode: these features, where they have their usual sizes, or else the reason why not."""
    read, forms, reasons = {}, {}, {}
    for episode in episodes if keys else ():
        try:
            read[episode.index] = columns = read_columns(episode, keys)
            forms[episode.index] = {key: f"{column.shape[1]} values long" for key, column in columns.items()}
        except EpisodeError as error:
            reasons[episode.index] = error.one_line
    reasons |= odd_ones(forms)
    return {index: columns for index, columns in read.items() if index not in reasons}, reasons


def feature_names(dataset: Dataset, key: str) -> list[str]:
    """Older datasets nest the names under "motors". Names that are too few or too many are another robot's."""
    names, shape = (dataset.features[key].get(part) for part in ("names", "shape"))
    if isinstance(names, dict):
        names = [name for group in names.values() if isinstance(group, list) for name in group]
    if not isinstance(names, list) or (isinstance(shape, list) and len(shape) == 1 and shape != [len(names)]):
        return []
    return [str(name) for name in names]


def read_columns(episode: Episode, keys: list[str]) -> Columns:
    table = episode.table(keys)
    columns = {}
    for key in keys:
        try:
            columns[key] = np.array(as_array(table[key]), np.float32).reshape(episode.length, -1)
        except (ValueError, TypeError) as error:
            raise EpisodeError(f"Its {key} has missing values.", "Record it again.") from error
        if not np.isfinite(columns[key]).all():
            raise EpisodeError(f"Its {key} holds NaN or infinity.", "Record it again.")
    return columns
