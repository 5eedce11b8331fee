"""Makes sure that a policy's numbers mean on this arm what they meant on the arm that recorded them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from topawr.data import so_arm as joints
from topawr.data.demos import ACTION, STATE
from topawr.data.so_arm import ONE_ARM, TWO_ARMS, Joints, Pose, Scale
from topawr.hardware.calibration import Calibration, in_degrees, read_calibration
from topawr.hardware.profile import Rig
from topawr.hardware.table import hand_height
from topawr.policies.card import CARD_FILE, Card
from topawr.support.errors import TopawrError

# Metres, for a card that does not say how low its hand went. Two real SO-101s reached their table at -0.04.
_USUAL_LOWEST, _SIMULATED_LOWEST = -0.04, 0.005


@dataclass(frozen=True)
class JointMap:
    """Between one of the policy's vectors and the arm's pose in degrees."""

    # Where each of the arm's joints is in the vector.
    places: NDArray[np.intp]
    degrees_per_unit: Pose
    # The pose at which the vector is all zeros. A new calibration moves it.
    zero: Pose | float

    def to_degrees(self, values: ArrayLike) -> Pose:
        return np.asarray(values, float)[self.places] * self.degrees_per_unit + self.zero

    def from_degrees(self, pose: Pose) -> Pose:
        return ((pose - self.zero) / self.degrees_per_unit)[np.argsort(self.places)]


@dataclass(frozen=True)
class Conversion:
    """A recording may list the joints in one order in its state, and in another in its action."""

    state: JointMap
    action: JointMap
    # For each wrist that passes ±180°, by its place in a pose: the ends of its demonstrated arc, in degrees.
    arcs: Mapping[int, tuple[float, float]]

    @classmethod
    def of(cls, card: Card, degrees_per_unit: Pose, zero: Pose | float = 0.0) -> "Conversion":
        state, action = (JointMap(places, degrees_per_unit, zero) for places in _places(card))
        ends = [action.to_degrees(end) for end in card.action_range or ()]
        wrists = map(card.joints.names.index, card.wrapping)
        return cls(state, action, {wrist: (ends[0][wrist], ends[1][wrist]) for wrist in wrists})

    def goal(self, action: ArrayLike) -> Pose:
        """A policy's action as a pose. A wrist at 178° that is asked for −178° must not turn all the way round."""
        goal = self.action.to_degrees(action)
        for wrist, (low, high) in self.arcs.items():
            turns = np.round(((low + high) / 2 - goal[wrist]) / 360)
            goal[wrist] = np.clip(goal[wrist] + 360 * turns, low, high)
        return goal

    def is_like(self, other: "Conversion") -> bool:
        ends = [np.full(len(self.action.places), value) for value in (-100, 100)]
        return all(np.allclose(self.action.to_degrees(x), other.action.to_degrees(x), atol=1) for x in ends)

    def speeds(self, card: Card) -> Pose:
        """The demonstrations' top speeds, in degrees a second."""
        return self.action.to_degrees(card.top_speed) - self.action.zero

    def floors(self, card: Card, margin_cm: float) -> list[float]:
        """The least height of each hand, in metres."""
        lowest = np.array(_SIMULATED_LOWEST if card.simulated else _USUAL_LOWEST)
        if poses := card.lowest_poses:
            # A leader can be pressed below the table, and a follower sags below its goal. Neither is a goal to allow.
            lowest = np.maximum(_lowest(self.state, poses[STATE]), _lowest(self.action, poses[ACTION]))
        return (np.minimum(lowest, _lowest(self.state, [card.start_pose])) - margin_cm / 100).tolist()


def require_so_arm(card: Card, vectors: Mapping[str, int], action_size: int, robot: Joints = ONE_ARM) -> None:
    """`vectors` are the sizes of the policy's inputs other than cameras. `robot` is what it is to run on."""
    if unseen := [key for key in vectors if key != STATE]:
        raise TopawrError(
            f"The policy reads {', '.join(unseen)}, which an arm does not have.",
            "Use `topawr eval --robot sim`, or train on joints and cameras only, as recipe=awr_sim_fast does.",
        )
    _places(card)
    if {action_size, *vectors.values()} != {len(card.joints)}:
        raise TopawrError(
            f"The policy reads {vectors.get(STATE, 0)} joints and moves {action_size}, but {card.repo_id} has "
            f"{card.joints.count}.",
            "Delete the policy's topawr.json, and give --dataset the demonstrations that it was trained on.",
        )
    if card.joints != robot:
        raise (
            TopawrError("The policy moves two arms, and this robot is one.", f"Use --robot {TWO_ARMS.robot_type}.")
            if robot == ONE_ARM
            else TopawrError("The policy moves one arm, and this robot is two.", "Use --robot so101 with its --port.")
        )
    if card.units != "radians" and _looks_like_radians(card):
        raise TopawrError(
            f"The joint values of {card.repo_id} are so small that they must be radians, which LeRobot does not use.",
            "If they have LeRobot's zero and directions, state it: `units: radians` in a dataset profile, or "
            "dataset.units=radians for train, or --units radians for eval.",
        )


