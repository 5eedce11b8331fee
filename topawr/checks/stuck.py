"""A joint that does not move at all, although it is told to or always does."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from topawr.checks.recording import Recording
from topawr.data.arm import Joint
from topawr.labels.findings import Finding
from topawr.support.arrays import spans_of

# As shares of the joint's range: what its reading may wander, and how far its command goes meanwhile.
_FLAT, _TOLD = 0.005, 0.08
# A gripper also stops when it closes on something, however much further its command goes.
_TOLD_GRIPPER = 0.7
_LEAST_S, _LAG_S = 0.7, 0.3
# A joint is needed if it covers this share of its range in that share of a task's episodes, which are so many.
_USED, _MOST, _EPISODES = 0.1, 0.8, 5


def check(recording: Recording) -> Iterator[Finding]:
    for joint in recording.arm.joints:
        unused = set(_unused(recording, joint))
        advice = "Check its cable, and whether the motor is overloaded."
        for index in joint.positions:
            stops = list(_stops(joint, index, recording.episodes[index].fps)) if index in joint.commands else []
            for first, stop in stops:
                seconds = recording.seconds(index, first, stop)
                text = f"The joint {joint.name} stands still while its command moves. {advice}"
                yield Finding(index, "joint_stuck", seconds, text, joint.name)
            if index in unused and not stops:
                text = f"The joint {joint.name} never moves, but it does in the other episodes. {advice}"
                yield Finding(index, "joint_stuck", None, text, joint.name)


def _stops(joint: Joint, index: int, fps: float) -> Iterator[tuple[int, int]]:
    positions, commands, lag = joint.positions[index], joint.commands[index], round(_LAG_S * fps)
    for first, stop in _flat(positions / joint.range, round(_LEAST_S * fps)):
        told = np.ptp(commands[first : max(first + 1, stop - lag)]) / joint.range
        if told > (_TOLD_GRIPPER if joint.is_gripper else _TOLD):
            # Until its command leaves, the joint only rests.
            leaves = int(np.argmax(np.abs(commands[first:] - commands[first]) > 2 * _FLAT * joint.range))
            yield (first if stop - first == len(positions) else first + leaves), stop


def _flat(values: NDArray, least: int) -> Iterator[tuple[int, int]]:
    """The stretches of at least so many frames that stay near their first value."""
    for start, end in spans_of(np.abs(np.diff(values)) <= _FLAT):
        first = start
        while end + 1 - first >= max(least, 2):
            is_off = np.abs(values[first : end + 1] - values[first]) > _FLAT
            length = int(is_off.argmax()) if is_off.any() else len(is_off)
            if length >= least:
                yield first, first + length
            first += length


def _unused(recording: Recording, joint: Joint) -> Iterator[int]:
    """Episodes in which the arm moves without it. This needs no commands: some recorders store none of their own."""
    for task in recording.by_task:
        used = {index: np.ptp(joint.positions[index]) / joint.range for index in task if index in joint.positions}
        if len(used) >= _EPISODES and np.mean([share > _USED for share in used.values()]) >= _MOST:
            for index, share in used.items():
                # A gripper that was never told to close is the operator's doing.
                if share <= _FLAT and not joint.is_gripper and np.ptp(recording.arm.poses[index], axis=0).max() > _USED:
                    yield index
