"""A joint that moves, but not to where it is told."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from topawr.checks.recording import Recording
from topawr.data.arm import Joint
from topawr.labels.findings import Finding
from topawr.support.arrays import spans_of

# A joint may be wherever it was told to be within this time.
_LAG_S = 0.3
# It is off by this share of its range, and so many times the worst of a usual episode, for so long.
_OFF, _TIMES_USUAL, _LEAST_S = 0.1, 2.5, 0.4
# A gripper that closes on something stays open by the object's width.
_OFF_GRIPPER = 0.7
# Passing through its command for less than this does not end the fault.
_GAP_S = 1.0


def check(recording: Recording) -> Iterator[Finding]:
    for joint in recording.arm.joints:
        if joint.is_by_speed or not joint.commands:
            continue
        offset = np.median([np.median(joint.positions[index] - told) for index, told in joint.commands.items()])
        errors = {
            index: _errors(joint, index, float(offset), recording.episodes[index].fps) for index in joint.commands
        }
        usual = np.quantile([np.abs(own).max() for own in errors.values()], 0.5, method="lower")
        limit = max(_OFF, _TIMES_USUAL * usual)
        for index, own in errors.items():
            sizes = np.abs(own) * ~recording.covered(index, ["joint_stuck"], joint.name, margin=_LAG_S)
            is_far = sizes > (np.where(own > 0, max(limit, _OFF_GRIPPER), limit) if joint.is_gripper else limit)
            for first, stop in _stretches(is_far, sizes > limit / 4, recording.episodes[index].fps):
                text = (
                    f"The joint {joint.name} is off its command by up to {sizes[first:stop].max():.0%} of its "
                    "range. Check whether something blocks it, and its calibration."
                )
                yield Finding(index, "joint_not_following", recording.seconds(index, first, stop), text, joint.name)


def _errors(joint: Joint, index: int, offset: float, fps: float) -> NDArray:
    """How far it is above or below all its recent commands, in ranges."""
    window, told = 2 * max(1, round(_LAG_S * fps / 2)) + 1, joint.commands[index] + offset
    low, high = (
        ends(told, window, origin=window // 2, mode="nearest") for ends in (minimum_filter1d, maximum_filter1d)
    )
    errors = (joint.positions[index] - joint.positions[index].clip(low, high)) / joint.range
    errors[:window] = 0  # it may begin anywhere
    return errors


def _stretches(is_far: NDArray, is_off: NDArray, fps: float) -> list[list[int]]:
    """Those in which it is off, if it is far off for long enough."""
    joined: list[list[int]] = []
    for first, stop in spans_of(is_off):
        if joined and first + 1 - joined[-1][1] < _GAP_S * fps:
            joined[-1][1] = stop
        else:
            joined.append([first, stop])
    return [[first, stop] for first, stop in joined if is_far[first:stop].sum() >= _LEAST_S * fps]
