"""Hands the arm from the policy to a person's leader arm and back, so that neither arm jumps."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from topawr.data.so_arm import Pose
from topawr.hardware.faults import Stop
from topawr.hardware.leader import Leader
from topawr.support.console import warn

# For each degree that a leader's joint moves, its distance from the follower's shrinks by this much.
_BLEND = 0.5


class Blend:
    """Leads the follower from `goal` as the leader moves from `pose`, and brings the two together on the way.

    The follower moves only while the leader does, and always in the same direction.
    """

    def __init__(self, goal: Pose, pose: Pose) -> None:
        self._offset = goal - pose
        self._pose = pose

    def __call__(self, pose: Pose) -> Pose:
        step, self._pose = pose - self._pose, pose
        most = _BLEND * np.abs(step)
        self._offset = self._offset - self._offset.clip(-most, most)
        return pose + self._offset


class Leaders:
    """One for each follower, or none. Each tick calls either `follow` or `lead` with the follower's goal."""

    def __init__(self, leaders: Sequence[Leader] = ()) -> None:
        self._leaders = leaders
        self._blend: Blend | None = None

    def __bool__(self) -> bool:
        return bool(self._leaders)

    @property
    def catching_up(self) -> bool:
        return any(leader.catching_up for leader in self._leaders)

    def connect(self) -> None:
        for leader in self._leaders:
            leader.connect()

    def follow(self, goal: Pose) -> None:
        if self._blend:
            self._blend = None
            self.follow_again()
        for leader, target in self._parts(goal):
            leader.follow(target)

    def follow_if_able(self, goal: Pose) -> None:
        """For when the follower is stopping already. No fault of a leader may hold that up."""
        for leader, target in self._parts(goal):
            with suppress(Stop):
                if not leader.lost:
                    leader.follow(target)

    def follow_again(self) -> None:
        """Give a leader that was held fast another try."""
        for leader in self._leaders:
            leader.follow_again()

    def pose(self) -> Pose:
        return np.concatenate([leader.pose() for leader in self._leaders])

    def lead(self, goal: Pose) -> Pose:
        """The goal that the person wants. The first call hands the leaders to them."""
        if self._blend is None:
            for leader in self._leaders:
                leader.let_go()
        pose = self.pose()
        self._blend = self._blend or Blend(goal, pose)
        return self._blend(pose)

    def release(self) -> None:
        for leader in self._leaders:
            try:
                leader.let_go()
            except Stop:
                warn(f"{leader.name} may still have its motors on. Support it and switch off its power.")

    def close(self) -> None:
        for leader in self._leaders:
            leader.close()

    def _parts(self, goal: Pose) -> list[tuple[Leader, Pose]]:
        return list(zip(self._leaders, np.split(goal, len(self._leaders)), strict=True)) if self else []
