"""The Windows paths, with a stand-in for its console. The operator's tests cover a real terminal."""

import os
import sys
from types import SimpleNamespace

import pytest

from topawr.trials.operator import keyboard


@pytest.fixture(autouse=True)
def _windows(monkeypatch):
    monkeypatch.setattr(keyboard, "_WINDOWS", True)


def test_a_pipe_is_read_without_blocking_until_it_closes(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        keys = keyboard.Keyboard()
        assert keys.read(0) == b""
        os.write(writing, b"s\n")
        os.close(writing)
        assert [keys.read(30) for _ in range(3)] == [b"s\n", None, None]


def test_a_function_key_is_not_taken_for_the_letter_that_follows_it(monkeypatch):
    pressed = [b"\xe0", b"S", b"f", b"\xe0"]  # Delete, f, and a letter that shares its code
    monkeypatch.setitem(
        sys.modules, "msvcrt", SimpleNamespace(kbhit=lambda: bool(pressed), getch=lambda: pressed.pop(0))
    )
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(fileno=lambda: 0))
    monkeypatch.setattr(os, "isatty", lambda descriptor: True)
    keys = keyboard.Keyboard()
    with keys.single_keys():
        assert [keys.read(0) for _ in range(4)] == [b"\x1b", b"f", b"\xe0", b""]
