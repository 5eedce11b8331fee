"""What the gripper does: grasps that hold something, and grasps that needed another try."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from topawr.data.arm import Arm
from topawr.data.episode import Episode
from topawr.support.arrays import Mask, Span, Spans

# The gripper has turned round once it has gone back by this share of its usual opening.
_TURN = 0.3
# Two grasps are at the same place if no joint differs by more than the first share of its range. If the arm went
# away in between, they may differ by up to the second share, but by at most the third share of how far it went.
_SAME_PLACE, _NEARBY, _BACK = 0.15, 0.35, 0.45
# A second try comes within so many seconds.
_WITHIN_S = 7.0
# If this share of a task's episodes do it, it is part of the task.
MOST = 0.7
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
    for name, openings in arm.openings.items():
        closings = {index: turns(opening)[::2] for index, opening in openings.items() if index in arm.poses}
        for task in dict.fromkeys(episodes[index].task for index in closings):
            of_task = {index: frames for index, frames in closings.items() if episodes[index].task == task}
            fewest = np.quantile([len(frames) for frames in of_task.values()], 1 - MOST, method="lower")
            for index, frames in of_task.items():
                if len(frames) > fewest:
                    for tries in _tries(frames, _arm_of(arm, name, index), episodes[index].fps):
                        yield Regrasp(index, name, tries)


@dataclass(frozen=True)
class Grip:
    """How one gripper's readings show that it holds something. A thin thing does not show."""

    # A leader and its follower read differently even when both are shut on nothing.
    offset: float
    # How far it is usually told to open.
    opening: float

    @classmethod
    def of(cls, positions: Collection[NDArray], commands: Collection[NDArray]) -> "Grip | None":
        """From each episode's values. None if most episodes do not use it."""
        opening = float(np.median([np.ptp(told) for told in commands]))
        # One that only begins narrower than it is ever told to be has no offset.
        return cls(max(0.0, _narrowest(positions) - _narrowest(commands)), opening) if opening else None

    def closings(self, commands: NDArray) -> list[int]:
        return turns(commands / self.opening)[::2]

    def holds(self, positions: NDArray, commands: NDArray, fps: float) -> list[Span]:
        """Each from when the gripper begins to close."""
        ticks, spans = max(1, round(_HOLD_S * fps)), []
        is_blocked = positions - commands - self.offset > _BLOCKED * self.opening
        for frame, following in pairwise([*self.closings(commands), len(commands)]):
            held = np.flatnonzero(np.convolve(is_blocked[frame:following], np.ones(ticks)) >= ticks)
            if len(held):
                spans.append((frame, frame + int(held[-1]) + 1))
        return spans


def firm_grasps(arm: Arm, fps: float) -> dict[int, Spans]:
    """By episode: each time that a gripper holds something."""
    grasps: dict[int, list[Span]] = {index: [] for index in arm.poses}
    for joint in arm.joints:
        is_told = joint.is_gripper and joint.commands and not joint.is_by_speed
        if is_told and (grip := Grip.of(joint.positions.values(), joint.commands.values())):
            for index, commands in joint.commands.items():
                grasps[index] += grip.holds(joint.positions[index], commands, fps)
    return {index: tuple(sorted(spans)) for index, spans in grasps.items()}


def last_release(arm: Arm, index: int) -> int | None:
    releases = [turns(openings[index])[1::2] for openings in arm.openings.values() if index in openings]
    return max((frames[-1] for frames in releases if frames), default=None)


def gripping(arm: Arm, index: int, window: int) -> Mask:
    """For each frame: whether a gripper was told to open or close in so many frames before it."""
    moved = np.zeros(len(arm.poses[index]), bool)
    for openings in arm.openings.values():
        if index in openings:
            recent = sliding_window_view(np.pad(openings[index], (window, 0), "edge"), window + 1)
            moved |= np.ptp(recent, axis=1) > _TURN
    return moved


def _narrowest(episodes: Collection[NDArray]) -> float:
    return float(np.quantile(np.concatenate(list(episodes)), 0.005))


def _arm_of(arm: Arm, gripper: str, index: int) -> NDArray:
    """Of two arms, the poses of the one whose joints come before this gripper."""
    joints, poses = arm.joints, arm.poses[index]
    sides = np.cumsum([0, *(joint.is_gripper for joint in joints[:-1])])
    wanted = next((side for side, joint in zip(sides, joints, strict=True) if joint.name == gripper), None)
    columns = [side == wanted for side, joint in zip(sides, joints, strict=True) if not joint.is_gripper]
    return poses[:, columns] if any(columns) else poses


def turns(opening: NDArray) -> list[int]:
    """The frames at which a closing is under way, then an opening, then a closing, and so on."""
    frames, is_open, extreme = [], True, opening[0]
    for frame, value in enumerate(opening.tolist()):
        extreme = max(extreme, value) if is_open else min(extreme, value)
        if abs(value - extreme) > _TURN:
            frames.append(frame)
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
