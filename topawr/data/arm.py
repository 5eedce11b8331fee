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
    # By name: each gripper's commands, or else its positions.
    grippers: dict[str, Series] = field(default_factory=dict)
    # By episode: (frames, joints), in ranges, without the grippers.
    poses: Series = field(default_factory=dict)
    # Likewise, where everything was told to be, grippers too. Positions stand in where that is not known.
    targets: Series = field(default_factory=dict)


def read_arm(dataset: Dataset, episodes: Sequence[Episode]) -> Arm:
    measured = joint_features(dataset)
    asked = [key for key in dataset.features if _COMMANDS.fullmatch(key) and key not in measured]
    positions, commands = _columns(dataset, episodes, measured), _columns(dataset, episodes, asked)
    if not (positions := {name: own for name, own in positions.items() if not _RATES.search(name)}):
        return Arm()
    ranges = {name: range_of(own) for name, own in positions.items()}
    floor = 0.25 * float(np.median([each for each in ranges.values() if each > 0.02 * max(ranges.values())] or [1]))
    joints = []
    for place, (name, own) in enumerate(positions.items()):
        in_place = list(commands.values())[place] if place < len(commands) else {}
        told, is_by_speed = _commands(own, commands.get(name, in_place), name in commands)
        grips = is_gripper(name, place, positions)
        # A gripper often has units of its own.
        size = ranges[name] if grips and ranges[name] else max(ranges[name], floor)
        joints.append(Joint(name, own, size, told, is_by_speed, grips))
    grippers = {name: own for name, own in commands.items() if _GRIPPER.search(name) and not _RATES.search(name)}
    grippers = grippers or {joint.name: joint.commands or joint.positions for joint in joints if joint.is_gripper}
    body = [joint for joint in joints if not joint.is_gripper] or joints
    poses = {i: np.column_stack([joint.positions[i] / joint.range for joint in body]) for i in body[0].positions}
    unmeasured = [*list(commands.values())[len(joints) :], *grippers.values()]
    return Arm(joints, grippers, poses, _targets(joints, unmeasured))


def _targets(joints: list[Joint], others: list[Series]) -> Series:
    """`others` are commands that may have no measured joint, such as a gripper that is only switched."""
    own = [(x.positions if x.is_by_speed else x.positions | x.commands, x.range) for x in joints]
    scaled = own + [(series, range_of(series)) for series in others]
    return {
        index: np.column_stack([series[index] / (size or 1) for series, size in scaled if index in series])
        for index in joints[0].positions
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
