"""The joints of a recording with their names, and which commands belong to them. No units are assumed."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from topawr.data.agreement import odd_ones
from topawr.data.dataset import Dataset
from topawr.data.demos import feature_names, read_columns
from topawr.data.episode import Episode
from topawr.data.joints import joint_features
from topawr.data.so_arm import GRIPPER, JOINTS
from topawr.support.errors import EpisodeError

_COMMANDS = re.compile(r"actions?(\..+)?")
_GRIPPER = re.compile(r"grip|jaw|claw", re.IGNORECASE)
# Not positions: these may jump.
_RATES = re.compile(r"vel|speed|effort|torque|current|load|force|temp", re.IGNORECASE)
# A command belongs to a joint from this correlation with its position, or with its speed.
_BELONGS = 0.8
# A joint that is not used stays within this share of the widest joint's range, often on so few encoder steps.
_UNUSED, _FEW_LEVELS = 0.02, 8

# By episode.
type Series = dict[int, NDArray[np.float32]]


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
    measured = joint_features(dataset)
    asked = [key for key in dataset.features if _COMMANDS.fullmatch(key) and key not in measured]
    positions, commands = _columns(dataset, episodes, measured), _columns(dataset, episodes, asked)
    if not (positions := {name: own for name, own in positions.items() if not _RATES.search(name)}):
        return Arm()
    ranges = {name: range_of(own) for name, own in positions.items()}
    floor = 0.25 * float(np.median([each for each in ranges.values() if each > _UNUSED * max(ranges.values())] or [1]))
    widest, joints, unmatched = max(ranges.values()), [], dict(commands)
    for place, (name, series) in enumerate(positions.items()):
        key = name if name in commands or place >= len(commands) else list(commands)[place]
        told, is_by_speed = _commands(series, commands.get(key, {}), name in commands)
        if told:
            unmatched.pop(key, None)
        grips = is_gripper(name, place, positions)
        # A gripper often has units of its own.
        size = ranges[name] if grips and _is_used(series, widest) else max(ranges[name], floor)
        joints.append(Joint(name, series, size, told, is_by_speed, grips))
    grippers = {name: own for name, own in commands.items() if _GRIPPER.search(name) and not _RATES.search(name)}
    grippers = grippers or {joint.name: joint.commands or joint.positions for joint in joints if joint.is_gripper}
    openings = {name: _openings(series) for name, series in grippers.items() if _is_used(series, widest)}
    body = [joint for joint in joints if not joint.is_gripper] or joints
    poses = {i: np.column_stack([joint.positions[i] / joint.range for joint in body]) for i in body[0].positions}
    others = [x for name, x in unmatched.items() if (name in grippers or _levels(x) == 2) and _is_used(x, widest)]
    return Arm(joints, openings, poses, _targets(joints, others))


def _levels(series: Series) -> int:
    return len(np.unique(np.concatenate(list(series.values()))))


def _is_used(series: Series, widest: float) -> bool:
    """False if it only flickers. A small range may also be that of a switch, or of other units."""
    values = np.concatenate(list(series.values()))
    levels = np.unique(values)
    if len(levels) == 1:
        return False
    is_switch = np.isin(levels, (-1, 0, 1)).all()
    is_noise = np.diff(values).std() > 0.7 * values.std()
    return bool(
        range_of(series) >= _UNUSED * widest or not (is_noise or (len(levels) <= _FEW_LEVELS and not is_switch))
    )


def _openings(series: Series) -> Series:
    """An SO arm's gripper opens as its value rises. A switch of two values is taken to begin open."""
    values = np.unique(np.concatenate(list(series.values())))
    usual = np.median([np.ptp(own) for own in series.values()])
    usual = usual if usual > 0.1 * range_of(series) else np.ptp(values)  # most episodes do not use it
    is_inverse = len(values) == 2 and np.median([own[0] for own in series.values()]) == values[0]
    return {index: own / (-usual if is_inverse else usual) for index, own in series.items()}


def _targets(joints: list[Joint], others: list[Series]) -> Series:
    """`others` are grippers and switches that have no measured joint."""
    scaled = [(series, range_of(series) or 1) for series in others]
    for joint in joints:
        is_told = bool(joint.commands) and not joint.is_by_speed and range_of(joint.commands) > 0
        scaled.append((joint.positions | joint.commands if is_told else joint.positions, joint.range))
    return {
        index: np.column_stack([series.get(index, 0 * like) / size for series, size in scaled])
        for index, like in joints[0].positions.items()
    }


def range_of(series: Series) -> float:
    """Without the wildest hundredth, in which a fault's values lie."""
    return float(np.ptp(np.quantile(np.concatenate(list(series.values())), [0.005, 0.995])))


def _columns(dataset: Dataset, episodes: Sequence[Episode], keys: list[str]) -> dict[str, Series]:
    """By name. An episode whose numbers cannot be read, or are more or fewer than usual, is in none."""
    read = {}
    for episode in episodes if keys else ():
        with suppress(EpisodeError):
            read[episode.index] = read_columns(episode, keys)
    odd = odd_ones({index: {key: str(x.shape[1]) for key, x in own.items()} for index, own in read.items()})
    read = {index: own for index, own in read.items() if index not in odd}
    columns: dict[str, Series] = {}
    for key, example in next(iter(read.values()), {}).items():
        names = feature_names(dataset, key)
        if len(set(names)) != example.shape[1] or columns.keys() & set(names):
            names = [f"{key}[{n}]" for n in range(example.shape[1])]
        columns |= {name: {i: own[key][:, n] for i, own in read.items()} for n, name in enumerate(names)}
    return columns


def is_gripper(name: str, place: int, names: Collection[str]) -> bool:
    """By its name, or by its place in an SO arm or a pair of them whose joints are only numbered."""
    is_numbered = all(re.fullmatch(r"(motor|servo)\W?_?\d+.*|.*\[\d+\]", each, re.IGNORECASE) for each in names)
    is_so = is_numbered and len(names) in (len(JOINTS), 2 * len(JOINTS))
    return bool(_GRIPPER.search(name)) or (is_so and place % len(JOINTS) == GRIPPER)


def _commands(positions: Series, commands: Series, has_its_name: bool) -> tuple[Series, bool]:
    """The commands as positions, if they are this joint's, and whether they were speeds."""
    if not (pairs := {i: (own, commands[i]) for i, own in positions.items() if i in commands}):
        return {}, False
    told = {index: command for index, (_, command) in pairs.items()}
    moving = [(own, command) for own, command in pairs.values() if np.ptp(own) > 0 and np.ptp(command) > 0]
    if not moving:  # a motor that is dead throughout
        return (told if has_its_name else {}), False
    if np.median([_correlation(*pair) for pair in moving]) >= _BELONGS:
        own, command = (np.concatenate(each) for each in zip(*moving, strict=True))
        return (told if 0.5 < own.std() / command.std() < 2 else {}), False  # or else they are in other units
    if np.median([_correlation(np.gradient(own), command) for own, command in moving]) >= _BELONGS:
        gain = np.median([np.gradient(own).std() / command.std() for own, command in moving])
        return {index: np.cumsum(command) * gain for index, command in told.items()}, True
    return {}, False


def _correlation(one: NDArray, other: NDArray) -> float:
    return float(np.mean((one - one.mean()) * (other - other.mean())) / (one.std() * other.std() + 1e-12))
