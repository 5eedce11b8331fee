"""The joints of a recording with their names, and which commands belong to them. No units are assumed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from topawr.data.dataset import Dataset
from topawr.data.demos import read_alike
from topawr.data.episode import Episode
from topawr.data.joints import Series, all_values, joint_features, named_series, range_of
from topawr.data.so_arm import JOINTS
from topawr.data.turns import unwound

_COMMANDS = re.compile(r"actions?(\..+)?")
_GRIPPER = re.compile(r"grip|jaw|claw", re.IGNORECASE)
# Not positions: these may jump.
_RATES = re.compile(r"vel|speed|effort|torque|current|load|force|temp", re.IGNORECASE)
_SPEED = re.compile(r"vel|speed", re.IGNORECASE)
# A command belongs to a joint from this correlation with its position, or with its speed.
_BELONGS = 0.8
# A joint that is not used stays within this share of the widest joint's range, often on so few encoder steps.
_UNUSED, _FEW_LEVELS = 0.02, 8


@dataclass(frozen=True)
class Joint:
    name: str
    positions: Series
    # Its usual range over the recording. A joint that hardly moves gets a share of the others', above its noise.
    range: float
    # Where it was told to be. Empty if that is not known.
    commands: Series
    # Whether the commands were speeds. They are then summed, so that only their changes mean anything.
    is_by_speed: bool
    is_gripper: bool
    # Whether it is stored across the end of a turn, as from 179° to −179°. Here its numbers go on instead.
    is_wrapped: bool = False


@dataclass(frozen=True)
class Arm:
    joints: list[Joint] = field(default_factory=list)
    # By name: each gripper's commands, or else its positions. They are in usual openings, and rise as it opens.
    openings: dict[str, Series] = field(default_factory=dict)
    # By episode: (frames, joints), in ranges, without the grippers.
    poses: Series = field(default_factory=dict)
    # Likewise, where everything was told to be, grippers too. Positions stand in where that is not known.
    targets: Series = field(default_factory=dict)

    def states(self, index: int) -> NDArray[np.float32]:
        """(frames, numbers), in ranges: all that was measured in this episode, and all that was commanded."""
        return np.column_stack([*(joint.positions[index] / joint.range for joint in self.joints), self.targets[index]])


def read_arm(dataset: Dataset, episodes: Sequence[Episode]) -> Arm:
    """An episode whose numbers cannot be read, or are more or fewer than usual, is in no series."""
    measured = joint_features(dataset)
    asked = [key for key in dataset.features if _COMMANDS.fullmatch(key) and key not in measured]
    stored, stored_commands = (named_series(dataset, read_alike(episodes, keys)[0]) for keys in (measured, asked))
    positions, commands = _unwound(stored), _unwound(stored_commands)
    if not (positions := {name: series for name, series in positions.items() if not _RATES.search(name)}):
        return Arm()
    ranges = {name: range_of(series) for name, series in positions.items()}
    widest, joints, unmatched = max(ranges.values()), [], dict(commands)
    floor = 0.25 * float(np.median([size for size in ranges.values() if size > _UNUSED * widest] or [1]))
    for place, (name, series) in enumerate(positions.items()):
        key = name if name in commands or place >= len(commands) else list(commands)[place]
        told, is_by_speed = _commands(series, commands.get(key, {}), name in commands)
        if told:
            unmatched.pop(key, None)
        grips = is_gripper(name, place, positions)
        # A gripper often has units of its own.
        size = ranges[name] if grips and _is_used(series, widest) else max(ranges[name], floor)
        is_wrapped = series is not stored[name] or (bool(told) and commands[key] is not stored_commands[key])
        joints.append(Joint(name, series, size, told, is_by_speed, grips, is_wrapped))
    grippers = {name: told for name, told in commands.items() if _GRIPPER.search(name) and not _RATES.search(name)}
    grippers = grippers or {joint.name: joint.commands or joint.positions for joint in joints if joint.is_gripper}
    openings = {name: _openings(series) for name, series in grippers.items() if _is_used(series, widest)}
    body = [joint for joint in joints if not joint.is_gripper] or joints
    poses = {i: np.column_stack([joint.positions[i] / joint.range for joint in body]) for i in body[0].positions}
    switches = [told for name, told in unmatched.items() if name in grippers or len(np.unique(all_values(told))) == 2]
    drives = [_summed(told) for name, told in unmatched.items() if _SPEED.search(name)]
    others = [told for told in (*switches, *drives) if _is_used(told, widest)]
    return Arm(joints, openings, poses, _targets(joints, others))


def is_gripper(name: str, place: int, names: Collection[str]) -> bool:
    return bool(_GRIPPER.search(name)) or _so_name(place, names) == "gripper"


def _so_name(place: int, names: Collection[str]) -> str | None:
    """Of the joint at this place, in an SO arm or a pair of them whose joints are only numbered."""
    is_numbered = all(re.fullmatch(r"(motor|servo)\W?_?\d+.*|.*\[\d+\]", name, re.IGNORECASE) for name in names)
    return JOINTS[place % len(JOINTS)] if is_numbered and len(names) in (len(JOINTS), 2 * len(JOINTS)) else None


def _unwound(stored: dict[str, Series]) -> dict[str, Series]:
    result = dict(stored)
    for place, (name, series) in enumerate(stored.items()):
        if not (is_gripper(name, place, stored) or _RATES.search(name)):
            result[name] = unwound(series, is_roll="roll" in (_so_name(place, stored) or name.lower()))
    return result


def _is_used(series: Series, widest: float) -> bool:
    """False if it only flickers. A small range may also be that of a switch, or of other units."""
    values = all_values(series)
    levels = np.unique(values)
    if len(levels) == 1:
        return False
    is_noise = np.diff(values).std() > 0.7 * values.std()
    is_encoder_flicker = len(levels) <= _FEW_LEVELS and not np.isin(levels, (-1, 0, 1)).all()
    return range_of(series) >= _UNUSED * widest or not (is_noise or is_encoder_flicker)


def _openings(series: Series) -> Series:
    """An SO arm's gripper opens as its value rises. A switch of two values is taken to begin open."""
    levels = np.unique(all_values(series))
    usual = np.median([np.ptp(values) for values in series.values()])
    usual = usual if usual > 0.1 * range_of(series) else np.ptp(levels)  # most episodes do not use it
    is_inverse = len(levels) == 2 and np.median([values[0] for values in series.values()]) == levels[0]
    return {index: values / (-usual if is_inverse else usual) for index, values in series.items()}


