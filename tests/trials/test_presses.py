from types import SimpleNamespace

import numpy as np
import pytest

from topawr.trials.operator import presses

HELD = [0, *np.arange(0.5, 2, 1 / 30)]


@pytest.mark.parametrize(
    ("times", "tick", "count"),
    [
        ([0, 0.15], 0.05, 1),
        ([0, 0.15], 0.1, 1),
        ([0, 0.01, 0.02], 0.05, 1),
        ([0, 0.5], 0.05, 2),
        ([0, 0.1, 0.6, 0.7, 2, 2.1], 0.05, 3),
        (HELD, 0.05, 1),
        ([0, *np.arange(0.66, 2, 0.09)], 1 / 30, 1),
        ([*HELD, 2.5], 0.05, 2),
        ([0, 0.15], 2, 1),  # the computer stalled before it read the bounce
    ],
)
def test_a_bouncing_or_held_pedal_is_pressed_once(times, tick, count, monkeypatch):
    now = [-tick]
    monkeypatch.setattr(presses, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    pedal = presses.Presses()
    for moment in np.arange(0, 5, tick):
        before, now[0] = now[0], moment
        pedal.feed(b" " * sum(before < time <= moment for time in times))
    assert list(iter(pedal.take, None)) == [" "] * count


def test_the_letters_and_digits_in_an_arrow_or_function_key_are_no_keys():
    keys = presses.Presses()
    keys.feed(b"\x1b[B\x1b[2~\x1bOSS\r\n")
    assert list(iter(keys.take, None)) == ["\x1b[b", "\x1b[2~", "\x1bos", "s", "\n"]
