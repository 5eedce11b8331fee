"""`topawr record`: demonstrations with the leader arm, as a LeRobot dataset."""

import math
import shlex
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from topawr.commands.reach import Reach
from topawr.data.dataset import Dataset
from topawr.data.episode import Episode
from topawr.data.hub import folder_id
from topawr.demonstrating import rigs
from topawr.demonstrating.folder import (
    Targeted,
    card_of_recording,
    from_here,
    open_recording,
    read_targeted,
    require_alike,
)
from topawr.demonstrating.guides import Anywhere, FailedStarts, Guide, LackingStarts
from topawr.demonstrating.takes import Takes
from topawr.diagnosis.evidence import card_of, demonstrations_of, rollouts_of
from topawr.hardware.faults import Stop
from topawr.policies.card import Card
from topawr.support import workspace
from topawr.support.console import duration
from topawr.support.errors import TopawrError
from topawr.support.files import claimed, shown, writing
from topawr.support.result import Result
from topawr.trials.journal import saved_episodes
from topawr.trials.plan import Log, read_log
from topawr.trials.recording import Recording, require_room
from topawr.trials.robots.arm.robot import ArmRobot
from topawr.trials.robots.registry import open_robot, require_seconds
from topawr.trials.robots.robot import RobotOptions

_EPISODES, _MOST_EPISODES = 50, 10_000
# Seconds: after which a take ends by itself, and for which one needs room on the disk.
_TIME_LIMIT, _USUAL_S = 120.0, 30.0


@dataclass(frozen=True)
class RecordingResult(Result):
    root: Path
    repo_id: str
    task: str
    simulated: bool
    # How many episodes were added, and how many the dataset has now.
    episodes: int
    total_episodes: int
    # The takes that were thrown away, and how long all takes lasted.
    redone: int
    seconds: float
    # Why it stopped early, if it did.
    stopped: str | None
    next_command: str

    @property
    def exit_status(self) -> int:
        return 3 if self.stopped else 0

    def summary(self) -> str:
        kind = ("simulated episode" if self.simulated else "episode") + "s" * (self.episodes != 1)
        lines = [f"Recorded {self.episodes} {kind} in {shown(self.root)}, which now has {self.total_episodes}."]
        lines += [f"The takes lasted {duration(self.seconds)}. Takes redone: {self.redone}."] if self.seconds else []
        lines += [self.stopped] if self.stopped else []
        return "\n".join([*lines, f"Next: {self.next_command}"])


