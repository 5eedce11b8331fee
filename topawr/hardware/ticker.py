"""Holds a control rate."""

import time


class Ticker:
    def __init__(self, fps: float) -> None:
        self.period = 1 / fps
        self._due = time.monotonic() + self.period

    def wait(self) -> int:
        """Sleep until the next tick. Returns how many ticks were missed; they are never made up in a burst."""
        late = time.monotonic() - self._due
        if late <= 0:
            time.sleep(-late)
        self._due += max(late, 0) + self.period
        return 0 if late <= 0 else round(late / self.period)
