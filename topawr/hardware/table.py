"""How high an SO arm's hand is, by forward kinematics, and how to keep it above a floor.

Heights are in metres above the plane on which the base stands. Body joints are in degrees, with LeRobot's zero: the
upper arm is upright, and the rest is level. The gripper's percent are about its degrees.
"""

import numpy as np
from numpy.typing import NDArray

from topawr.data.so_arm import Pose

# From one joint to the next, as forward + up·j. An SO-101 differs from an SO-100 by a few millimetres.
SHOULDER, UPPER_ARM, FOREARM = 0.0306 + 0.119j, 0.028 + 0.11257j, 0.1349 + 0.0052j
# From the wrist: corners of the fixed finger, and the jaw's hinge. From that hinge: corners of the closed jaw's tip.
_FINGER, _HINGE = (0.09 - 0.032j, 0.16 - 0.032j, 0.16 - 0.024j), 0.084 + 0.006j
_JAW = (0.0707 - 0.0279j, 0.0736 - 0.0204j)
_WRIST_RADIUS, _HALF_FINGER = 0.018, 0.009

# The joints that raise the hand: shoulder_lift, elbow_flex and wrist_flex.
RAISING = [1, 2, 3]
# For `above`: metres that it aims too high, and degrees by which it tries a joint and at most moves one in a step.
_SLACK, _NUDGE, _STRIDE = 1e-4, 0.1, 3.0
_STEPS = 20


def hand_height(poses: NDArray) -> NDArray[np.float64]:
    """Of the hand's lowest point, for one pose or for many."""
    _, lift, elbow, flex, roll, grip = np.radians(poses).T
    wrist = (SHOULDER + UPPER_ARM * np.exp(-1j * lift) + FOREARM * np.exp(-1j * (lift + elbow))).imag
    pitch = lift + elbow + flex
    # How much the hand's own forward, up and sideways each point down.
    forward, up, sideways = np.sin(pitch), -np.cos(pitch) * np.cos(roll), np.abs(np.cos(pitch) * np.sin(roll))
    points = [*_FINGER, *(_HINGE + corner * np.exp(1j * grip) for corner in _JAW)]
    drops = [point.real * forward + point.imag * up for point in points]
    return wrist - np.maximum(np.max(drops, axis=0) + _HALF_FINGER * sideways, _WRIST_RADIUS)


def above(floor: float, pose: Pose, low: Pose, high: Pose) -> Pose | None:
    """A pose near this one whose hand is not under `floor`, with each joint within its bounds, or None.

    These are Newton's steps along the height's gradient. A joint that has reached its bound takes no part.
    """
    for _ in range(_STEPS):
        height = hand_height(pose)
        if height >= floor:
            return pose
        slopes = np.zeros(len(pose))
        slopes[RAISING] = (hand_height(pose + _NUDGE * np.eye(len(pose))[RAISING]) - height) / _NUDGE
        slopes[np.where(slopes > 0, pose >= high, pose <= low)] = 0
        if not slopes.any():
            break
        step = slopes * (floor + _SLACK - height) / (slopes @ slopes)
        pose = (pose + step * min(1, _STRIDE / np.abs(step).max())).clip(low, high)
    return None