def record(
    robot: str | Path,
    episodes: int | None = None,
    out: str | Path | None = None,
    *,
    task: str | None = None,
    teleop_port: str | Path | None = None,
    scripted_operator: bool = False,
    where: str | Path | None = None,
    steer: bool = True,
    port: str | Path | None = None,
    cameras: Mapping[str, str] | None = None,
    fps: int | None = None,
    time_limit: float | None = None,
    countdown: float | None = None,
    cues: str = "bell",
    yes: bool = False,
    units: str | None = None,
    recorded_with: str | Path | None = None,
    seed: int = 0,
) -> RecordingResult:
    """Add `episodes` demonstrations to the dataset in `out`, or begin it. Each is saved as soon as it ends.

    `where` is a folder of trials: the demonstrations then begin where those failed, three at each start.
    Otherwise, and after those, `steer` suggests starts that the dataset lacks. In "sim", a script is the operator.
    """
    _require_options(robot, episodes, fps, seed)
    require_seconds("--time-limit", time_limit)
    log = read_log(Path(where).expanduser()) if where else None
    options = RobotOptions(
        port, teleop_port, cameras or {}, units, recorded_with, yes, countdown, cues, None, scripted_operator
    )
    wanted = Path(out).expanduser() if out else workspace.OUTPUTS / "datasets" / "recording"
    with claimed(wanted, bool(out), "--out") as root, ExitStack() as resources:
        earlier, chosen = open_recording(root), open_robot(robot, options, resources)
        first, text = saved_episodes(root), rigs.task_text(chosen, task)
        targeted = _targeted(root, log, first) if log else None
        guide: Guide = LackingStarts(root, _other_demonstrations(log, root)) if steer else Anywhere()
        if log and targeted:
            guide = failed = FailedStarts(log, targeted.first_episode, guide)
            episodes = episodes or failed.left_from(first)
        count = episodes or _EPISODES
        card = _like_earlier(earlier, log, text, fps) or rigs.new_card(chosen, folder_id(root), text, fps)
        if isinstance(chosen, ArmRobot):
            ready = rigs.ready_arm(chosen, card, time_limit or _TIME_LIMIT, seed)
        else:
            ready = rigs.ready_simulator(card, seed)
        led = ready.teleoperation
        if earlier:
            require_alike(earlier, led.names, ready.cameras)
        frames = count * card.fps * min(time_limit or _USUAL_S, _USUAL_S)
        require_room(root, f"{count} episodes", frames * sum(map(math.prod, ready.cameras.values())))
        if isinstance(chosen, ArmRobot):
            chosen.require_consent(ready.what_moves)
        with writing(root):
            ready.provenance.save(root)
            if targeted:
                targeted.save(root)
        with closing(Recording(root, ready.card, led.robot_type, led.names)) as recording:
            takes = Takes(led, recording, guide, card.fps)
            stopped = _run(takes, count)
    total = saved_episodes(root)
    if total:
        workspace.remember("recording", root, folder_id(root), root, chosen.simulated)
    next_command = shlex.join(["topawr", "relabel", "--repo-id", shown(root)])
    if (left := first + count - total) > 0:
        words = ["--episodes", str(left), "--out", shown(root), *(["--where", shown(log.folder)] if log else [])]
        words += [] if total or log else ["--task", card.task]
        flags = {"--countdown": countdown, "--time-limit": time_limit, "--fps": fps, "--units": units}
        words += [*(f"{flag}={value}" for flag, value in flags.items() if value), *(["--yes"] if yes else [])]
        next_command = Reach(str(robot), options).command("record", *words, is_led=True)
    counts = total - first, total, takes.redone, round(takes.seconds, 1)
    return RecordingResult(root, folder_id(root), card.task, chosen.simulated, *counts, stopped, next_command)


def _run(takes: Takes, count: int) -> str | None:
    try:
        takes.run(count)
    except Stop as stop:
        return str(stop)
    return None


def _other_demonstrations(log: Log | None, root: Path) -> list[Episode]:
    card = card_of(log) if log else None
    return [episode for episode in demonstrations_of(card) if episode.root != root.resolve()] if card else []


def _targeted(root: Path, log: Log, first_episode: int) -> Targeted:
    """A recording for the same trials goes on with the start that is next."""
    trials, earlier = from_here(root, log.folder), read_targeted(root)
    is_continued = earlier and earlier.trials == trials and earlier.first_episode <= first_episode
    return earlier if earlier and is_continued else Targeted(trials, first_episode)


def _like_earlier(earlier: Dataset | None, log: Log | None, task: str | None, fps: int | None) -> Card | None:
    """New episodes are like those in their own folder, or else like the demonstrations of the policy that failed."""
    card = policy = card_of(log) if log else None
    if earlier:
        card = card_of_recording(earlier)
        if policy:  # its units may have been stated
            is_same = Path(policy.root) == earlier.root.resolve()
            card = replace(card, area=policy.area, units=card.units or (policy.units if is_same else None))
    elif log and not policy and (rollouts := rollouts_of(log)):
        card = card_of_recording(rollouts)
    if card and fps not in (None, card.fps):
        raise TopawrError(f"The earlier episodes have {card.fps:g} frames a second, not {fps}.", "Leave out --fps.")
    return card and replace(card, task=task or card.task)


def _require_options(robot: str | Path, episodes: int | None, fps: int | None, seed: int) -> None:
    if str(robot).startswith("env:"):
        raise TopawrError("Nobody can lead the robot of an environment.", "Give --robot so101, a rig profile, or sim.")
    ranges = {"--episodes": (episodes, 1, _MOST_EPISODES), "--fps": (fps, 5, 100), "--seed": (seed, 0, 2**31)}
    for flag, (value, least, most) in ranges.items():
        if value is not None and not least <= value <= most:
            raise TopawrError(f"{flag} {value} is out of range.", f"Give {least} to {most:,}.")
