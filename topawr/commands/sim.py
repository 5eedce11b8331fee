"""`topawr sim record` and `topawr sim serve`: the simulated arm."""

import os
import shlex
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from topawr.data.dataset import AREAS, SCENES
from topawr.data.hub import folder_id
from topawr.hardware.faults import Stop
from topawr.hardware.interrupts import Interrupts
from topawr.sim.demonstrator import FLAW_MIX, plan_flaws
from topawr.sim.tasks import get_task
from topawr.support import workspace
from topawr.support.console import duration, note
from topawr.support.errors import TopawrError, unknown_choice
from topawr.support.files import claimed, require_empty, shown, writing
from topawr.support.result import Result

_MOST_EPISODES = 10_000
_OPERATORS = ("leader", "keyboard")


@dataclass(frozen=True)
class RecordResult(Result):
    root: Path
    repo_id: str
    task: str
    episodes: int
    successes: int
    flaws: dict[str, int]

    def summary(self) -> str:
        flaws = ", ".join(f"{count} {flaw}" for flaw, count in self.flaws.items())
        return (
            f"Recorded {self.episodes} scripted, simulated episodes ({flaws}) in {shown(self.root)}; "
            f"{self.successes} end in success.\nNext: topawr relabel --repo-id {shlex.quote(shown(self.root))}"
        )


def sim_record(
    task: str = "pick_cube",
    episodes: int = 50,
    out: str | Path | None = None,
    *,
    seed: int = 0,
    fps: int = 20,
    mix: Mapping[str, float] | None = None,
    scene: str = "realistic",
    area: str = "usual",
    operator: str = "leader",
) -> RecordResult:
    """Record scripted demonstrations. `mix` gives the shares of clean, miss, pause, drop and fail.

    The "realistic" scene has two cameras, noise, changing light and a person's habits. The "clean" one has none.
    In the "wide" area the objects start much further apart, and so they do in the trials of its policies.
    The `operator` moves a "leader" arm, or presses the keys of a "keyboard" and stops about once a second.
    """
    chosen = get_task(task)
    if scene not in SCENES:
        raise unknown_choice("scene", scene, SCENES)
    if area not in AREAS:
        raise unknown_choice("area", area, AREAS)
    if operator not in _OPERATORS:
        raise unknown_choice("operator", operator, _OPERATORS)
    if not 1 <= episodes <= _MOST_EPISODES or seed < 0 or not 5 <= fps <= 100:
        raise TopawrError(
            f"Cannot record {episodes} episodes at {fps} Hz with seed {seed}.",
            f"Give 1 to {_MOST_EPISODES:,} episodes, a rate from 5 to 100, and a seed of 0 or more.",
        )
    flaws = plan_flaws(episodes, FLAW_MIX if mix is None else mix, np.random.default_rng(seed))
    wanted = Path(out).expanduser() if out else workspace.OUTPUTS / "datasets" / task
    with claimed(wanted, bool(out), "--out") as folder:
        require_empty(folder, "--out")

        from topawr.sim.recording import record  # seconds of imports, after the input is known to be good

        with _whole_or_nothing(folder):
            successes = record(chosen, flaws, folder, fps, seed, scene, area, operator)
    workspace.remember("recording", folder, folder_id(folder), folder, simulated=True)
    counts = Counter(flaws)
    in_order = {flaw: counts[flaw] for flaw in FLAW_MIX if flaw in counts}
    return RecordResult(folder, folder_id(folder), chosen.instruction, episodes, sum(successes), in_order)


@contextmanager
def _whole_or_nothing(folder: Path) -> Iterator[None]:
    """Half a recording cannot be read, and would block its folder. The same command makes the same episodes again."""
    remedy = "Nothing was kept. Free some space or check the permissions, or give another --out, and run it again."
    with writing(folder, remedy):
        try:
            yield
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise


@dataclass(frozen=True)
class ServeResult(Result):
    port: Path
    profile: Path
    seconds: float
    # The virtual leader's port.
    teleop_port: Path

    def summary(self) -> str:
        ran = f"The virtual arm on {self.port} ran for {duration(self.seconds)}."
        return f"{ran}\nNext: run the same command to start it again"


def sim_serve(link: str | Path, task: str = "pick_cube", *, stop: threading.Event | None = None) -> ServeResult:
    """Run a virtual arm whose serial port is `link`, until Ctrl-C, SIGTERM or `stop`.

    Its leader arm is on `link` with "-leader" after it.
    """
    if os.name != "posix":
        raise TopawrError("The virtual arm needs a pseudo-terminal, which Windows lacks.", "Use --robot sim, or WSL.")
    from topawr.sim.server import VirtualArm

    started, stop = time.monotonic(), stop or threading.Event()
    arm = VirtualArm(get_task(task), Path(link).expanduser(), with_leader=True)
    assert arm.leader
    with Interrupts() as interrupts, arm, suppress(Stop):
        trials = shlex.join(["topawr", "eval", "--robot", shown(arm.profile), "--trials", "10", "--judge", "scene"])
        note(f"A virtual SO-100 is on {arm.link}. Ctrl-C stops it. In another terminal:\n  {trials}")
        leader = shlex.quote(str(arm.leader.link))
        note(f"To let a scripted operator take over with the virtual leader arm, add: --teleop-port {leader}")
        while not stop.wait(0.1):
            interrupts.check()
    return ServeResult(arm.link, arm.profile, time.monotonic() - started, arm.leader.link)
