"""A joint's reading or command that changes in one frame by more than a motor or a hand can."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from topawr.checks.recording import Recording
from topawr.data.arm import Series
from topawr.labels.findings import Finding
from topawr.support.arrays import spans_of

# It jumps by this share of its range, and so many times the largest jump of a usual episode.
_JUMP, _TIMES_USUAL = 0.1, 2.5
# A hand on a mouse or a key moves a command by up to this share at once.
_FLICK = 0.4
# Jumps within this time are one.
_SAME_S = 0.5
_CAUSES = ("joint_stuck", "joint_not_following", "frames_dropped")


def sudden(values: NDArray) -> NDArray:
    """The part of the step to each frame that the steps around it do not have."""
    steps = np.diff(values, axis=0, prepend=values[:1])
    # Many recorders' first reading is an old one, and their last is from after a reset.
    steps[:2], steps[-1] = steps[min(2, len(steps) - 1)], steps[-2]
    return steps - median_filter(steps, 5, mode="mirror", axes=0)


def returns(jumps: NDArray, frame: int, fps: float) -> bool:
    """Whether the jump at this frame has its opposite nearby, as a false value has."""
    reach = max(1, round(_SAME_S * fps))
    near = jumps[max(frame - reach, 0) : frame + reach + 1]
    return bool((np.dot(near, jumps[frame]) < -0.7 * np.dot(jumps[frame], jumps[frame])).any())


def check(recording: Recording) -> Iterator[Finding]:
    for joint in recording.arm.joints:
        read = _jumps(joint.positions, joint.range)
        # A gripper is often told to go from open to closed at once.
        told = _jumps(joint.commands, joint.range) if not (joint.is_by_speed or joint.is_gripper) else {}
        for index, own in read.items():
            sizes, fps = np.abs(own), recording.episodes[index].fps
            for frame in np.flatnonzero(told.get(index, ())).tolist():
                if abs(told[index][frame]) > _FLICK or returns(told[index], frame, fps):
                    sizes[frame] = max(sizes[frame], abs(told[index][frame]))
            for cause in _CAUSES:
                sizes *= ~recording.covered(index, [cause], joint.name if "joint" in cause else None, margin=0.4)
            reach = max(1, round(_SAME_S * fps))
            for start, end in spans_of(np.convolve(sizes > 0, np.ones(reach))[: len(sizes)] > 0):
                first, last = start + np.flatnonzero(sizes[start:end])[[0, -1]]
                what = "The joint" if own[first : last + 1].any() else "The command of"
                text = (
                    f"{what} {joint.name} jumps by {sizes[first : last + 1].max():.0%} of its range in one frame. "
                    "Check its cable and its calibration."
                )
                yield Finding(index, "joint_jump", recording.seconds(index, first, last + 1), text, joint.name)


def _jumps(series: Series, size: float) -> Series:
    """For each frame: its jump in ranges, or 0."""
    sizes = {index: sudden(own / size) for index, own in series.items()}
    usual = np.quantile([np.abs(own).max() for own in sizes.values()] or [0], 0.5, method="lower")
    return {index: own * (np.abs(own) > max(_JUMP, _TIMES_USUAL * usual)) for index, own in sizes.items()}
