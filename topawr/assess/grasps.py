"""Grasps that hold something, and grasps that needed another try. The joints alone show both."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from topawr.data.arm import Arm, Series
from topawr.data.episode import Episode

# The gripper has turned round once it has gone back by this share of its usual opening.
_TURN = 0.3
# In joints' ranges: how far apart two tries may be. The second is for an arm that went away and came back, which it did
# if it ends within this share of its furthest distance.
_SAME_PLACE, _NEARBY, _BACK = 0.15, 0.35, 0.45
_WITHIN_S = 7.0
# If this share of a task's episodes do it, it is part of the task.
_MOST = 0.7
# Something is between the fingers if they stay wider than their command, by this share of the usual opening and for
# this long. A moving gripper also lags behind its command, but only briefly.
_BLOCKED, _HOLD_S = 0.1, 0.7


@dataclass(frozen=True)
class Regrasp:
    episode: int
    gripper: str
    # The frame at which each try closes. All but the last failed.
    tries: list[int]


def regrasps(arm: Arm, episodes: Mapping[int, Episode]) -> Iterator[Regrasp]:
    for name, series in arm.grippers.items():
        closings = {index: _closings(own) for index, own in _openings(series).items() if index in arm.poses}
        for task in dict.fromkeys(episodes[index].task for index in closings):
            own = {index: frames for index, frames in closings.items() if episodes[index].task == task}
            fewest = np.quantile([len(each) for each in own.values()], 1 - _MOST, method="lower")
            for index, frames in own.items():
                poses, fps = _arm_of(arm, name, index), episodes[index].fps
                for tries in _tries(frames, poses, fps) if len(frames) > fewest else ():
                    yield Regrasp(index, name, tries)


def missed_grasps(arm: Arm, episodes: Sequence[Episode]) -> dict[int, list[int]]:
    """By episode: the frames at which the gripper closes in a try that fails."""
    misses: dict[int, list[int]] = {each.index: [] for each in episodes}
    for each in regrasps(arm, {each.index: each for each in episodes}):
        misses[each.episode] += each.tries[:-1]
    return misses


def firm_grasps(arm: Arm, episodes: Sequence[Episode]) -> dict[int, list[list[int]]]:
    """By episode: the first and last frame of each time that a gripper holds something. A thin thing does not show."""
    grasps: dict[int, list[list[int]]] = {each.index: [] for each in episodes}
    for joint in arm.joints:
        if not joint.is_gripper or not joint.commands or joint.is_by_speed:
            continue
        # A leader and its follower read differently even when both are shut on nothing.
        offset = _narrowest(joint.positions) - _narrowest(joint.commands)
        least = _BLOCKED * np.median([np.ptp(commands) for commands in joint.commands.values()])
        openings = _openings(joint.commands)
        for episode in (each for each in episodes if each.index in openings):
            is_blocked = joint.positions[episode.index] - joint.commands[episode.index] - offset > least
            ticks = max(1, round(_HOLD_S * episode.fps))
            closings = _closings(openings[episode.index])
            for frame, following in pairwise([*closings, len(is_blocked)]):
                held = np.flatnonzero(np.convolve(is_blocked[frame:following], np.ones(ticks)) >= ticks)
                grasps[episode.index] += [[frame, frame + int(held[-1])]] if len(held) else []
    return {index: sorted(frames) for index, frames in grasps.items()}


def _narrowest(series: Series) -> float:
    return float(np.quantile(np.concatenate(list(series.values())), 0.005))


def _arm_of(arm: Arm, gripper: str, index: int) -> NDArray:
    """Of two arms, the poses of the one whose joints come before this gripper."""
    joints, poses = arm.joints, arm.poses[index]
    sides = np.cumsum([0, *(joint.is_gripper for joint in joints[:-1])])
    own = next((side for side, joint in zip(sides, joints, strict=True) if joint.name == gripper), None)
    columns = [side == own for side, joint in zip(sides, joints, strict=True) if not joint.is_gripper]
    return poses[:, columns] if any(columns) else poses


def _openings(series: Series) -> Series:
    """In usual openings, and rising as it opens. An SO arm's does. A switch of two values is taken to begin open."""
    usual = np.median([np.ptp(own) for own in series.values()])
    values = np.unique(np.concatenate(list(series.values())))
    is_inverse = len(values) == 2 and np.median([own[0] for own in series.values()]) == values[0]
    return {index: own / (-usual if is_inverse else usual) for index, own in series.items()} if usual else {}


def _closings(opening: NDArray) -> list[int]:
    """The frame at which each closing is under way."""
    frames, is_open, extreme = [], True, opening[0]
    for frame, value in enumerate(opening.tolist()):
        extreme = max(extreme, value) if is_open else min(extreme, value)
        if abs(value - extreme) > _TURN:
            frames += [frame] if is_open else []
            is_open, extreme = not is_open, value
    return frames


def _tries(closings: list[int], poses: NDArray, fps: float) -> list[list[int]]:
    """The closings that belong to one grasp, where there are several."""
    grasps: list[list[int]] = []
    for frame in closings:
        before = grasps[-1][-1] if grasps else frame
        away = np.abs(poses[before : frame + 1] - poses[before]).max(axis=1)
        is_there = away[-1] <= np.clip(_BACK * away.max(), _SAME_PLACE, _NEARBY)
        if grasps and frame - before <= _WITHIN_S * fps and is_there:
            grasps[-1].append(frame)
        else:
            grasps.append([frame])
    return [tries for tries in grasps if len(tries) > 1]
