"""What an episode's data file holds, for the page to draw: its joints and its take-overs."""

from contextlib import suppress
from typing import Any

import numpy as np

from topawr.data.dataset import Dataset
from topawr.data.demos import ACTION, feature_names, read_columns
from topawr.data.episode import Episode
from topawr.data.interventions import interventions
from topawr.data.joints import joint_features
from topawr.support.arrays import spans_of
from topawr.support.errors import EpisodeError
from topawr.ui import charts
from topawr.ui.annotations import in_seconds

_POINTS = 600


def recorded(dataset: Dataset, episode: Episode) -> dict[str, Any]:
    """As far as they can be read."""
    found: dict[str, Any] = {"joints": [], "take_overs": []}
    dataset.fetch([episode.data])
    with suppress(EpisodeError):
        found["joints"] = [joint for key in joint_features(dataset) for joint in _joints(dataset, episode, key)]
    with suppress(EpisodeError):
        if (taken := interventions(dataset, episode)) is not None:
            found["take_overs"] = in_seconds(spans_of(taken), episode.fps)
    return found


def _joints(dataset: Dataset, episode: Episode, key: str) -> list[dict[str, Any]]:
    """Each one is scaled to its own range, unless it hardly moves: jitter must not look like motion."""
    series, names = [read_columns(episode, [key])[key]], feature_names(dataset, key)
    count = series[0].shape[1]
    if len(names) != count:
        names = [key] if count == 1 else [f"{key}[{place}]" for place in range(count)]
    elif key != ACTION and ACTION in dataset.features and feature_names(dataset, ACTION) == names:
        series.append(read_columns(episode, [ACTION])[ACTION])
    low, high = np.min(series, axis=(0, 1)), np.max(series, axis=(0, 1))
    scaled = 0.5 + (np.array(series) - (low + high) / 2) / np.maximum(high - low, 0.05 * (high - low).max() + 1e-9)
    joints = []
    for place, name in enumerate(names):
        measured, *command = (charts.thinned(values[:, place], _POINTS) for values in scaled)
        joints.append({"name": name, "measured": measured, "command": command[0] if command else []})
    return joints
