"""Reads an episode's joints, whatever the recorder called them."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from topawr.data.agreement import odd_ones
from topawr.data.dataset import Dataset
from topawr.data.demos import feature_names, read_columns
from topawr.data.episode import Episode
from topawr.support.errors import EpisodeError

# The features that match the first of these are the joints. Commands stand in where nothing was measured.
_PATTERNS = (
    r"observation\.state",
    r"(observations?[./])?(robot_)?(states?|qpos|proprio\w*|joints?(_pos\w*|_states?)?)",
    r"observations?\.(states?|joints?)[._].+|observation\..+\.pos",
    r"actions?",
    r"actions?\..+",
)
# These may say where the objects are, which no reward may know.
_NOT_THE_ARM = re.compile(r"env|object|target|goal")
_NUMBERS = ("float", "int", "uint")


def joint_features(dataset: Dataset) -> list[str]:
    """Empty if it has no joints."""
    keys = [key for key, feature in dataset.features.items() if str(feature.get("dtype", "float")).startswith(_NUMBERS)]
    keys = sorted(key for key in keys if not _NOT_THE_ARM.search(key.lower()))
    matches = ([key for key in keys if re.fullmatch(pattern, key.lower())] for pattern in _PATTERNS)
    return next((found for found in matches if found), [])


def read_joints(dataset: Dataset, episode: Episode) -> NDArray[np.float32]:
    """(frames, joints), sorted by name, so that datasets agree whatever their order. It needs `joint_features`."""
    columns = []
    for key, values in read_columns(episode, joint_features(dataset)).items():
        names = feature_names(dataset, key)
        columns.append(values[:, np.argsort(names, kind="stable")] if len(names) == values.shape[1] else values)
    return np.hstack(columns)


def read_all_joints(
    dataset: Dataset, episodes: Iterable[Episode]
) -> tuple[dict[int, NDArray[np.float32]], dict[int, str]]:
    """Those of the episodes with the usual number of joints, and the reason for each other one."""
    joints, reasons = {}, {}
    for episode in episodes if joint_features(dataset) else ():
        try:
            joints[episode.index] = read_joints(dataset, episode)
        except EpisodeError as error:
            reasons[episode.index] = error.one_line
    reasons |= odd_ones({index: {"number of joints": str(own.shape[1])} for index, own in joints.items()})
    return {index: own for index, own in joints.items() if index not in reasons}, reasons
