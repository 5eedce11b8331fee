"""Turns Ctrl-C, SIGTERM and SIGHUP into a stop between two ticks, never in the middle of a packet."""

import signal
import threading
from types import FrameType
from typing import Any

from topawr.hardware.faults import Stop, interrupted

# Ctrl-Z and Ctrl-\ would leave a powered arm with nothing watching it.
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGTSTP", "SIGQUIT")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


class Interrupts:
    def __init__(self) -> None:
        self._received: list[int] = []
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():  # no other thread may set handlers
            self._previous = {number: signal.signal(number, self._receive) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def check(self) -> None:
        """Raise for the oldest signal that has not been answered yet."""
        if self._received:
            number = self._received.pop(0)
            if number == signal.SIGINT:
                raise Stop("Stopped by Ctrl-C.", "", "park", by_operator=True)
            raise interrupted(f"Stopped by {signal.Signals(number).name}.")

    def check_while_parking(self) -> None:
        """Only a person can press Ctrl-C, and they mean: stop moving. A repeated SIGTERM means no such thing."""
        pressed, self._received = signal.SIGINT in self._received, []
        if pressed:
            raise Stop("Parking was stopped by Ctrl-C.", "", "hold")

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._received.append(number)
