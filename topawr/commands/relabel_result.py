"""What `topawr relabel` returns and prints."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import topawr
from topawr.assess import signal
from topawr.assess.detection import Detection
from topawr.assess.findings import summarise
from topawr.assess.weighting.methods import NEARLY_EQUAL
from topawr.data.choose import Skipped, as_ranges, skipped_lines
from topawr.labels.findings import Finding
from topawr.support.console import duration
from topawr.support.files import shown
from topawr.support.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame

    from topawr.ui.plot import Plot


@dataclass(frozen=True)
class Stretch:
    episode: int
    # Seconds.
    start: float
    end: float


@dataclass(frozen=True)
class RelabelResult(Result):
    # The label file, and the id that it is stamped with, under which LeRobot will read it.
    path: Path
    repo_id: str
    reward: str
    model: str
    camera: str
    # All episodes in the file, and those of them that this run measured.
    episodes: list[int]
    measured: list[int]
    skipped: list[Skipped]
    # The episodes whose endings the reward took as success, if it picks any.
    goals: list[int]
    signal: signal.Signal
    horizon: int
    effective_sample_size: float
    seconds: float
    # The address of the Hub commit, with `push`.
    pushed: str | None
    next_command: str
    detection: Detection
    # How many shared the work, under torchrun or accelerate launch.
    processes: int
    report_command: str
    # From 0 to 1, if the reward says how sure it is; and where it is not.
    confidence: float | None
    unsure: list[Stretch]
    # What is wrong with which episode, except for what the user has dismissed.
    findings: list[Finding]
    # The fitted reward's labels, if it has measured the episodes beside a VLM; and whether it passed its own check.
    witness: Path | None
    witness_is_used: bool

    def summary(self, verbose: bool = False) -> str:
        """`verbose` adds the controls' figures, an example of each finding, and how sure the reward is."""
        reused = len(self.episodes) - len(self.measured)
        first = f"Labelled episodes {as_ranges(self.episodes)} of {self.repo_id} in {duration(self.seconds)}"
        labels = f"Labels: {shown(self.path)} ({', '.join(filter(None, (self.reward, self.model, self.camera)))})."
        labels += f" Pushed to {self.pushed}" if self.pushed else ""
        lines = [
            first + (f" ({reused} measured before)." if reused else ".") + ("" if verbose else " --verbose says more."),
            *skipped_lines(self.skipped, verbose),
            labels,
            self._signal_lines(verbose),
            f"Training will concentrate on about {self.effective_sample_size:.0%} of the frames."
            if self.effective_sample_size < NEARLY_EQUAL
            else "The weights are nearly equal, so there is little to gain over training on all frames equally.",
            summarise(self.findings, len(self.episodes), verbose),
            *(self._details() if verbose else self.detection.headline() if self._can_detect else []),
            f"Next: {self.next_command}",
        ]
        return "\n".join(lines)

    @property
    def _can_detect(self) -> bool:
        return self.signal.verdict != "clock" or self.witness_is_used or bool(self.detection.failed)

    def _signal_lines(self, verbose: bool) -> str:
        checked = self.signal
        if self.witness_is_used:  # so the user need not mend the first reward
            instead = "The fitted reward passed its own check, so it decides what training leaves out."
            checked = replace(checked, advice=instead)
        elif not checked.gain and "dataset.extra=" in self.next_command:  # a few episodes that join many
            checked = replace(checked, advice="They join your other demonstrations, whose check counts.")
        elif self.witness:
            checked = replace(checked, meaning=f"{checked.meaning} The fitted reward did not pass its check.")
        return checked.summary(verbose)

    def _details(self) -> list[str]:
        goals = f"Taken as successes: episodes {as_ranges(self.goals)}. If they are not, give --good-episodes."
        return [
            *([goals] if self.goals else []),
            *([self.detection.summary(brief=True)] if self._can_detect else []),
            *([self._unsure_line()] if self.unsure else []),
            f"To see the labels: {self.report_command}",
        ]

    def to_pandas(self) -> "DataFrame":
        """A row for each labelled frame. See `topawr.load_labels`."""
        return topawr.load_labels(self.path)

    def plot(self, episode: int | None = None) -> "Plot":
        """See `topawr.plot`."""
        return topawr.plot(self.path, episode)

    def _pictures(self) -> str:
        return self.plot().svg

    def _unsure_line(self) -> str:
        episodes = {stretch.episode for stretch in self.unsure}
        longest = max(self.unsure, key=lambda stretch: stretch.end - stretch.start)
        return (
            f"The reward is unsure in parts of {len(episodes)} episodes, longest in "
            f"episode {longest.episode} at {longest.start:.1f}-{longest.end:.1f} s. The report shows where."
        )
