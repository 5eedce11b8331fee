"""Reads a recording's joints, whatever the recorder called them."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from topawr.data.dataset import Dataset
from topawr.data.demos import Columns, feature_names, read_alike, read_columns
from topawr.data.episode import Episode

# One number of each frame, by episode.
type Series = dict[int, NDArray[np.float32]]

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
    """(frames, joints). It needs `joint_features`. Stored marks hold a hash of this, so it must never change."""
    return _side_by_side(dataset, read_columns(episode, joint_features(dataset)))


def read_all_joints(
    dataset: Dataset, episodes: Iterable[Episode]
) -> tuple[dict[int, NDArray[np.float32]], dict[int, str]]:
    """Those of the episodes with the usual number of joints, and the reason for each other one."""
    read, reasons = read_alike(episodes, joint_features(dataset))
    return {index: _side_by_side(dataset, columns) for index, columns in read.items()}, reasons


def named_series(dataset: Dataset, read: Mapping[int, Columns]) -> dict[str, Series]:
    """Each number in these features, by its name."""
    series: dict[str, Series] = {}
    for key, example in next(iter(read.values()), {}).items():
        names = feature_names(dataset, key)
        if len(set(names)) != example.shape[1] or series.keys() & set(names):
            names = [f"{key}[{place}]" for place in range(example.shape[1])]
        for place, name in enumerate(names):
            series[name] = {index: columns[key][:, place] for index, columns in read.items()}
    return series


def all_values(series: Series) -> NDArray[np.float32]:
    return np.concatenate(list(series.values()))


def range_of(series: Series) -> float:
    """Without the wildest hundredth, in which a fault's values lie."""
    return float(np.ptp(np.quantile(all_values(series), [0.005, 0.995])))


def _side_by_side(dataset: Dataset, columns: Columns) -> NDArray[np.float32]:
    """Sorted by name, so that datasets agree whatever their order."""
    parts = []
    for key, values in columns.items():
        names = feature_names(dataset, key)
        parts.append(values[:, np.argsort(names, kind="stable")] if len(names) == values.shape[1] else values)
    return np.hstack(parts)