def wrist_warning(card: Card) -> tuple[str, str] | None:
    """What is wrong, and its remedy, if a wrist passes ±180° in the demonstrations."""
    if not card.wrapping:
        return None
    return (
        f"In {card.repo_id}, {' and '.join(card.wrapping)} passes from +180° to −180°. A servo cannot follow that, so "
        "in a trial the wrist stops there.",
        "Calibrate both arms again with the wrist in the middle of its work, and record again.",
    )


def scale_of(calibrations: Sequence[Calibration], units: joints.Units = "degrees") -> Scale:
    return Scale.joined([calibration.scale(units) for calibration in calibrations])


def conversion(
    card: Card, rig: Rig, calibrations: Sequence[Calibration], recorded_with: str | Path | None
) -> Conversion:
    """The calibration at the recording says what -100..100 is a share of, and where this arm's zero was then."""
    if card.units is None:
        raise TopawrError(
            f"The joint units of {card.repo_id} are unknown: LeRobot does not store them.",
            "State them once: --units degrees (LeRobot's default since 2026-02-13), or --units range (-100 to 100, "
            "the default before).",
        )
    now = scale_of(calibrations)
    if card.units == "radians":  # the gripper too, as its angle from closed
        return Conversion.of(card, np.degrees(joints.STEPS_PER_DEGREE) / now.steps_per_unit)
    earlier = recorded_calibrations(card, rig, recorded_with)
    if not earlier and card.units == "range" and rig.units != "range":
        raise TopawrError(
            "The policy's joints run from -100 to 100, but the arm is set to degrees.",
            "Give the calibration of the arm that recorded it with --recorded-with FILE. "
            f"If that is this arm, unchanged: --recorded-with {','.join(str(arm.path) for arm in calibrations)}",
        )
    degrees_per_unit, zero = in_degrees(earlier or calibrations, calibrations, card.units)
    start = Conversion.of(card, degrees_per_unit, zero).state.to_degrees(card.start_pose)
    is_roll = np.arange(len(zero)) % len(joints.JOINTS) == joints.ROLL
    return Conversion.of(card, degrees_per_unit, zero - 360 * np.round(start / 360) * (is_roll & (zero != 0)))


def recorded_calibrations(card: Card, rig: Rig, recorded_with: str | Path | None) -> list[Calibration]:
    """Empty if they are not known. What was noted at the recording comes first."""
    if recorded_with and not card.calibrations:
        files = rig.for_each_arm(recorded_with, "--recorded-with")
        return [read_calibration(Path(file).expanduser()) for file in files]
    return [Calibration(Path(CARD_FILE), noted) for noted in card.calibrations]


def _looks_like_radians(card: Card) -> bool:
    return joints.look_like_radians(card.start_pose, card.top_speed, card.action_range)


def _lowest(mapping: JointMap, vectors: Sequence[Sequence[float]]) -> Pose:
    """The least height of each hand."""
    arms = [mapping.to_degrees(vector).reshape(-1, len(joints.JOINTS)) for vector in vectors]
    return np.array([hand_height(poses) for poses in arms]).min(axis=0)


def _places(card: Card) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Of the arm's joints, in the state and in the action."""
    if joints.has_old_zero(names := [*card.joint_names, *card.state_names], bool(card.stated_joints)):
        remedy = "Record the demonstrations again with a present LeRobot."
        if not joints.has_old_zero(names, are_stated=True):
            remedy += " If another program recorded them with today's zero, list them as `joints` in a dataset profile."
        raise TopawrError(
            f"{card.repo_id} was recorded before mid-2025 (its joints have names such as {names[0]}), when LeRobot "
            "measured joints from another zero. On today's calibration its policy would drive the arm to wrong poses.",
            remedy,
        )
    state, action = card.joint_places()
    state_joints = (
        "If it is an SO-100 or SO-101, say which joint each number is, and its units, in a dataset profile. That is a "
        f"YAML file with its `repo_id:`, `joints: [{', '.join(card.joints.names)}]` and "
        f"{'`units: radians`' if _looks_like_radians(card) else '`units: degrees` or range'}. "
        "Train from that file, or give it to eval as --dataset."
    )
    if action is None:
        count = len(card.joint_names) or len(card.top_speed)
        raise TopawrError(
            f"The policy moves {count} joints ({_listed(card.joint_names)}), not those of one SO-100 or SO-101, or "
            "of two.",
            state_joints
            if count == len(card.joints)
            else f"Train on a recording whose joints are {', '.join(joints.KEYS)}, or those with left_ and right_.",
        )
    if state is None:
        count, needed = len(card.start_pose), card.joints.count
        raise TopawrError(
            f"The {count} numbers in {STATE} ({_listed(card.state_names)}) are not the {needed} joints of the action.",
            state_joints
            if count == len(card.joints)
            else f"Train on a recording whose state holds those {needed} alone.",
        )
    return state, action


def _listed(names: Sequence[str]) -> str:
    return ", ".join([*names[:7], *(["..."] if names[7:] else [])]) or "without names"
