"""How much an episode moves at each step, and where it goes back over its own path.

This is not `topawr.motion`, which finds stops at the full frame rate. It gives a share of movement for each step, also
from pictures alone and on controls, and its scales are part of the stored model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from topawr.rewards.fitted.views import JOINTS, ROUNDING, Floats

# As shares of a usual speed: where a step counts half, and the most that is put down to a camera's noise.
_DEAD_BAND, _MOST_NOISE = 0.2, 0.4
# Beyond the dead band, speed adds only this much, so that slow and careful work counts almost in full.
_SPEED_SHARE = 0.1
# How near a step must come to an earlier one to retrace it, in lengths of a step.
_NEAR = 1.0

# One episode: by view, (anchors, size).
type Points = Mapping[str, Floats]


@dataclass(frozen=True)
class Pace:
    # By view: a factor for each coordinate. It makes a usual speed 1, and shrinks a joint that only jitters.
    scales: dict[str, Floats]
    # By view: the speed that it shows when nothing moves.
    noise: dict[str, float]

    @classmethod
    def fit(cls, episodes: Sequence[Points], times: Sequence[Floats]) -> Self:
        scales, noise = {}, {}
        for view in dict.fromkeys(view for points in episodes for view in points):
            pairs = zip(episodes, times, strict=True)
            velocities = np.concatenate(
                [_velocities(points[view], seconds) for points, seconds in pairs if view in points]
            )
            smooth = _smoothness(velocities) if view == JOINTS else np.ones(velocities.shape[1], np.float32)
            speeds = np.linalg.norm(velocities * smooth, axis=1)
            usual = max(np.quantile(speeds, 0.75), 0.3 * np.quantile(speeds, 0.95))  # some recordings mostly wait
            if usual > ROUNDING and smooth.max() > 0.5:
                scales[view] = (smooth / usual).astype(np.float32)
                noise[view] = 0.0 if view == JOINTS else min(1.3 * float(np.quantile(speeds, 0.1) / usual), _MOST_NOISE)
        return cls(scales, noise)

    def effort(self, points: Points, times: Floats) -> Floats:
        """Seconds of movement in the step that leads to each anchor. The joints tell; without them, the cameras."""
        views = [view for view in points if view in self.scales]
        speed = np.zeros(len(times) - 1, np.float32)
        for view in [JOINTS] if JOINTS in views else views:
            squares = np.square(_velocities(points[view] * self.scales[view], times)).sum(axis=1)
            speed = np.maximum(speed, np.sqrt(np.maximum(squares - self.noise[view] ** 2, 0)))
        moving = speed**2 / (speed**2 + _DEAD_BAND**2) * (1 + _SPEED_SHARE * (np.minimum(speed, 2) - 1))
        return np.append(0, moving * np.diff(times)).astype(np.float32)

    def retracing(self, points: Points, moving: Floats) -> Floats:
        """From 0 to 1 for each step: whether the arm and the scene go back through states that they were in before.

        An earlier step in the same direction cancels one in the opposite direction, so redoing is not retracing.
        """
        path = np.hstack(
            [np.zeros((len(moving), 1))] + [x * self.scales[v] for v, x in points.items() if v in self.scales]
        )
        steps, middles = np.diff(path, axis=0), (path[1:] + path[:-1]) / 2
        lengths, squares = np.linalg.norm(steps, axis=1) + 1e-9, np.square(middles).sum(axis=1)
        apart = np.maximum(squares[:, None] + squares - 2 * middles @ middles.T, 0)
        near = np.exp(-apart / (_NEAR * (lengths[:, None] + lengths) / 2) ** 2)
        opposed = -(steps @ steps.T) / np.outer(lengths, lengths)
        crossings = np.tril(opposed * near * moving[1:], -1).sum(axis=1)
        return np.append(0, np.interp(crossings, [0.25, 0.75], [0, 1])).astype(np.float32)


def _velocities(points: Floats, times: Floats) -> Floats:
    return np.diff(points, axis=0) / np.diff(times)[:, None]


def _smoothness(velocities: Floats) -> Floats:
    """From 0 to 1 for each joint. The velocity of noise has a correlation of −0.5 with the next one."""
    limit = np.quantile(np.abs(velocities), 0.98, axis=0)  # an angle that wraps around makes a few huge ones
    clipped = velocities.clip(-limit, limit)
    correlation = (clipped[1:] * clipped[:-1]).sum(axis=0) / (np.square(clipped).sum(axis=0) + 1e-12)
    return np.interp(correlation, [-0.4, 0.2], [0.02, 1]).astype(np.float32)