def _summed(speeds: Series) -> Series:
    return {index: np.cumsum(values) for index, values in speeds.items()}


def _targets(joints: list[Joint], others: list[Series]) -> Series:
    """`others` are grippers, switches and wheels that have no measured joint."""
    scaled = [(series, range_of(series) or 1) for series in others]
    for joint in joints:
        is_told = bool(joint.commands) and not joint.is_by_speed and range_of(joint.commands) > 0
        scaled.append((joint.positions | joint.commands if is_told else joint.positions, joint.range))
    return {
        index: np.column_stack([series.get(index, 0 * like) / size for series, size in scaled])
        for index, like in joints[0].positions.items()
    }


def _commands(positions: Series, commands: Series, has_its_name: bool) -> tuple[Series, bool]:
    """The commands as positions, if they are this joint's, and whether they were speeds."""
    told = {index: commands[index] for index in positions if index in commands}
    moving = [(positions[i], command) for i, command in told.items() if np.ptp(positions[i]) and np.ptp(command)]
    if not moving:  # a motor that is dead throughout
        return (told if has_its_name else {}), False
    if np.median([_correlation(*pair) for pair in moving]) >= _BELONGS:
        position, command = map(np.concatenate, zip(*moving, strict=True))
        return (told if 0.5 < position.std() / command.std() < 2 else {}), False  # or else they are in other units
    speeds = [(np.gradient(position), command) for position, command in moving]
    if np.median([_correlation(*pair) for pair in speeds]) >= _BELONGS:
        gain = np.median([speed.std() / command.std() for speed, command in speeds])
        return {index: np.cumsum(command) * gain for index, command in told.items()}, True
    return {}, False


def _correlation(one: NDArray, other: NDArray) -> float:
    return float(np.mean((one - one.mean()) * (other - other.mean())) / (one.std() * other.std() + 1e-12))
