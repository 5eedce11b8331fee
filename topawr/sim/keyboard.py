"""A scripted operator at a keyboard, who moves the arm in short bursts and stops between them."""

from collections.abc import Iterator

import numpy as np

from topawr.data.so_arm import Pose
from topawr.sim.person import Person
from topawr.sim.sensors import in_steps

# As six people did at a keyboard: about one stop a second, half of them under 0.2 s, and one in ten over 1 s.
_BURST_S, _MEDIAN_STOP_S, _STOP_SIGMA, _LONGEST_STOP_S = 0.58, 0.2, 1.25, 5.0


class KeyboardOperator(Person):
    def perform(self, flaw: str) -> Iterator[Pose]:
        for goal in super().perform(flaw):
            yield goal
            if self._rng.random() < 1 / (_BURST_S * self._fps):
                seconds = min(self._rng.lognormal(np.log(_MEDIAN_STOP_S), _STOP_SIGMA), _LONGEST_STOP_S)
                yield from [goal] * max(1, round(seconds * self._fps))

    def _idle(self) -> Iterator[Pose]:
        yield self._lead(0)

    def _glide(self, goal: Pose, seconds: float) -> Iterator[Pose]:
        """A key is down or up, so the speed is constant."""
        start, ticks = self._goal, max(1, round(seconds * self._pace * self._fps))
        for share in np.arange(1, ticks + 1) / ticks:
            self._goal = start + (goal - start) * share
            yield self._lead(0)

    def _lead(self, strain: float) -> Pose:
        return in_steps(self._goal + self._world.sag)
