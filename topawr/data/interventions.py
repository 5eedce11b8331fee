"""The frames in which a person had taken over from a policy."""

import numpy as np
from numpy.typing import NDArray

from topawr.data.dataset import Dataset
from topawr.data.demos import read_columns
from topawr.data.episode import Episode

# The columns of our own rollouts. The first is LeRobot's name. The round is 0 outside `topawr improve`.
INTERVENTION, ROUND = "intervention", "round"
_COLUMNS = (INTERVENTION, "complementary_info.is_intervention", "is_intervention")


def interventions(dataset: Dataset, episode: Episode) -> NDArray[np.bool_] | None:
    """For each frame. None if the dataset does not say, as in plain demonstrations."""
    column = next((key for key in _COLUMNS if key in dataset.features), None)
    return read_columns(episode, [column])[column].any(axis=1) if column else None
