"""Episodes with their joints and actions in memory and their videos indexed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from topawr.data.agreement import odd_ones
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.video import Footage
from topawr.support.errors import EpisodeError

ACTION, STATE, ENVIRONMENT = "action", "observation.state", "observation.environment_state"

# By LeRobot's feature names. Pictures are (height, width, 3) bytes.
type Observation = dict[str, NDArray]


@dataclass(frozen=True)
class Demo:
    episode: Episode
    # (frames, size) by feature.
    columns: dict[str, NDArray[np.float32]]
    # By camera.
    footage: dict[str, Footage]

    def only(self, frames: NDArray[np.int64]) -> "Demo":
        """These frames, as if they had followed one another."""
        if len(frames) == self.episode.length:
            return self
        columns = {key: column[frames] for key, column in self.columns.items()}
        footage = {camera: each.only(frames) for camera, each in self.footage.items()}
        return Demo(replace(self.episode, length=len(frames)), columns, footage)


def load_demos(
    dataset: Dataset, episodes: Sequence[Episode], features: Iterable[str]
) -> tuple[list[Demo], dict[int, str]]:
    """The usable episodes, which are all alike in rate and sizes, and the reason for each other one."""
    wanted = list(dict.fromkeys(features))
    cameras = [key for key in wanted if key in dataset.cameras]
    dataset.fetch(file for e in episodes for file in (e.data, *(e.videos[camera][0] for camera in cameras)))
    demos, reasons = [], {}
    for episode in episodes:
        try:
            episode.require_length()
            columns = read_columns(episode, [key for key in wanted if key not in cameras])
            demos.append(Demo(episode, columns, {camera: episode.footage(camera) for camera in cameras}))
        except EpisodeError as error:
            reasons[episode.index] = error.one_line
    reasons |= odd_ones({demo.episode.index: _form(demo) for demo in demos})
    return [demo for demo in demos if demo.episode.index not in reasons], reasons


def _form(demo: Demo) -> dict[str, str]:
    """What changes when a recording is resumed with another camera or robot, or merged with another's."""
    form = {key: f"{column.shape[1]} values long" for key, column in demo.columns.items()}
    form |= {camera: f"{footage.size[1]}×{footage.size[0]} pixels" for camera, footage in demo.footage.items()}
    return form | {"rate": f"{demo.episode.recorded_fps():g} frames a second"}


def feature_names(dataset: Dataset, key: str) -> list[str]:
    """Older datasets nest the names under "motors". Names that are too few or too many are another robot's."""
    names, shape = (dataset.features[key].get(part) for part in ("names", "shape"))
    if isinstance(names, dict):
        names = [name for group in names.values() if isinstance(group, list) for name in group]
    if not isinstance(names, list) or (isinstance(shape, list) and len(shape) == 1 and shape != [len(names)]):
        return []
    return [str(name) for name in names]


def read_columns(episode: Episode, keys: list[str]) -> dict[str, NDArray[np.float32]]:
    table = episode.table(keys)
    columns = {}
    for key in keys:
        try:
            columns[key] = np.array(table[key].to_pylist(), np.float32).reshape(episode.length, -1)
        except (ValueError, TypeError) as error:
            raise EpisodeError(f"Its {key} has missing values.", "Record it again.") from error
        if not np.isfinite(columns[key]).all():
            raise EpisodeError(f"Its {key} holds NaN or infinity.", "Record it again.")
    return columns
