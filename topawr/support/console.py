"""Notes and progress bars. All go to stderr, so that stdout holds only the result."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from io import StringIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

# LeRobot and peft load bitsandbytes, which then asks for a package that only speeds up 4-bit weights.
logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit the program."""
        self.quiet = True


_console = _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOG_INTERVAL_S = 30.0
_said: set[str] | None = None
# What a terminal would obey: control characters other than tab and newline, and changes of the writing direction.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With those spelled out, as in \\x1b. A task comes from a stranger's dataset, and must stay text."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def note(message: str, style: str | None = None) -> None:
    if _said is not None:
        if message in _said:
            return
        _said.add(message)
    with suppress(OSError):  # a terminal that has hung up must not keep an arm from parking
        _console.print(printable(message), style=style)


def warn(message: str) -> None:
    note(f"Warning: {message}", "yellow")


@contextmanager
def quiet(silent: bool = True) -> Iterator[None]:
    """Of several training processes, only one speaks."""
    before, _console.quiet = _console.quiet, silent or _console.quiet
    try:
        yield
    finally:
        _console.quiet = before


@contextmanager
def without_repeats() -> Iterator[None]:
    """A run and its baseline have most of their notes in common."""
    global _said
    before, _said = _said, set()
    try:
        yield
    finally:
        _said = before


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The lines of an indented table, whatever the terminal's width."""
    grid = Table(*header, box=None, padding=(0, 0, 0, 2))
    for row in rows:
        grid.add_row(*map(printable, row))
    plain = Console(file=StringIO(), width=10_000, color_system=None, markup=False, emoji=False, force_jupyter=False)
    with plain.capture() as captured:
        plain.print(grid)
    return [line.rstrip() for line in captured.get().splitlines()]


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def progress_bar(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`. In a log file, where no bar can move, it prints a line now and then."""
    columns = (TextColumn(title), BarColumn(), TaskProgressColumn(), TimeRemainingColumn(True, True))
    started = logged = time.monotonic()
    with Progress(*columns, console=_console, speed_estimate_period=600, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total)

        def advance(amount: float) -> None:
            nonlocal logged
            bar.advance(task, amount)
            now, done = time.monotonic(), bar.tasks[0].completed / total
            if not _console.is_terminal and now - logged > _LOG_INTERVAL_S and 0 < done < 1:
                note(f"{title}: {done:.0%}, about {duration((now - started) * (1 - done) / done)} left")
                logged = now

        yield advance
