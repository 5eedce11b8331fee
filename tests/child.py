"""Runs `topawr` in a real process of its own, without paying for the imports each time."""

import fcntl
import json
import multiprocessing
import os
import select
import sys
import tempfile
import termios
import time
from contextlib import suppress
from pathlib import Path

from tests import lockstep

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "topawr.training.run",
        "topawr.trials.robots.arm.station",
        "topawr.trials.rollouts",
        "diffusers.optimization",
        "topawr.commands.relabel",
        "topawr.vlm.loading",
        "transformers.models.qwen3_vl.modeling_qwen3_vl",
    ]
)
_PATIENCE_S = 120


def wait_until(condition, pause=lambda: time.sleep(0.01)):
    deadline = time.monotonic() + _PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        pause()


class Command:
    """With `terminal`, its input and its notes are on a real pseudo-terminal; otherwise `lines` is its input.

    With `arm`, it and that virtual arm keep in step, and move only while the test waits for something.
    """

    def __init__(self, *words, lines="", terminal=False, before=None, arm=None):
        ours, theirs = _context.Pipe() if arm else (None, None)
        self._pause = lockstep.Driver(ours, arm).turn if arm else lambda: time.sleep(0.01)
        self._folder = Path(tempfile.mkdtemp(dir=Path.cwd(), prefix="child"))
        (self._folder / "in").write_text(lines)
        self._master, self._slave = os.openpty() if terminal else (None, None)
        self.screen, self._read_to = "", 0
        arguments = (
            [str(word) for word in words],
            self._folder,
            terminal and os.ttyname(self._slave),
            dict(os.environ),
            before,
            theirs,
        )
        self._process = _context.Process(target=_main, args=arguments)
        self._process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self.hang_up()

    def signal(self, number):
        os.kill(self._process.pid, number)

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            os.close(self._slave)
            self._master = None

    def expect(self, text, then=""):
        """Wait for `text` to appear after what was last expected, and then type."""

        def appeared():
            alive = self._process.is_alive()
            self._drain()
            assert alive or text in self.screen[self._read_to :], f"it ended without '{text}':\n{self.screen}"
            return text in self.screen[self._read_to :]

        wait_until(appeared, self._pause)
        self._read_to = self.screen.index(text, self._read_to) + len(text)
        os.write(self._master, then.encode())

    def until(self, condition):
        def happened():
            assert self._process.is_alive(), self.errors
            return condition()

        wait_until(happened, self._pause)

    def wait(self):
        wait_until(lambda: self._drain() or not self._process.is_alive(), self._pause)
        self._drain()
        return self._process.exitcode

    @property
    def errors(self):
        return self.screen or (self._folder / "err").read_text()

    @property
    def result(self):
        return json.loads((self._folder / "out").read_text())

    def _drain(self):
        while self._master is not None and select.select([self._master], [], [], 0)[0]:
            self.screen += os.read(self._master, 65536).decode(errors="replace")


def _main(words, folder, terminal, environment, before, pipe):
    import torch

    from topawr.cli import app

    os.environ.update(environment)
    torch.set_num_threads(1)  # the other core runs the virtual arm
    os.setsid()
    files = [(folder / name).open(mode) for name, mode in (("in", "rb"), ("out", "wb"), ("err", "wb"))]
    if terminal:
        files[0] = files[2] = Path(terminal).open("r+b", buffering=0)  # noqa: SIM115
        with suppress(OSError):
            fcntl.ioctl(files[0], termios.TIOCSCTTY, 0)
    for number, file in enumerate(files):
        os.dup2(file.fileno(), number)
    sys.stdin = os.fdopen(0)
    if pipe:
        lockstep.Clock(pipe).install()
    if before:
        before()
    app(words)
