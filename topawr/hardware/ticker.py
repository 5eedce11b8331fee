"""Holds a control rate."""

import time


class Ticker:
    def __init__(self, fps: float) -> None:
        self.period = 1 / fps
        self._due = time.monotonic() + self.period

    def wait(self) -> int:
        """Sleep until the next tick. Returns how many were missed.

        The schedule never slips, so ticks run and ticks missed add up to the time that has passed.
        """
        late = time.monotonic() - self._due
        if late < 0:
            time.sleep(-late)
        missed = max(0, int(late / self.period))
        self._due += (1 + missed) * self.period
        return missed
