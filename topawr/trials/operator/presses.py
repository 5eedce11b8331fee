"""Turns a terminal's bytes into key presses. A pedal that bounces, or is held down, is pressed once."""

import re
import time
from collections import deque

# Repeats of a key that are this close together are one press.
_BOUNCE_S = 0.2
# A key that is held down begins to repeat within this time. A press that bounces comes at most this many times.
_HOLD_S, _BOUNCES = 1.0, 2
# An arrow or a function key is an escape sequence, whose letters and digits are not keys.
_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.)|\r\n|.", re.DOTALL)


class Presses:
    def __init__(self) -> None:
        self._waiting: deque[str] = deque()
        # The latest key, when it last came, and how many times in a row.
        self._key, self._seen_at, self._times = "", 0.0, 0
        # A second press looks like the first repeat of a held key, until no more repeats follow.
        self._in_doubt = False
        self._fed_at = time.perf_counter()

    def __contains__(self, key: str) -> bool:
        return key in self._waiting

    def feed(self, data: bytes) -> None:
        """Call it often, also with no data."""
        # On a busy computer the data may have waited since the last call, so that is taken as its time.
        earliest, self._fed_at = self._fed_at, time.perf_counter()
        for text in _KEY.findall(data.decode(errors="replace")):
            key = "\n" if text[0] == "\r" else text.lower()
            pause = earliest - self._seen_at if key == self._key else _HOLD_S
            if pause >= _BOUNCE_S:
                self._key, self._times, self._in_doubt = key, 0, pause < _HOLD_S
                if not self._in_doubt:
                    self._waiting.append(key)
            self._seen_at, self._times = self._fed_at, self._times + 1
        if self._in_doubt and self._fed_at - self._seen_at >= _BOUNCE_S:
            self._in_doubt = False
            if self._times <= _BOUNCES:
                self._waiting.append(self._key)

    def take(self) -> str | None:
        return self._waiting.popleft() if self._waiting else None

    def clear(self) -> None:
        self._waiting.clear()
        self._in_doubt = False
