"""A scripted operator who watches a policy, and takes over when it goes wrong. They react late, and can miss too."""

from collections.abc import Iterator

import numpy as np

from topawr.data.so_arm import GRIPPER, Pose
from topawr.sim.person import Rescuer
from topawr.sim.truth import true_progress
from topawr.sim.world import World

# From seeing a mistake to pressing the key.
_REACTION_S = (0.4, 0.9)
# So long may a policy gain nothing. At the start it gets longer, as the demonstrations wait there too.
_PATIENCE_S, _AT_FIRST_S = 2.0, 4.0
# Shares of the task: the least gain that counts, and the loss that is a mistake.
_GAIN, _LOSS = 0.02, 0.08
# Degrees of the gripper: a hand that was open and is now shut has tried to grasp.
_OPEN, _SHUT = 30.0, 14.0


class ScriptedOperator:
    """For one trial."""

    def __init__(self, world: World, fps: float, rng: np.random.Generator) -> None:
        self._world = world
        self._fps = fps
        self._rng = rng
        self._rescue: Iterator[Pose] | None = None
        self._watch_anew(_AT_FIRST_S)

    def step(self, goal: Pose) -> Pose | None:
        """Call it once a tick with the arm's present goal. Returns the operator's goal, or None while they watch."""
        if self._rescue is None and self._reacts():
            self._rescue = Rescuer(self._world, self._fps, self._rng).rescue(goal)
        if self._rescue is None:
            return None
        if (wanted := next(self._rescue, None)) is None:
            self._rescue = None
            self._watch_anew(_PATIENCE_S)
        return wanted

    def _watch_anew(self, patience: float) -> None:
        self._best, self._leg = true_progress(self._world), self._world.leg
        self._ticks_of_patience = patience * self._fps
        self._ticks_to_react: float | None = None
        self._has_opened = False

    def _reacts(self) -> bool:
        if self._world.leg != self._leg:
            self._watch_anew(_PATIENCE_S)
        if self._ticks_to_react is None and self._sees_trouble():
            self._ticks_to_react = self._rng.uniform(*_REACTION_S) * self._fps
        if self._ticks_to_react is None or true_progress(self._world) == 1:
            return False
        self._ticks_to_react -= 1
        return self._ticks_to_react <= 0

    def _sees_trouble(self) -> bool:
        world, progress = self._world, true_progress(self._world)
        self._ticks_of_patience -= 1
        if progress > self._best + _GAIN:
            self._best, self._ticks_of_patience = progress, max(self._ticks_of_patience, _PATIENCE_S * self._fps)
        self._has_opened |= world.pose[GRIPPER] > _OPEN
        is_empty_handed = self._has_opened and world.pose[GRIPPER] < _SHUT and not world.fingers_on_cube
        return progress < 1 and (is_empty_handed or progress < self._best - _LOSS or self._ticks_of_patience <= 0)
