"""`topawr doctor --offline`: ranks policies on recorded frames, and finds faults that need no trial to show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from topawr.data.choose import short_name
from topawr.policies.checkpoint import saved_steps
from topawr.policies.entrants import Entrant, common_card, latest_entrant, load_entrant
from topawr.support import workspace
from topawr.support.console import progress_bar
from topawr.support.files import claimed, writing
from topawr.support.result import Result

if TYPE_CHECKING:
    from topawr.diagnosis.exam import Exam
    from topawr.diagnosis.offline import Examined

_MOST_LINES = 5


@dataclass(frozen=True)
class Score:
    policy: str
    # By how much it usually misses the pose of a grasp or a release, in standard deviations of the joints.
    error: float
    stays_at_start: bool
    ignored_cameras: list[str]

    def faults(self) -> list[str]:
        faults = []
        if self.stays_at_start:
            faults.append("It would not leave its start pose. Train it for longer, on labels from `topawr relabel`.")
        if self.ignored_cameras:
            names = " and ".join(map(short_name, self.ignored_cameras))
            faults.append(f"It ignores the camera {names}. Check that this shows the object, or train for longer.")
        return faults


@dataclass(frozen=True)
class OfflineResult(Result):
    # The policies or checkpoints, the best first, and their scores in the same order.
    ranking: list[str]
    scores: list[Score]
    episodes: list[int]
    # False if a policy may have learned from these episodes. Then the ranking favours one that knows them by heart.
    held_out: bool
    # The page with the best one's predicted moves, beside the demonstrated ones.
    plot: Path | None

    @property
    def ok(self) -> bool:
        return not self.scores[0].stays_at_start

    @property
    def exit_status(self) -> int:
        return 0 if self.ok else 2

    def summary(self) -> str:
        kind = "held-out episodes" if self.held_out else "episodes that were trained on"
        lines = [f"How far it misses each grasp and release, in {len(self.episodes)} {kind}. Lower is better."]
        lines += [f"  {x.error:.3f}  {x.policy}  {' '.join(x.faults())}".rstrip() for x in self.scores[:_MOST_LINES]]
        if len(self.scores) > _MOST_LINES:
            lines[-1] = f"  And {len(self.scores) - _MOST_LINES + 1} more, which --json lists."
        if not self.held_out:
            lines.append("Learning by heart also lowers it. To hold episodes out, train with dataset.validation=0.1.")
        return "\n".join([*lines, f"Next: see the moves at {self.plot.absolute().as_uri()}"] if self.plot else lines)


def doctor_offline(paths: Sequence[Path], dataset: str | None, device: str | None) -> OfflineResult:
    """One training run by itself stands for its checkpoints."""
    paths = paths or [Path(latest_entrant("any data", lambda entrant: True).name)]
    checkpoints = saved_steps(paths[0].expanduser()) if len(paths) == 1 else []
    entrants = [load_entrant(path, dataset) for path in (checkpoints if len(checkpoints) > 1 else paths)]
    exam, examined = _examine(entrants, dataset, device)
    return _result(exam, examined, _plot(exam, examined))


def rank_checkpoints(run: Path, device: str | None) -> OfflineResult:
    """For the end of `train`."""
    return _result(*_examine([load_entrant(step) for step in saved_steps(run)], None, device), None)


def _examine(
    entrants: Sequence[Entrant], dataset: str | None, device: str | None
) -> tuple["Exam", dict[str, "Examined"]]:
    """The best first."""
    from topawr.diagnosis.exam import Exam  # seconds of imports, after the input is known to be good
    from topawr.diagnosis.offline import examine, ranked
    from topawr.policies.planner import Checkpoint
    from topawr.support.devices import choose_device

    units = next(filter(None, (entrant.card.units for entrant in entrants)), None)  # one checkpoint may know them
    common_card([replace(x, card=replace(x.card, units=x.card.units or units)) for x in entrants])
    exam, examined = Exam.of(entrants, dataset), {}
    with progress_bar("Trying them on recorded frames", len(entrants)) as advance:
        for entrant in entrants:
            examined[entrant.name] = examine(Checkpoint(entrant.folder, choose_device(device)), exam, entrant.cameras)
            advance(1)
    return exam, ranked(exam, examined)


def _result(exam: "Exam", examined: Mapping[str, "Examined"], plot: Path | None) -> OfflineResult:
    scores = [Score(name, round(x.error, 4), x.stays_at_start, x.ignored_cameras) for name, x in examined.items()]
    return OfflineResult(list(examined), scores, [x.episode.index for x in exam.demos], exam.is_held_out, plot)


def _plot(exam: "Exam", examined: Mapping[str, "Examined"]) -> Path:
    from topawr.ui.offline import offline_section
    from topawr.ui.page import write_page

    with claimed(workspace.OUTPUTS / "reports" / "offline.html", False, "") as page, writing(page):
        write_page(page, [offline_section(exam, examined)])
    return page
