from types import SimpleNamespace

import pytest

from topawr.hardware import ticker


@pytest.mark.parametrize(("work", "missed"), [(0.01, 0), (0.045, 35), (0.1, 200)])
def test_ticks_run_and_missed_add_up_to_the_time_that_passed(work, missed, monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(ticker, "time", clock)
    beat, count = ticker.Ticker(30), 0
    for _ in range(100):
        clock.sleep(work)
        count += beat.wait()
    assert count == pytest.approx(missed, abs=1)
    assert (100 + count) / 30 == pytest.approx(clock.now, abs=1.01 / 30)
