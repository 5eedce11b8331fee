"""The demonstrator of the realistic scene, who moves like a person at a leader arm."""

from collections.abc import Iterator

import numpy as np

from topawr.data.so_arm import GRIPPER, JOINTS, Pose
from topawr.sim.demonstrator import Demonstrator
from topawr.sim.sensors import in_steps
from topawr.sim.world import START_POSE, World

_MAX_IDLE_S = 3.0
# Degrees. Nobody comes home to exactly the same pose twice.
HOME_SPREAD = 3.0
# How long the hand's tremor keeps its direction, and how much of it is left while the hand rests.
_TREMOR_S, _RESTING = 0.15, 0.3
# How far a move bows from its straight line, as a share of the arm's sideways swing. Going down, people take care.
_BOW = 0.04
# How often a take-over misses the cube, and after how many misses the person hands back anyway.
_MISS_CHANCE, _RESCUE_TRIES = 0.1, 3
# Metres. From this height the hand passes over the cube.
_CLEAR = 0.045


class Person(Demonstrator):
    """Starts late, trembles, is sometimes quick and sometimes slow, returns home, and stops the recording late."""

    def __init__(self, world: World, fps: float, rng: np.random.Generator) -> None:
        super().__init__(world, fps, rng)
        self._pace = rng.uniform(0.75, 1.35)
        # The tremor's standard deviation in degrees, and its present value in standard deviations.
        self._shakiness, self._tremor = rng.uniform(0.15, 0.4), np.zeros(len(JOINTS))

    def perform(self, flaw: str) -> Iterator[Pose]:
        yield from self._idle()
        yield from super().perform(flaw)
        yield from self._glide(START_POSE + self._rng.uniform(-HOME_SPREAD, HOME_SPREAD, len(JOINTS)), 1.2)
        yield from self._idle()

    def _idle(self) -> Iterator[Pose]:
        for _ in range(round(self._rng.uniform(0, _MAX_IDLE_S) * self._fps)):
            yield self._lead(_RESTING)

    def _glide(self, goal: Pose, seconds: float) -> Iterator[Pose]:
        start, way = self._goal, goal - self._goal
        # The pace varies with each move. A wait lasts as long as it says.
        seconds *= self._pace * self._rng.uniform(0.8, 1.3) if way.any() else 1
        ticks = max(1, round(seconds * self._fps))
        # Below 1 the move starts fast and ends with care; above 1 it starts with hesitation.
        skew = self._rng.uniform(0.75, 1.2)
        bow = np.append(self._rng.normal(0, _BOW * abs(way[0]), GRIPPER), 0)
        for share in (np.arange(1, ticks + 1) / ticks) ** skew:
            done = share**2 * (3 - 2 * share)
            self._goal = start + way * done + bow * 4 * done * (1 - done)
            yield self._lead(1.0)

    def _lead(self, strain: float) -> Pose:
        """The leader arm's reading. The tremor is noise with a short memory, the same at any frame rate."""
        kept = np.exp(-1 / (_TREMOR_S * self._fps))
        self._tremor = kept * self._tremor + np.sqrt(1 - kept**2) * self._rng.normal(size=len(JOINTS))
        return in_steps(self._goal + self._world.sag + strain * self._shakiness * self._tremor)


# Who is at the leader arm in each scene.
DEMONSTRATORS = {"realistic": Person, "clean": Demonstrator}


class Rescuer(Person):
    """The same person, who takes over from a policy in the middle of a trial."""

    def rescue(self, goal: Pose) -> Iterator[Pose]:
        """From the arm's present `goal`: puts the cube down if the hand has it, and else picks it up."""
        world = self._world
        self._goal = goal - world.sag
        if world.fingers_on_cube == 2:
            yield from self._rise()
            yield from self._place(np.zeros(3), pause=False)
            return
        for _ in range(_RESCUE_TRIES):
            yield from self._rise()
            yield from self._grasp(self._sideways(0.02, 0.04) if self._rng.random() < _MISS_CHANCE else np.zeros(3))
            if world.fingers_on_cube == 2:
                return

    def _rise(self) -> Iterator[Pose]:
        """Or the hand would push the cube away."""
        if self._world.hand[2] < _CLEAR:
            self._yaw = np.arctan2(*self._world.hand[1::-1]) - np.radians(self._goal[GRIPPER - 1])
            yield from self._move(self._world.hand, _CLEAR + 0.02, 0.4)
