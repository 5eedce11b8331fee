"""Tries a policy on a demonstration's first observation, before the arm has any torque.

Whatever has gone wrong between the recording and the checkpoint (its statistics, its units, the order of its joints),
it shows here as a goal that nobody demonstrated.
"""

import numpy as np

from topawr.data.demos import ACTION, STATE, Observation
from topawr.data.so_arm import Pose, Scale, joints_for
from topawr.policies.entrants import Entrant
from topawr.policies.planner import Checkpoint
from topawr.support.errors import TopawrError
from topawr.trials.robots.units import Conversion

# A policy may overshoot by this share of how far a joint moved in the demonstrations, on top of the rig's margin.
_OVERSHOOT = 0.2
# A policy is refused if its start pose is more than this many degrees outside this arm's range, plus
# `limits.rehearsal_margin`. Arms' calibrated ranges differ by about this much.
_BEYOND_RANGE = 20.0
# Degrees. A trained policy begins nearer than this to how the demonstration began.
_UNLIKE = 30.0
_GREY = 128


def first_observation(entrant: Entrant) -> Observation:
    """As much of it as the card has kept."""
    card = entrant.card
    seen: Observation = {STATE: np.array(card.first_frame.get(STATE, card.start_pose), np.float32)}
    for key, size in entrant.cameras.items():
        fits = key in card.views and card.views[key].shape[:2] == size
        seen[key] = card.views[key] if fits else np.full((*size, 3), _GREY, np.uint8)
    return seen


def rehearse(entrant: Entrant, policy: Checkpoint, units: Conversion, arm: Scale, margin: float) -> str | None:
    """Refuses a policy that leaves the demonstrated range by over `margin` degrees. Returns any lesser doubt."""
    card, start = entrant.card, units.state.to_degrees(entrant.card.start_pose)
    if stray := _outside(start, *arm.ends, _BEYOND_RANGE + margin):
        raise TopawrError(
            f"The demonstrations of {entrant.name} start with {stray}, which is this arm's range.",
            "They are in other units than was stated, or count from another zero. Check both, and the calibration.",
        )
    policy.reset(0)
    chunk = policy.plan({0: [first_observation(entrant)] * policy.history}, card.task)[0]
    goals = np.array([units.goal(action) for action in chunk])
    if not np.isfinite(goals).all():
        raise TopawrError(f"The actions of {entrant.name} are not numbers.", "Train it again.")
    demonstrated = card.action_range or policy.action_range
    if demonstrated is None:
        raise TopawrError(
            f"Nothing says which actions {entrant.name} learned from, so it cannot be checked before the arm moves.",
            f"Delete {entrant.folder / 'topawr.json'}, and give its demonstrations with --dataset.",
        )
    low, high = (units.action.to_degrees(end) for end in demonstrated)
    allowed = margin + _OVERSHOOT * (high - low)
    # A gripper's goal may differ from its position for good: it closes on what it holds.
    if stray := _outside(start, low, high, np.where(card.joints.is_gripper, np.inf, allowed)):
        raise TopawrError(
            f"The demonstrations of {entrant.name} start with {stray}, which is the range of their own actions.",
            "So their state and their action are not the same joints in the same units. Check the names in the "
            "dataset's meta/info.json, then delete the policy's topawr.json and give --dataset.",
        )
    if stray := _outside(goals, low, high, allowed):
        raise TopawrError(
            f"Shown the start of a demonstration, {entrant.name} asks for {stray}, which is the demonstrated range.",
            "It is hardly trained, or its statistics or units are not those of these demonstrations. Train it again. "
            "If you know that it is safe, raise limits.rehearsal_margin in the rig profile.",
        )
    if ACTION not in card.first_frame:
        return None
    gaps = np.where(card.joints.is_gripper, 0, np.abs(goals[0] - units.goal(card.first_frame[ACTION])))
    if gaps.max() <= _UNLIKE:
        return None
    joint = card.joints.names[gaps.argmax()]
    return f"{entrant.name} begins with {joint} {gaps.max():.0f} degrees from where a demonstration did."


def _outside(poses: Pose, low: Pose, high: Pose, allowed: Pose | float) -> str | None:
    """Describes the value that is furthest beyond what is allowed."""
    poses = np.atleast_2d(poses)
    excess = np.maximum(low - poses, poses - high) - allowed
    tick, joint = np.unravel_index(excess.argmax(), excess.shape)
    if excess[tick, joint] <= 0:
        return None
    joints = joints_for(len(low))
    name, unit = joints.names[joint], "%" if joints.is_gripper[joint] else "°"
    return f"{name} at {poses[tick, joint]:.0f}{unit}, far outside {low[joint]:.0f} to {high[joint]:.0f}{unit}"
