"""At which stage a failed trial went wrong. Its joints are compared with those of the demonstrations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from topawr.data.demos import ACTION, STATE, Columns
from topawr.motion.grasps import Grip
from topawr.policies.card import Card
from topawr.support.arrays import Span

# In the order of the task. Each follows a number of trials.
NEVER_MOVED, NO_GRASP, MISSED = "never moved", "never tried to grasp", "missed the grasp"
DROPPED, HELD_ON, MISPLACED = "dropped it", "did not put it down", "put it down badly"
UNFINISHED = "did not finish"
STAGES = (NEVER_MOVED, NO_GRASP, MISSED, DROPPED, HELD_ON, MISPLACED, UNFINISHED)

# In shares of a joint's demonstrated range: an arm that stays within this has not moved...
_STILL = 0.1
# ...and one that lets go this far from where any demonstration did has dropped the object.
_ELSEWHERE = 0.25


@dataclass(frozen=True)
class _Hand:
    """One gripper, with its places in the state and in the action."""

    state: int
    action: int
    grip: Grip
    fps: float

    def closings(self, columns: Columns) -> int:
        return len(self.grip.closings(columns[ACTION][:, self.action]))

    def holds(self, columns: Columns) -> list[Span]:
        return self.grip.holds(columns[STATE][:, self.state], columns[ACTION][:, self.action], self.fps)


class Stages:
    def __init__(self, card: Card, demos: Sequence[Columns]) -> None:
        """Without `demos`, it can tell only whether the arm moved."""
        self._demos = demos
        self._hands = _hands(card, demos) if demos else []
        self._card = card

    def of(self, trial: Columns) -> str:
        """`trial` ends before any take-over."""
        if not self._has_moved(trial[STATE]):
            return NEVER_MOVED
        stages = [self._of_hand(hand, trial) for hand in self._hands]
        # Of two hands, one may rightly be waiting or holding on while the other fails.
        return next((stage for stage in (MISSED, DROPPED, HELD_ON, MISPLACED, NO_GRASP) if stage in stages), UNFINISHED)

    def _has_moved(self, states: NDArray) -> bool:
        demonstrated = [np.ptp(demo[STATE], axis=0).max() for demo in self._demos]
        usual = np.median(demonstrated) if demonstrated else np.ptp(self._card.action_range or [[0.0]], axis=0).max()
        body = np.delete(states, [hand.state for hand in self._hands], axis=1)
        return bool(np.ptp(body, axis=0).max() >= _STILL * usual)

    def _of_hand(self, hand: _Hand, trial: Columns) -> str:
        if not np.median([hand.closings(demo) for demo in self._demos]):  # the task does not use it
            return UNFINISHED
        if not hand.closings(trial):
            return NO_GRASP
        needed, holds = int(np.median([len(hand.holds(demo)) for demo in self._demos])), hand.holds(trial)
        if not needed:  # the object is too thin to be felt
            return UNFINISHED
        released = [stop for _, stop in holds if stop < len(trial[STATE])]
        if any(self._is_dropped(hand, trial[STATE][stop]) for stop in released):
            return DROPPED
        if len(released) < len(holds):
            return HELD_ON
        if len(holds) >= needed:
            return MISPLACED
        return MISSED if hand.closings(trial) > len(holds) else UNFINISHED

    def _is_dropped(self, hand: _Hand, pose: NDArray) -> bool:
        ranges = np.ptp(np.concatenate([demo[STATE] for demo in self._demos]), axis=0)
        scale = 1 / np.maximum(ranges, _STILL * ranges.max())
        scale[[other.state for other in self._hands]] = 0
        releases = np.array([demo[STATE][stop - 1] for demo in self._demos for _, stop in hand.holds(demo)])
        # Some demonstrations dropped it too, so it takes several of them to vouch for a place.
        distances = KDTree(releases * scale).query(pose * scale, [max(1, len(self._demos) // 5)], p=np.inf)[0]
        return bool(distances[0] > _ELSEWHERE)


def _hands(card: Card, demos: Sequence[Columns]) -> list[_Hand]:
    states, actions = card.joint_places()
    if states is None or actions is None:
        return []
    hands = []
    for state, action in zip(states[card.joints.is_gripper], actions[card.joints.is_gripper], strict=True):
        if grip := Grip.of([demo[STATE][:, state] for demo in demos], [demo[ACTION][:, action] for demo in demos]):
            hands.append(_Hand(int(state), int(action), grip, card.fps))
    return hands
