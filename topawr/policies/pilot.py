"""Plays a planner's chunks on an arm, one tick at a time."""

import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np
from numpy.typing import NDArray

from topawr.data.demos import Observation
from topawr.data.so_arm import Pose
from topawr.policies.planner import Overlap, Planner

# The arm simply waits for a plan that takes less than the first share of a tick, or less than the second if the
# policy plans on every tick. It waits for a late plan for at most the third share.
_FAST, _FAST_ON_EVERY_TICK, _LONGEST_WAIT = 0.25, 0.5, 0.7
# A plan may take this many times as long as the slowest of the last ten, and the arm still has goals.
_MARGIN, _TIMED_PLANS = 1.5, 10


class Pilot:
    """A fast planner runs as in LeRobot's own loop. A slow one works on the next chunk while the last one plays."""

    def __init__(self, planner: Planner, task: str, period: float) -> None:
        """`period` is a tick in seconds."""
        self.planner = planner
        # How long a plan took in `warm_up`, and whether that is too long to wait for.
        self.seconds, self.is_slow = 0.0, False
        # From `replan` until its first goal. The arm waits on purpose then, so those ticks are not missed.
        self.replanning = False
        self._task = task
        self._period = period
        self._seed = 0
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._seen: deque[Observation] = deque(maxlen=planner.history)
        self._goals: deque[Pose] = deque()
        # How many goals at the end of a slow planner's chunk are beyond those that the policy is meant to play.
        self._reserve = 0
        self._pending: Future[NDArray[np.float64]] | None = None
        # Since the pending plan began: the ticks that have passed, and the goals that were played in them.
        self._waited = self._played = 0
        # How many ticks the latest plans took.
        self._delays = deque([0], maxlen=_TIMED_PLANS)

    def warm_up(self, observation: Observation) -> bool:
        """Take the slow first inferences now, and time one. Returns whether it can keep up."""
        self._seen.extend([observation] * self.planner.history)
        for _ in range(3):
            steps = self._timed(None)
        self.is_slow = self.seconds > self._period * (_FAST if steps > 1 else _FAST_ON_EVERY_TICK)
        if not self.is_slow:
            return True
        length = self._timed(Overlap(0, 0))
        self._timed(Overlap(length, 1))  # continuing a chunk can cost more than beginning one
        self._reserve = length - steps
        self._delays.append(math.ceil(self.seconds / self._period))
        # A chunk's first goals are past when it arrives, and the rest must last until the next one does.
        return 2 * self._delays[-1] <= length

    def start(self, observation: Observation, seed: int) -> None:
        """Forget the last trial, and plan the first chunk before the clock runs."""
        self._seed = seed
        self.replan()
        self._seen.extend([observation] * self.planner.history)
        self._goals, self.replanning = deque(self._submit(self._overlap()).result()), False

    def replan(self) -> None:
        """Drop all that was planned or is being planned, without waiting. The next observation is a fresh start."""
        if self._pending:
            self._pending.cancel()
        self._pending, self.replanning = None, True
        self._goals.clear()
        self._seen.clear()
        self._worker.submit(self.planner.reset, self._seed)  # after any plan that is under way

    def next_goal(self, observation: Observation) -> Pose | None:
        """None when the next chunk is not ready yet."""
        self._seen.extend([observation] * (1 if self._seen else self.planner.history))
        self._receive(0)
        if self._pending is None and len(self._goals) <= self._lead():
            self._pending, self._waited, self._played = self._submit(self._overlap()), 0, 0
        if not self._goals:
            self._receive(_LONGEST_WAIT * self._period)
        self._waited += 1
        if not self._goals:
            return None
        self._played += 1
        self.replanning = False
        return self._goals.popleft()

    def _lead(self) -> int:
        """Planning starts when this many goals are left: in time for the reserve to stay unused, and to suffice."""
        delay = max(self._delays)
        return max(self._reserve + delay, math.ceil(_MARGIN * delay) + 1) if self.is_slow else 0

    def _overlap(self) -> Overlap | None:
        return Overlap(len(self._goals), min(max(self._delays), len(self._goals))) if self.is_slow else None

    def _receive(self, seconds: float) -> None:
        if self._pending and wait([self._pending], seconds).done:
            # The chunk begins at the observation that it was planned from, which is now in the past.
            goals = self._pending.result()[self._played :]
            self._goals, self._pending = deque(_faded(list(self._goals)[: self._played], goals)), None
            self._delays.append(self._waited)

    def _timed(self, overlap: Overlap | None) -> int:
        """Returns the chunk's length."""
        started = time.perf_counter()
        chunk = self._submit(overlap).result()
        self.seconds = time.perf_counter() - started
        return len(chunk)

    def _submit(self, overlap: Overlap | None) -> Future[NDArray[np.float64]]:
        seed, histories = self._seed, {self._seed: list(self._seen)}
        return self._worker.submit(lambda: self.planner.plan(histories, self._task, overlap)[seed])


def _faded(old: Sequence[Pose], new: NDArray[np.float64]) -> list[Pose]:
    """Two chunks disagree about the same ticks, so the goals pass evenly from one to the other."""
    shared = min(len(old), len(new))
    return [*(old[n] + (new[n] - old[n]) * (n + 1) / (shared + 1) for n in range(shared)), *new[shared:]]
