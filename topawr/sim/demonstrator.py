"""A scripted operator who sees the true scene, and makes a person's mistakes on purpose."""

from collections.abc import Iterator, Mapping

import numpy as np

from topawr.data.so_arm import GRIPPER, Pose
from topawr.hardware.table import FOREARM, SHOULDER, UPPER_ARM
from topawr.sim.world import Point, World
from topawr.support.errors import TopawrError, unknown_choice

# Of 50 demonstrations: how many are clean, miss the cube and retry, pause, drop it and regrasp, or fail.
FLAW_MIX = {"clean": 10, "miss": 12, "pause": 6, "drop": 7, "fail": 15}
FAILURES = ("empty_handed", "gives_up", "misplaces")

_OPEN, _CLOSED = 45.0, 8.0
_HOVER, _GRASP_HEIGHT = 0.08, 0.016
# Metres, as in scene.xml.
_PAN_AXIS = 0.0452
_WRIST_TO_GRASP = 0.1501


def plan_flaws(episodes: int, mix: Mapping[str, float], rng: np.random.Generator) -> list[str]:
    """A flaw for each episode, as near to the mix's proportions as whole numbers allow, shuffled."""
    for flaw in mix:
        if flaw not in FLAW_MIX:
            raise unknown_choice("flaw", flaw, FLAW_MIX)
    if min(mix.values(), default=-1) < 0 or not 0 < sum(mix.values()) < np.inf:
        raise TopawrError("The mix of flaws has no positive share.", "Write it like clean=3,fail=1.")
    shares = np.array(list(mix.values())) * episodes / sum(mix.values())
    counts = shares.astype(int)
    counts[np.argsort(counts - shares, kind="stable")[: episodes - counts.sum()]] += 1
    return rng.permutation(np.repeat(list(mix), counts)).tolist()


def any_flaw(rng: np.random.Generator) -> str:
    """For one demonstration, by the usual mix."""
    return str(rng.choice(list(FLAW_MIX), p=np.array(list(FLAW_MIX.values())) / sum(FLAW_MIX.values())))


def reach(point: Point, yaw: float) -> Pose:
    """The five body joints, in degrees, that put the hand at `point`, pointing down, turned by `yaw`."""
    flat = complex(point[0] - _PAN_AXIS, point[1])
    wrist = complex(abs(flat), point[2] + _WRIST_TO_GRASP) - SHOULDER
    upper, fore, distance = abs(UPPER_ARM), abs(FOREARM), abs(wrist)
    opening = np.arccos(np.clip((upper**2 + distance**2 - fore**2) / (2 * upper * distance), -1, 1))
    elbow = upper * np.exp(1j * (np.angle(wrist) + opening))
    lift = np.angle(UPPER_ARM / elbow)
    forearm_pitch = np.angle(FOREARM / (wrist - elbow))
    bearing = np.angle(flat)
    return np.degrees([-bearing, lift, forearm_pitch - lift, np.pi / 2 - forearm_pitch, bearing - yaw])


class Demonstrator:
    """Yields one goal a tick. It reads the world as it goes, so step the world between goals."""

    def __init__(self, world: World, fps: float, rng: np.random.Generator) -> None:
        self._world = world
        self._fps = fps
        self._rng = rng
        self._pace = rng.uniform(0.9, 1.15)
        self._goal = world.pose
        self._yaw = 0.0
        # Which way of failing was chosen, if any.
        self.failure: str | None = None

    def perform(self, flaw: str) -> Iterator[Pose]:
        """Of several legs one has the flaw, and a failure is the last."""
        legs = self._world.task.legs
        flawed = self._rng.integers(legs) if legs > 1 else 0
        for leg in range(flawed + 1 if flaw == "fail" else legs):
            yield from self._carry(flaw if leg == flawed else "clean")

    def _carry(self, flaw: str) -> Iterator[Pose]:
        failure = self.failure = str(self._rng.choice(FAILURES)) if flaw == "fail" else None
        pause_at = self._rng.integers(3) if flaw == "pause" else None
        if flaw == "miss" or failure == "empty_handed":
            yield from self._grasp(self._sideways(0.04, 0.05))
        if failure != "empty_handed":
            yield from self._grasp(np.zeros(3), pause=pause_at == 0)
        if pause_at == 1:
            yield from self._pause()
        if flaw == "drop" or failure == "gives_up":
            yield from self._drop()
            if failure:
                yield from self._glide(self._goal, 1.0)
                return
            yield from self._grasp(np.zeros(3))
        error = np.array([0, -self._rng.uniform(0.07, 0.09), 0]) if failure == "misplaces" else np.zeros(3)
        yield from self._place(error, pause=pause_at == 2)

    def _grasp(self, error: Point, pause: bool = False) -> Iterator[Pose]:
        self._yaw = self._world.cube_yaw
        spot = self._world.cube + error + self._jitter()
        yield from self._move(spot, _HOVER - 0.015, 1.0, _OPEN)
        if pause:
            yield from self._pause()
        yield from self._move(spot, _GRASP_HEIGHT, 0.6)
        yield from self._grip(_CLOSED)
        yield from self._move(spot, _HOVER, 0.6)

    def _drop(self) -> Iterator[Pose]:
        world = self._world
        way = world.hand + self._rng.uniform(0.15, 0.35) * (world.target - world.hand)
        yield from self._move(way, _HOVER - 0.02, 0.5)
        yield from self._grip(_OPEN)
        yield from self._glide(self._goal, 0.4)

    def _place(self, error: Point, pause: bool) -> Iterator[Pose]:
        world = self._world
        self._yaw = 0.0
        # Closing pushes the cube against the fixed finger, which is nearer the base.
        spot = world.target + error + self._jitter() + [0.009, 0, 0]
        yield from self._move(spot, _HOVER + 0.005, 1.1)
        if pause:
            yield from self._pause()
        height = _GRASP_HEIGHT + 0.002 if error.any() else world.task.release_height
        yield from self._move(spot, height, 0.6)
        yield from self._grip(_OPEN)
        yield from self._move(spot, _HOVER + 0.01, 0.6)
        yield from self._glide(self._goal, 0.2)

    def _move(self, spot: Point, height: float, seconds: float, grip: float | None = None) -> Iterator[Pose]:
        body = reach(np.array([spot[0], spot[1], height]), self._yaw)
        yield from self._glide(np.append(body, self._goal[GRIPPER] if grip is None else grip), seconds)

    def _grip(self, opening: float) -> Iterator[Pose]:
        yield from self._glide(np.append(self._goal[:GRIPPER], opening), 0.45)

    def _pause(self) -> Iterator[Pose]:
        yield from self._glide(self._goal, self._rng.uniform(1.5, 3.0))

    def _glide(self, goal: Pose, seconds: float) -> Iterator[Pose]:
        start, ticks = self._goal, max(1, round(seconds * self._pace * self._fps))
        for share in np.arange(1, ticks + 1) / ticks:
            self._goal = start + (goal - start) * share**2 * (3 - 2 * share)
            # A person watches the follower, and leads it by as much as it sags.
            yield self._goal + self._world.sag

    def _jitter(self) -> Point:
        return np.append(self._rng.normal(0, 0.0015, 2), 0)

    def _sideways(self, least: float, most: float) -> Point:
        return np.array([0, self._rng.choice([-1, 1]) * self._rng.uniform(least, most), 0])
