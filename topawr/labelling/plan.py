"""Which episodes are left to measure, and which of them get controls. All shards decide alike, and so does a rerun."""

from collections.abc import Mapping, Sequence

import numpy as np

from topawr.labels.measurement import Measurement
from topawr.labels.readings import has_control

# The signal check tests this many episodes with TOPReward. It tests twice as many with a reward that learns from
# the dataset, and half as many with any other.
CONTROL_EPISODES = 12

# For each episode to measure, its controls.
type Plan = dict[int, Sequence[str]]


def make_plan(
    lengths: dict[int, int], done: Mapping[int, Measurement], controls: Sequence[str], count: int, has_clock: bool
) -> Plan:
    """`lengths` has every chosen episode, of which `count` should end up with the `controls`."""
    picks = control_episodes(lengths, count) if controls else set()
    pending = lengths.keys() - done.keys()
    controlled = {index for index, measurement in done.items() if _has_tried(measurement, controls)}
    chosen = picks & pending
    # A dataset that has grown gets its missing controls from the new episodes, so that no old one is redone.
    spare = [*(sorted(pending - picks) if controlled - picks else []), *sorted(picks - controlled - pending)]
    chosen |= set(spare[: max(0, len(picks) - len(controlled | chosen))])
    longest = max(picks, key=lengths.__getitem__, default=None)
    if has_clock and longest is not None and all(lengths[index] < lengths[longest] for index in controlled | chosen):
        chosen.add(longest)  # the clock must cover every episode
    return {index: controls if index in chosen else () for index in pending | chosen}


def control_episodes(lengths: dict[int, int], count: int = CONTROL_EPISODES) -> set[int]:
    """Episodes spread over the range of lengths. The longest is one, so that the clock covers them all."""
    longest_first = sorted(lengths, key=lambda index: -lengths[index])
    ranks = np.linspace(0, len(lengths) - 1, min(count, len(lengths))).round().astype(int)
    return {longest_first[rank] for rank in ranks}


def _has_tried(measurement: Measurement, controls: Sequence[str]) -> bool:
    """A control that the model would not answer is not asked for again."""
    return all(name in measurement.notes.get("controls", ()) or has_control(measurement, name) for name in controls)
