"""Holds a control rate. On Windows `time.monotonic` has steps of half a tick, so all control uses `perf_counter`."""

import time


class Ticker:
    def __init__(self, fps: float) -> None:
        self.period = 1 / fps
        self._due = time.perf_counter() + self.period

    def wait(self) -> int:
        """Sleep until the next tick. Returns how many were missed.

        The schedule never slips, so ticks run and ticks missed add up to the time that has passed.
        """
        late = time.perf_counter() - self._due
        if late < 0:
            time.sleep(-late)
        missed = max(0, int(late / self.period))
        self._due += (1 + missed) * self.period
        return missed
