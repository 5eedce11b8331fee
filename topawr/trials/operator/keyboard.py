"""Standard input without blocking: single keys at a terminal, or whatever a pipe or a file holds."""

import os
import queue
import select
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

_WINDOWS = os.name == "nt"


class Keyboard:
    def __init__(self) -> None:
        try:
            self._input: int | None = sys.stdin.fileno()
        except (AttributeError, ValueError, OSError):
            self._input = None
        self.is_terminal = self._input is not None and os.isatty(self._input)
        self._piped: queue.Queue[bytes] | None = None

    @contextmanager
    def single_keys(self) -> Iterator[None]:
        if _WINDOWS or not self.is_terminal or self._input is None:
            yield
            return
        import termios
        import tty

        saved = tty.setcbreak(self._input)
        try:
            yield
        finally:
            with suppress(termios.error):  # the terminal is gone
                termios.tcsetattr(self._input, termios.TCSANOW, saved)

    def read(self, seconds: float) -> bytes | None:
        """What arrives within `seconds`, or None once the input is closed."""
        if self._input is None:
            return None
        if _WINDOWS:  # where select takes only sockets
            return self._console(seconds) if self.is_terminal else self._pipe(self._input, seconds)
        with suppress(OSError):
            return (os.read(self._input, 4096) or None) if select.select([self._input], [], [], seconds)[0] else b""
        return None

    def _console(self, seconds: float) -> bytes:
        console = import_module("msvcrt")
        if not console.kbhit():
            time.sleep(seconds)
        key = console.getch() if console.kbhit() else b""
        if key in (b"\0", b"\xe0") and console.kbhit():  # a function key, whose second half would read as a letter
            console.getch()
            return b"\x1b"
        return key

    def _pipe(self, descriptor: int, seconds: float) -> bytes | None:
        if self._piped is None:
            self._piped = queue.Queue()
            threading.Thread(target=_pump, args=(descriptor, self._piped), daemon=True).start()
        try:
            data = self._piped.get(timeout=seconds)
        except queue.Empty:
            return b""
        if not data:
            self._piped.put(data)  # it stays closed
        return data or None


def _pump(descriptor: int, into: "queue.Queue[bytes]") -> None:
    with suppress(OSError):
        while data := os.read(descriptor, 4096):
            into.put(data)
    into.put(b"")
