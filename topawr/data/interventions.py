"""The frames in which a person had taken over from a policy."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from topawr.data.dataset import Dataset
from topawr.data.demos import read_columns
from topawr.data.episode import Episode
from topawr.data.outcomes import are_our_rollouts
from topawr.support.arrays import Spans, spans_of
from topawr.support.errors import EpisodeError

# The columns of our own rollouts. The first is LeRobot's name. The round is 0 outside `topawr improve`.
INTERVENTION, ROUND = "intervention", "round"
_COLUMNS = (INTERVENTION, "complementary_info.is_intervention", "is_intervention")


def interventions(dataset: Dataset, episode: Episode) -> NDArray[np.bool_] | None:
    """For each frame. None if the dataset does not say, as in plain demonstrations."""
    column = next((key for key in _COLUMNS if key in dataset.features), None)
    return read_columns(episode, [column])[column].any(axis=1) if column else None


def take_overs(dataset: Dataset, episodes: Iterable[Episode]) -> dict[int, Spans]:
    """By episode, if these are rollouts. Other tools also give plain demonstrations that column, and never set it."""
    found = {}
    for episode in episodes:
        with suppress(EpisodeError):
            if (mask := interventions(dataset, episode)) is not None:
                found[episode.index] = spans_of(mask)
    return found if are_our_rollouts(dataset) or any(found.values()) else {}
